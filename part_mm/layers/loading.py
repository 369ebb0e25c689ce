"""Builds a stored model's pieces without MMPretrain. The file's config is read as data."""

from collections.abc import Callable, Mapping
from typing import Any

from torch import nn

from ..utils.errors import PartError
from .branches import PartBranches, ReleasedPartBranches
from .discoveries import DISCOVERIES
from .global_branch import GlobalBranch
from .head import Head
from .resnet import plain_resnet

# Keys of a config that change no logit.
_UNUSED = ("type", "init_cfg", "frozen_stages", "norm_eval", "with_cp", "zero_init_residual", "drop_path_rate")


def stored_pieces(model: Mapping[str, Any], with_parts: bool) -> tuple[nn.Module, GlobalBranch, Head]:
    """The backbone, neck and head that a config's `model` describes, at random weights."""
    backbone, neck, settings = (model.get(name) or {} for name in ("backbone", "neck", "head"))
    kinds = [each.get("type") for each in (model, backbone, neck, settings)]
    is_stock_classifier = kinds[0] in ("ImageClassifier", "PartViewClassifier")
    if not is_stock_classifier or kinds[1:] != ["PARTResNet", "RelationNeck", "PARTHead"]:
        raise PartError(f"It is made of {', '.join(filter(None, kinds))}, and is no PART on the paper's ResNet.")
    channels, num_classes = settings.get("in_channels", 512), settings["num_classes"]
    head = Head(num_classes, channels, settings.get("part_weight", 0.1), settings.get("bias", False))
    if with_parts and (parts := settings.get("parts")) is not None:
        head.parts = _parts(parts, channels=channels, num_classes=num_classes)
    return _built(plain_resnet, backbone), _built(GlobalBranch, neck), head


def _parts(config: Mapping[str, Any], **sizes: int) -> PartBranches:
    ours = {each.__name__: each for each in (*DISCOVERIES, PartBranches, ReleasedPartBranches)}
    settings = config.get("discovery") or {}
    kinds = settings.get("type", "PartDiscovery"), config.get("type", "PartBranches")
    if not ours.keys() >= set(kinds):
        raise PartError(f"Its parts use {' and '.join(kinds)}. Pass with_parts=False, which changes no logit.")
    discovery = _built(ours[kinds[0]], {**settings, **sizes})
    return _built(ours[kinds[1]], {**config, **sizes, "discovery": discovery, "num_parts": discovery.num_parts})


def _built(build: Callable[..., Any], config: Mapping[str, Any]) -> Any:
    try:
        return build(**{key: value for key, value in config.items() if key not in _UNUSED})
    except TypeError as error:
        raise PartError(f"Its config has a setting that only MMPretrain builds: {error}.") from error
