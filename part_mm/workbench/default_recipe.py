"""The config of `part-mm train --data-root DIR`, where the user names none, and its fit to the data."""

from pathlib import Path

import numpy as np
from mmengine.config import Config

from ..compat.checkpoints import weights_of
from ..compat.stored_config import registered_layers_only
from ..engine import settings
from ..engine.recipe import read_pretrained
from ..formats.model_file import ModelCard
from ..models.configs import colours_of
from ..models.families import FAMILIES, Training, find_family
from ..models.key_maps import State
from ..utils.errors import PartError

PRESENTATIONS = {False: 2_000, True: 60_000}  # the images that a run aims to show the model, without and with a GPU
EPOCHS = {False: (3, 20), True: (10, 40)}
UNEVEN = 10  # the ratio of the largest class to the smallest from which batches are made of groups


def default_recipe(pretrained: str | Path | None) -> Config:
    """DINOv2, unless the weights to start from are of another family."""
    if pretrained is None or str(pretrained).lower() == "none":
        return settings.load_config("own_photos" if pretrained is None else "own_photos_r50")
    checkpoint, earlier = read_pretrained(pretrained)
    if earlier:
        return _going_on_from(earlier, pretrained)
    training = training_for(weights_of(checkpoint), pretrained)
    cfg = settings.load_config(training.recipe)
    cfg.model.backbone.update(training.backbone)
    return cfg


def _going_on_from(earlier: ModelCard, source: str | Path) -> Config:
    model = earlier.config["model"]
    if (model.get("neck") or {}).get("type") != "RelationNeck":
        raise PartError(f"{source} is not a PART, so the default recipe does not fit it. Name its config as well.")
    modules = (earlier.config.get("custom_imports") or {}).get("imports", ())
    backbone, neck = (registered_layers_only(model[key], modules) for key in ("backbone", "neck"))
    head = model["head"]  # Only two of its numbers are read.
    cfg = settings.load_config("own_photos_r50" if "ResNet" in backbone["type"] else "own_photos")
    cfg.model.backbone, cfg.model.neck, cfg.model.head.in_channels = backbone, neck, head.get("in_channels", 512)
    if parts := head.get("parts"):
        cfg.model.head.parts.embed_kernel = parts.get("embed_kernel", 3)
    cfg.model.head.parts.setdefault("embed_kernel", 3)
    cfg.model.head.parts.discovery.num_candidates = min(64, cfg.model.head.in_channels)
    colours = colours_of(earlier.config)
    cfg.data_preprocessor = {key: colours[key] for key in ("mean", "std", "to_rgb")}
    if earlier.preprocessing:
        cfg.fit_to_data.cpu_size = cfg.fit_to_data.gpu_size = earlier.preprocessing.crop
    cfg.fit_to_data.pop("gpu_frozen_stages", None)
    return cfg


def training_for(state: State, source: object) -> Training:
    family = find_family(state)
    if family is None or family.training is None:
        known = ", ".join(name for name, family in FAMILIES.items() if family.training)
        raise PartError(
            f"{source} holds none of the weights that have a recipe ({known}). For another backbone, write a config "
            "that names it (see docs/extending.md), or use `part-mm fit --backbone`."
        )
    return family.training


def fit_to_data(
    cfg: Config, limits: Config, labels: np.ndarray, gpu: bool, batch: int | None, epochs: int | None
) -> None:
    """Choose size, batch, sampler and epochs. `batch` and `epochs` are the user's own, which the rest must suit."""
    settings.set_size(cfg, limits.gpu_size if gpu else limits.cpu_size)
    if gpu and "gpu_frozen_stages" in limits:
        cfg.model.backbone.frozen_stages = limits.gpu_frozen_stages
    batch = batch or (16 if len(labels) >= 128 else 8 if len(labels) >= 32 else 4)
    cfg.global_batch_size = cfg.train_dataloader.batch_size = batch
    epochs = int(np.clip(round(PRESENTATIONS[gpu] / len(labels)), *EPOCHS[gpu])) if epochs is None else epochs
    settings.set_epochs(cfg, epochs)
    cfg.train_cfg.val_interval = max(1, epochs // 10)
    # Pairs give a class of one image two places in an epoch, and spread a large class over all the steps.
    counts = np.bincount(labels)
    grouped = counts.max() >= UNEVEN * max(1, counts.min()) and batch % 2 == 0
    cfg.train_dataloader.batch_sampler.images_per_class = 2 if grouped else None
