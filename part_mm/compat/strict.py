"""Weights load whole or not at all.

mmengine 0.10 (Runner, get_model, init_cfg) logs a line about mismatched keys and leaves random weights.
"""

from collections.abc import Mapping
from typing import Any

from mmengine.model import BaseModule
from torch import Tensor

from ..errors import PartError, some_of


def require_match(expected: Mapping[str, Tensor], given: Mapping[str, Tensor]) -> None:
    """Raise unless both have the same names and shapes."""
    ours, theirs = (
        {key: tuple(value.shape) for key, value in state.items() if not key.endswith("num_batches_tracked")}
        for state in (expected, given)
    )
    faults = {
        "missing": [key for key in ours if key not in theirs],
        "unexpected": [key for key in theirs if key not in ours],
        "wrong shape": [
            f"{key} is {theirs[key]}, not {shape}" for key, shape in ours.items() if theirs.get(key, shape) != shape
        ],
    }
    found = "; ".join(f"{kind}: {some_of(keys)}" for kind, keys in faults.items() if keys)
    if found:
        raise PartError(f"The weights do not fit this architecture and number of classes ({found}).")


class StrictModule(BaseModule):
    """Checks its share of a checkpoint on every route by which one is loaded."""

    def adapt_weights(self, state: dict[str, Tensor], prefix: str) -> None:
        """Edit `state` in place before the check."""

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *args: Any) -> None:
        self.adapt_weights(state, prefix)
        require_match(self.state_dict(prefix=prefix), {k: v for k, v in state.items() if k.startswith(prefix)})
        super()._load_from_state_dict(state, prefix, *args)
