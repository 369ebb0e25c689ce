"""The weights that a run starts from, and how the recipe for own photographs is fitted to the data and the hardware."""

from pathlib import Path
from typing import Any

import numpy as np
from mmengine.config import Config

from ..compat.checkpoints import read_checkpoint
from ..datasets.wrapping import innermost
from ..formats.model_file import ModelCard, card_if_ours
from ..models.families import PAPER_RATE
from ..utils.errors import PartError
from . import settings

PRESENTATIONS = {False: 2_000, True: 60_000}  # the images that a run aims to show the model, without and with a GPU
EPOCHS = {False: (3, 20), True: (10, 40)}
UNEVEN = 10  # the ratio of the largest class to the smallest from which batches are made of groups
SHORT_RUN = 50  # epochs: a fifth of the paper's


def read_pretrained(source: str | Path) -> tuple[dict[str, Any], ModelCard | None]:
    """The weights that a run starts from, with their card if they are ours."""
    try:
        checkpoint = read_checkpoint(source)
        card = card_if_ours(checkpoint, source)
    except PartError as error:
        raise PartError(f"{error} Pass other weights to --pretrained.") from error
    if card and card.fit:
        raise PartError(
            f"{source} is from `part-mm fit`, which leaves its backbones as they were published, so it holds nothing "
            f"to train on from. Update it with `part-mm fit DIR --from {source}`, or leave out --pretrained."
        )
    return checkpoint, card


def short_run_advice(cfg: Config) -> list[str]:
    """A line for a short run of the paper's recipe, which ends before its random transformer has caught up."""
    optimizer = cfg.optim_wrapper.get("optimizer", {})
    neck = cfg.model.get("neck") or {}
    has_papers_rate = optimizer.get("type") == "SGD" and optimizer.get("lr") == PAPER_RATE
    has_transformer = neck.get("type") == "RelationNeck" and neck.get("num_layers") != 0
    has_papers_start = neck.get("residual_scale", 1) == 1 and not neck.get("zero_init")
    epochs = cfg.train_cfg.get("max_epochs")
    if not (has_papers_rate and has_transformer and has_papers_start) or epochs is None or epochs > SHORT_RUN:
        return []
    benchmark = innermost(cfg.train_dataloader.dataset).get("benchmark") or "cub"
    return [f"The paper's recipe is for 250 epochs. For {epochs}, the config short/part_r50_{benchmark} learns more."]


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
