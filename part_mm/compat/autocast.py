"""Mixed precision on any device, and a quick optimiser step.

mmengine 0.10's `AmpOptimWrapper` refuses the CPU, and its `paramwise_cfg` makes a group for each tensor, which the
optimiser then steps one by one.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.optim import OptimWrapper
from mmpretrain.registry import OPTIM_WRAPPERS

from ..utils.errors import PartError
from .devices import exact_float32

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


def fastest_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware computes in it, float16 on older GPUs, and otherwise float32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else torch.float32


@OPTIM_WRAPPERS.register_module()
class AutocastOptimWrapper(OptimWrapper):
    """Runs the forward pass under autocast. The weights and their updates stay in float32.

    Args:
        dtype: "float32", "bfloat16", "float16", or None for the fastest that the device has.
    """

    def __init__(self, dtype: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if dtype is not None and dtype not in DTYPES:
            raise PartError(f"dtype={dtype!r} is not one of {', '.join(DTYPES)}.")
        self.device = self.optimizer.param_groups[0]["params"][0].device
        self.dtype = DTYPES[dtype] if dtype else fastest_dtype(self.device)
        kind = "cuda" if self.device.type == "cuda" else "cpu"
        self.scaler = torch.GradScaler(kind, enabled=self.dtype == torch.float16)
        self.optimizer.param_groups = merged_groups(self.optimizer.param_groups)[0]
        if self.dtype == torch.float16:
            _make_momentum_buffers(self.optimizer)

    @contextmanager
    def optim_context(self, model: torch.nn.Module) -> Iterator[None]:
        with super().optim_context(model), autocast(self.device, self.dtype):
            yield

    def backward(self, loss: torch.Tensor, **kwargs: Any) -> None:
        super().backward(self.scaler.scale(loss), **kwargs)

    def step(self, **kwargs: Any) -> None:
        if self.clip_grad_kwargs:
            self.scaler.unscale_(self.optimizer)
            self._clip_grad()
        self.scaler.step(self.optimizer, **kwargs)
        self.scaler.update()

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "loss_scaler": self.scaler.state_dict()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if scaler := state_dict.pop("loss_scaler", None):
            self.scaler.load_state_dict(scaler)
        super().load_state_dict(state_dict)


def merged_groups(groups: list[dict[str, Any]]) -> tuple[list[dict[str, Any]], list[int]]:
    """One group of parameters for each distinct setting, and the index of each one's first member."""
    members: dict[str, list[int]] = {}
    for i, group in enumerate(groups):
        members.setdefault(repr(sorted((k, v) for k, v in group.items() if k != "params")), []).append(i)
    parameters = {each[0]: [p for i in each for p in groups[i]["params"]] for each in members.values()}
    return [{**groups[first], "params": params} for first, params in parameters.items()], list(parameters)


def _make_momentum_buffers(optimizer: torch.optim.Optimizer) -> None:
    """torch 2.14's fused SGD leaves them uninitialised if the first step overflows, and reads them at the second."""
    if not isinstance(optimizer, torch.optim.SGD):
        return
    for group in optimizer.param_groups:
        if group.get("fused") and group["momentum"]:
            for parameter in group["params"]:
                if parameter.requires_grad:
                    optimizer.state[parameter].setdefault("momentum_buffer", torch.zeros_like(parameter))


def autocast(device: torch.device, dtype: torch.dtype) -> Any:
    return exact_float32() if dtype == torch.float32 else torch.autocast(device.type, dtype)
