"""Weights load whole or not at all.

mmengine 0.10 (Runner, get_model, init_cfg) logs a line about mismatched keys and leaves random weights.
So its loader is made to check our modules. torch's own `load_state_dict` is left as it is.
"""

import copy
from collections.abc import Mapping
from typing import Any

from mmengine.model import BaseModule, BaseTTAModel, is_model_wrapper
from mmengine.runner import checkpoint
from torch import Tensor, nn

from ..utils.errors import PartError
from .checkpoints import require_match


class StrictModule(BaseModule):
    """`load_weights` and mmengine's loader check its share of a checkpoint."""

    def adapt_weights(self, state: dict[str, Tensor], prefix: str) -> None:
        """Edit `state` in place before the check."""


def load_weights(model: nn.Module, state: Mapping[str, Tensor]) -> None:
    """All of them, into all of the model."""
    state = _checked(model, state)
    try:
        model.load_state_dict(state)  # A layer may adapt its own weights, as a ViT does its table of positions.
    except RuntimeError as error:
        require_match(model.state_dict(), state)
        raise PartError(f"The weights do not fit this architecture: {error}") from error


def _checked(model: nn.Module, given: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The weights as each `StrictModule` within the model wants them."""
    state: Any = copy.copy(given)  # with the versions of its layers, where it has them
    for name, module in model.named_modules():
        if isinstance(module, StrictModule):
            prefix = f"{name}." if name else ""
            module.adapt_weights(state, prefix)
            share = {key: value for key, value in state.items() if key.startswith(prefix)}
            require_match(module.state_dict(prefix=prefix), share)
    return state


_load_leniently = checkpoint.load_state_dict


def _load_checked(module: nn.Module, state_dict: Mapping[str, Tensor], *args: Any, **kwargs: Any) -> None:
    while is_model_wrapper(module) or isinstance(module, BaseTTAModel):
        module = module.get_submodule("module")
    _load_leniently(module, _checked(module, state_dict), *args, **kwargs)


checkpoint.load_state_dict = _load_checked
