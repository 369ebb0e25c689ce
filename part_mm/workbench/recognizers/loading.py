"""Builds a model from its file alone, and decides which kind it is. The stored config is data, and is never run."""

import os
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any, TypeAlias

import torch
from mmengine.config import Config
from mmpretrain.models import ImageClassifier
from torch import nn

from ...compat.devices import usable_device
from ...compat.strict import load_weights
from ...compat.zoo import as_a_classifier
from ...datasets.wrapping import innermost
from ...formats.fit_record import FitRecord
from ...formats.model_file import ModelCard, ModelFile
from ...models.building import build_model, fold_batch_norm
from ...utils.errors import PartError
from . import frozen, linear_head  # noqa: F401  (They register the layers of a model from `fit`.)
from .exported import is_an_export
from .fitted import FittedRecognizer
from .frozen import SkipRandomWeights
from .recognizer import Recognizer
from .trained import TrainedRecognizer

Model: TypeAlias = str | Path | ImageClassifier | Recognizer  # as a user may pass one


def load_network(
    checkpoint: str | Path, device: str | torch.device = "cpu", with_parts: bool = False, fold: bool = False
) -> ImageClassifier:
    """See `part_mm.load_model`."""
    return network_of(read_model(checkpoint), checkpoint, device, with_parts, fold)


def read_model(checkpoint: str | Path) -> ModelFile:
    if is_an_export(checkpoint):
        raise PartError(f"{checkpoint} is an export, which only `predict` runs. Pass its model.pth.")
    return ModelFile.load(checkpoint)


def network_of(
    stored: ModelFile, checkpoint: str | Path, device: str | torch.device, with_parts: bool = False, fold: bool = False
) -> ImageClassifier:
    card = stored.card
    has_unsaved_weights = with_parts and card.fit is None  # No file holds the part branches.
    with nullcontext() if has_unsaved_weights else SkipRandomWeights():
        network = build_model(card.config, with_parts)
    try:
        load_weights(network, stored.state_for(network))
    except PartError as error:
        raise PartError(f"{checkpoint} does not agree with its own config. {error}") from error
    if fold:
        fold_batch_norm(getattr(network, "backbone", network))
    network.card = card
    _describe_for_mmpretrain(network, card)
    return network.to(usable_device(device)).eval()


def _describe_for_mmpretrain(network: ImageClassifier, card: ModelCard) -> None:
    """Its inferencers read `_config`, `_metainfo` and `_dataset_meta` from a model."""
    config = {key: card.config[key] for key in ("model", "test_dataloader") if key in card.config}
    if card.preprocessing:
        loader = config["test_dataloader"]
        config["test_dataloader"] = {**loader, "dataset": innermost(loader["dataset"])}
    network._config = Config(config)
    network._metainfo = as_a_classifier()
    network._dataset_meta = {"classes": card.classes}


def recognizer_for(
    model: Model,
    device: str | None = None,
    *,
    with_parts: bool = False,
    fold: bool = False,
    data_root: str | Path | None = None,
    reading: Mapping[str, Any] | None = None,
    dtype: str | None = None,
) -> Recognizer:
    """From a file, or round a model that is loaded already. `device`, `with_parts` and `fold` are for a file."""
    model = getattr(model, "checkpoint", model)  # the result of `fit` or `train`
    if isinstance(model, Recognizer):
        if data_root is None and reading is None and dtype is None:
            return model
        network, dtype = model.network, dtype or str(model.dtype).removeprefix("torch.")
    elif isinstance(model, str | os.PathLike):
        network = load_network(os.fspath(model), usable_device(device), with_parts, fold)
    elif isinstance(model, nn.Module) and hasattr(model, "card"):
        network = model
    else:
        raise PartError("Pass the path of a model.pth, what `fit` returns, or a model.pth from part_mm.load_model.")
    kind = TrainedRecognizer if network.card.fit is None else FittedRecognizer
    return kind(network, data_root, reading, dtype)


def require_fit_record(card: ModelCard, source: object) -> FitRecord:
    """For `fit --from`."""
    if card.fit is None:
        raise PartError(f"{source} is from `train`, and --from takes a model from `fit`. Fit without it.")
    return card.fit
