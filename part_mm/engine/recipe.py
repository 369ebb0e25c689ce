"""The recipe for own photographs: which one to use, and how it is fitted to the data and the hardware."""

import numpy as np
import torch
from mmengine.config import Config

from ..compat.checkpoints import read_checkpoint, weights_of
from ..compat.inert import inert
from ..datasets.catalog import Catalog
from ..errors import PartError
from . import settings

PRESENTATIONS = {"cpu": 2_000, "cuda": 60_000}  # the images that a run aims to show the model
EPOCHS = {"cpu": (3, 20), "cuda": (10, 40)}
UNEVEN = 10  # the ratio of the largest class to the smallest from which batches are made of groups


def default_recipe(pretrained: str | None) -> Config:
    """DINOv2, unless the weights to start from are of another architecture."""
    if pretrained is None or pretrained.lower() == "none":
        return settings.load_config("own_photos" if pretrained is None else "own_photos_r50")
    try:
        checkpoint = read_checkpoint(pretrained)
    except PartError as error:
        raise PartError(f"{error} Pass other weights to --pretrained.") from error
    shapes = {key.removeprefix("backbone."): value.shape for key, value in weights_of(checkpoint).items()}
    small = shapes.get("embeddings.cls_token") == (1, 1, 384)  # DINOv2-S
    name = "own_photos_r50" if "conv1.weight" in shapes else "own_photos_small" if small else "own_photos"
    cfg = settings.load_config(name)
    if "format_version" in checkpoint:
        earlier = checkpoint["config"]
        cfg.model.backbone, cfg.model.neck, head = (inert(earlier["model"][k]) for k in ("backbone", "neck", "head"))
        cfg.model.head.in_channels = head.get("in_channels", 512)
        cfg.model.head.parts.embed_kernel = (head.get("parts") or {}).get("embed_kernel", 3)
        cfg.data_preprocessor = {key: earlier["data_preprocessor"][key] for key in ("mean", "std", "to_rgb")}
        if checkpoint["preprocessing"]:
            cfg.fit_to_data.cpu_size = cfg.fit_to_data.gpu_size = checkpoint["preprocessing"]["crop"]
        cfg.fit_to_data.pop("gpu_frozen_stages", None)
    elif "conv1.weight" in shapes:
        depths = {"layer3.22.conv1.weight": 101, "layer1.0.conv3.weight": 50}
        cfg.model.backbone.depth = next((depth for key, depth in depths.items() if key in shapes), 18)
    return cfg


def fit_to_data(cfg: Config, catalog: Catalog, size: int | None, batch: int | None, epochs: int | None) -> str:
    """Choose what the flags left open, and return the choices in words."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    fit = cfg.pop("fit_to_data")  # so that the saved config is not fitted again
    counts = np.bincount([photo.label for photo in catalog.splits["train"]])
    images = int(counts.sum())
    size = size or (fit.gpu_size if device == "cuda" else fit.cpu_size)
    settings.set_size(cfg, size)
    if device == "cuda" and "gpu_frozen_stages" in fit:
        cfg.model.backbone.frozen_stages = fit.gpu_frozen_stages
    batch = batch or (16 if images >= 128 else 8 if images >= 32 else 4)
    cfg.global_batch_size = cfg.train_dataloader.batch_size = batch
    if epochs is None:
        epochs = int(np.clip(round(PRESENTATIONS[device] / images), *EPOCHS[device]))
        settings.set_epochs(cfg, epochs)
    cfg.train_cfg.val_interval = max(1, epochs // 10)
    # Pairs give a class of one image two places in an epoch, and spread a large class over all the steps.
    grouped = counts.max() >= UNEVEN * max(1, counts.min()) and batch % 2 == 0
    cfg.train_dataloader.batch_sampler.images_per_class = 2 if grouped else None
    order = "in pairs of a class, since the classes are uneven" if grouped else "shuffled"
    return (
        f"{cfg.model.backbone.type} at {size} px for {epochs} epochs, in batches of {batch}, {order}, for {images:,} "
        f"images on the {'GPU' if device == 'cuda' else 'CPU'}. --size, --epochs and --batch-size change this."
    )
