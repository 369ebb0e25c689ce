"""The discoveries and the part branches, under the names that configs give them."""

from functools import partial
from typing import Any

from mmpretrain.registry import MODELS

from ..layers.branches import PartBranches, ReleasedPartBranches
from ..layers.discoveries import DISCOVERIES


def _built(kind: type, channels: int, num_classes: int, discovery: dict | None = None, **rest: Any) -> PartBranches:
    """In a config, `discovery` names a registered one, or else is `PartDiscovery`."""
    sizes = {"channels": channels, "num_classes": num_classes}
    built = MODELS.build({"type": "PartDiscovery", **(discovery or {}), **sizes})
    return kind(discovery=built, num_parts=built.num_parts, **sizes, **rest)


for _discovery in DISCOVERIES:
    MODELS.register_module(module=_discovery)
for _branches in PartBranches, ReleasedPartBranches:
    MODELS.register_module(_branches.__name__, module=partial(_built, _branches))
