"""Builds a model from the config that its file holds. That config is read as data, and is never run."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from mmcv.cnn import fuse_conv_bn
from mmengine.registry import DefaultScope
from mmpretrain.models import ResNet
from mmpretrain.registry import MODELS
from torch import nn

from ..compat.stored_config import registered_layers_only
from ..utils.nested import listed
from ..utils.quiet import quietly
from .configs import colours_of


def model_settings(config: Mapping[str, Any], with_parts: bool = False) -> dict[str, Any]:
    """The classifier of a stored config, for inference, with no weights to fetch."""
    spec = copy.deepcopy({key: value for key, value in config["model"].items() if key != "train_cfg"})
    kind = spec.pop("type")
    if kind in ("ImageClassifier", "PartViewClassifier"):  # They differ only in training.
        kind, spec = "ImageClassifier", {key: spec[key] for key in ("backbone", "neck", "head") if spec.get(key)}
    if head := spec.get("head"):
        if not with_parts and head.get("type") == "PARTHead":
            head["parts"] = None
        head.pop("extra_losses", None)  # They are for training, and may need a module of the user's.
    colours = colours_of(config)
    spec["data_preprocessor"] = {key: colours[key] for key in ("mean", "std", "to_rgb") if key in colours}
    return registered_layers_only({"type": kind, **spec}, listed((config.get("custom_imports") or {}).get("imports")))


def build_model(config: Mapping[str, Any], with_parts: bool = False) -> Any:
    """The config's model at random weights."""
    with DefaultScope.overwrite_default_scope("mmpretrain"), torch.random.fork_rng([]), quietly():
        return MODELS.build(model_settings(config, with_parts))


def parts_of(model: Any) -> Any:
    """A built model's part branches, if it has any."""
    return getattr(getattr(model, "head", None), "parts", None)


def fold_batch_norm(backbone: nn.Module) -> None:
    if isinstance(backbone, ResNet):  # mmcv pairs layers by their order, which is right for this family.
        backbone.eval()  # MMPretrain 1.2 returns None from this
        fuse_conv_bn(backbone).to(memory_format=torch.channels_last)
