"""Activation checkpointing that counts each batch once.

MMPretrain 1.2's `with_cp` updates BatchNorm's running statistics again when it recomputes a block.
"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint


@contextmanager
def _keeping_buffers(block: nn.Module) -> Iterator[None]:
    # The second pass updates copies, which are thrown away.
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
    return checkpoint(block, x, use_reentrant=False, context_fn=lambda: (nullcontext(), _keeping_buffers(block)))
