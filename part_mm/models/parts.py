"""The discoveries and the part branches, under the names that configs give them."""

from typing import Any

from mmpretrain.registry import MODELS

from ..layers.branches import PartBranches, ReleasedPartBranches
from ..layers.discoveries import DISCOVERIES

for _discovery in DISCOVERIES:
    MODELS.register_module(module=_discovery)


@MODELS.register_module("PartBranches")
def part_branches(**config: Any) -> PartBranches:
    return PartBranches(**_with_its_discovery(**config))


@MODELS.register_module("ReleasedPartBranches")
def released_part_branches(**config: Any) -> PartBranches:
    return ReleasedPartBranches(**_with_its_discovery(**config))


def _with_its_discovery(channels: int, num_classes: int, discovery: dict | None = None, **rest: Any) -> dict[str, Any]:
    """The branches' arguments. In a config, `discovery` names a registered one, or else is `PartDiscovery`."""
    sizes = {"channels": channels, "num_classes": num_classes}
    built = MODELS.build({"type": "PartDiscovery", **(discovery or {}), **sizes})
    return dict(discovery=built, num_parts=built.num_parts, **sizes, **rest)
