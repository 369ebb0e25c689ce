"""Activation checkpointing that counts each batch once.

MMPretrain 1.2's `with_cp` updates BatchNorm's running statistics again when it recomputes a block.
"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint


@contextmanager
def keeping_buffers(block: nn.Module) -> Iterator[None]:
    """A pass in here updates copies of BatchNorm's running statistics, which are thrown away."""
    kept = [(layer, dict(layer.named_buffers(recurse=False))) for layer in block.modules()]
    for layer, buffers in kept:
        for name, buffer in buffers.items():
            setattr(layer, name, buffer.clone())
    try:
        yield
    finally:
        for layer, buffers in kept:
            for name, buffer in buffers.items():
                setattr(layer, name, buffer)


def recomputed(block: nn.Module, x: Tensor) -> Tensor:
    """`block(x)`, with its activations computed again in the backward pass instead of stored."""
    return _checkpointed(block, block, x)


def _checkpointed(block: nn.Module, forward: Any, *inputs: Any, **options: Any) -> Any:
    if not torch.compiler.is_compiling():  # It takes no such context, and updates the buffers once by itself.
        options["context_fn"] = lambda: (nullcontext(), keeping_buffers(block))
    return checkpoint(forward, *inputs, use_reentrant=False, **options)


def recompute_in_training(block: nn.Module) -> None:
    """Make any block `recomputed`, under the same parameter names."""
    forward = block.forward

    def recomputing(*inputs: Any, **options: Any) -> Any:
        if not (block.training and torch.is_grad_enabled()):
            return forward(*inputs, **options)
        return _checkpointed(block, forward, *inputs, **options)

    block.forward = recomputing
