"""Settings that make a run faster and leave its result alone."""

import ctypes
import platform
from typing import Any

from mmengine.hooks import Hook
from mmpretrain.registry import HOOKS
from torch import nn

from ..layers.transformer import RelationTransformer
from .guards import bare_model

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def reuse_freed_memory() -> None:
    """glibc hands each large tensor back to the kernel, and the next step faults its pages in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def compile_modules(model: Any, **options: Any) -> None:
    """Compile the pieces in place, which keeps their names. mmengine's `compile` breaks the graph four times."""
    model.backbone.compile(**options)
    model.neck.compile(**options)
    parts: nn.Module = getattr(model.head, "parts", None) or nn.Module()
    for module in parts.modules():
        if isinstance(module, RelationTransformer):
            module.compile(dynamic=parts.max_cells is None or None, **options)


@HOOKS.register_module()
class SpeedHook(Hook):
    """Keeps freed memory for the next step when training on the CPU, and compiles the model if asked."""

    def __init__(self, compile: bool = False) -> None:
        self.compile = compile

    def before_train(self, runner: Any) -> None:
        if next(runner.model.parameters()).device.type == "cpu":
            reuse_freed_memory()
        if self.compile:
            compile_modules(bare_model(runner))
