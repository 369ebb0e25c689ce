"""Builds a model from its checkpoint alone. The stored config is read as data, and is never run."""

import copy
from pathlib import Path
from typing import Any

import torch
from mmcv.cnn import fuse_conv_bn
from mmengine.config import Config
from mmengine.registry import DefaultScope
from mmpretrain.models import ResNet
from mmpretrain.registry import MODELS

from ..compat.checkpoints import read_checkpoint
from ..compat.inert import inert
from ..engine.card import ModelCard, Preprocessing
from ..engine.model_file import load_weights
from ..errors import PartError


def load_model(
    checkpoint: str | Path, device: str | torch.device = "cpu", with_parts: bool = False, fold: bool = False
) -> Any:
    """An `ImageClassifier` in eval mode: `model(normalised_batch)` gives logits, and `model.card` describes it.

    Args:
        checkpoint: A `model.pth`, or a run's `epoch_N.pth`.
        with_parts: Also load what finds parts, as `model.head.parts.find(feature_map)`.
        fold: Fold BatchNorm into the backbone's convolutions. It is faster, and for inference only.
    """
    content = read_checkpoint(checkpoint)
    card = ModelCard.read_from(content, checkpoint)
    model = build_model(card.config, with_parts)
    load_weights(model, content)
    if fold:
        fold_batch_norm(model.backbone)
    # `_config` and `_dataset_meta` are what MMPretrain's inferencers read from a model.
    described = {key: card.config[key] for key in ("model", "test_dataloader") if key in card.config}
    model.card, model._config, model._dataset_meta = card, Config(described), {"classes": card.classes}
    return model.to(usable_device(device)).eval()


def build_model(config: dict[str, Any], with_parts: bool = False) -> Any:
    """The config's model at random weights."""
    spec = copy.deepcopy(
        {key: config["model"][key] for key in ("backbone", "neck", "head") if config["model"].get(key)}
    )
    if not with_parts and spec["head"].get("type") == "PARTHead":
        spec["head"]["parts"] = None
    colours = config["model"].get("data_preprocessor") or config.get("data_preprocessor") or {}
    spec["data_preprocessor"] = {key: colours[key] for key in ("mean", "std", "to_rgb") if key in colours}
    with DefaultScope.overwrite_default_scope("mmpretrain"), torch.random.fork_rng([]):
        return MODELS.build({"type": "ImageClassifier", **inert(spec)})


def fold_batch_norm(backbone: Any) -> None:
    if isinstance(backbone, ResNet):  # mmcv pairs layers by their order, which is right for this family.
        fuse_conv_bn(backbone.eval()).to(memory_format=torch.channels_last)


def usable_device(device: str | torch.device | None) -> torch.device:
    """The device that was asked for, or a GPU if there is one."""
    try:
        chosen = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.empty(0, device=chosen)
    except (RuntimeError, AssertionError) as error:
        raise PartError(f"The device {device!r} is not available here. Use cpu.") from error
    return chosen


def as_model(model: Any, device: str | None = None, **options: bool) -> Any:
    """`model` itself if `load_model` made it, or else loaded from that path."""
    if isinstance(model, str | Path):
        return load_model(model, usable_device(device), **options)
    if not hasattr(model, "card"):
        raise PartError("Pass the path of a model.pth, or a model from part_mm.load_model.")
    return model


def preprocessing_of(model: Any) -> Preprocessing:
    if model.card.preprocessing is None:
        raise PartError("This model has a test pipeline of its own. Use MMPretrain's ImageClassificationInferencer.")
    return model.card.preprocessing
