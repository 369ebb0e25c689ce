"""Edits of a config that touch several of its keys at once."""

import os
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config, ConfigDict

from ..datasets.sampler import check_batch
from ..errors import PartError
from ..files import find_config

LOADERS = ("train_dataloader", "val_dataloader", "test_dataloader")


def load_config(name: str | Path) -> Config:
    path = find_config(name)
    if path.suffix not in (".py", ".json", ".yaml", ".yml"):
        raise PartError(f"{path} is not a config. The config comes first: a .py file or a shipped name.")
    try:
        return Config.fromfile(path)
    except Exception as error:
        raise PartError(f"Cannot read the config {path}: {type(error).__name__}: {error}") from error


def loaders(cfg: Config) -> list[ConfigDict]:
    return [cfg[name] for name in LOADERS if cfg.get(name)]


def set_data(cfg: Config, **arguments: Any) -> None:
    for loader in loaders(cfg):
        loader.dataset.update(arguments)


def set_classes(cfg: Config, count: int) -> None:
    cfg.model.head.num_classes = count
    for preprocessor in filter(None, (cfg.get("data_preprocessor"), cfg.model.get("data_preprocessor"))):
        preprocessor.num_classes = count
    for evaluator in filter(None, (cfg.get("val_evaluator"), cfg.get("test_evaluator"))):
        for metric in evaluator if isinstance(evaluator, list) else [evaluator]:
            if metric.get("type") == "Accuracy" and isinstance(metric.get("topk"), list | tuple):
                metric.topk = tuple(k for k in metric.topk if k <= count)


def set_size(cfg: Config, size: int) -> None:
    if not 32 <= size <= 1024:
        raise PartError(f"--size {size} is outside the limits of 32 to 1024 pixels.")
    for loader in loaders(cfg):
        for step in loader.dataset.pipeline:
            if step.type in ("WarpAugment", "ResizeCrop"):
                step.size = size
    if "img_size" in cfg.model.backbone:
        cfg.model.backbone.img_size = size


def add_part_metrics(cfg: Config) -> None:
    if not cfg.model.head.get("parts"):
        raise PartError("This model has no parts to measure.")
    cfg.model.head.predict_parts = True
    cfg.test_dataloader.dataset.pipeline[-1].meta_keys = ("sample_idx", "img_path", "view")
    metrics = cfg.test_evaluator if isinstance(cfg.test_evaluator, list) else [cfg.test_evaluator]
    cfg.test_evaluator = [*metrics, dict(type="PartQuality", data_root=cfg.test_dataloader.dataset.data_root)]


def set_pretrained(cfg: Config, source: str) -> None:
    cfg.model.init_cfg = dict(type="PARTPretrained", checkpoint=None if source.lower() == "none" else source)


def set_epochs(cfg: Config, epochs: int) -> None:
    """Change the length of the run, and stretch the schedule with it."""
    if epochs < 1:
        raise PartError(f"--epochs {epochs} must be at least 1.")
    stretch = epochs / cfg.train_cfg.max_epochs
    cfg.train_cfg.max_epochs = epochs
    for scheduler in _schedulers(cfg):
        if scheduler.get("by_epoch", True):
            whole = not scheduler.get("convert_to_iter_based")
            for key in {"begin", "end", "T_max"} & scheduler.keys():
                scheduler[key] = round(scheduler[key] * stretch, None if whole else 6)
            if "milestones" in scheduler:
                scheduler.milestones = [max(1, round(epoch * stretch)) for epoch in scheduler.milestones]


def drop_empty_warmup(cfg: Config, steps_per_epoch: int) -> None:
    """mmengine would hold a warm-up of under two steps at its first rate for good."""

    def too_short(scheduler: ConfigDict) -> bool:
        if scheduler.type != "LinearLR" or "end" not in scheduler:
            return False
        steps = steps_per_epoch if scheduler.get("convert_to_iter_based") else 1
        return int(scheduler.end * steps) - int(scheduler.get("begin", 0) * steps) < 2

    cfg.param_scheduler = [scheduler for scheduler in _schedulers(cfg) if not too_short(scheduler)] or None


def _schedulers(cfg: Config) -> list[ConfigDict]:
    schedulers = cfg.get("param_scheduler") or []
    return schedulers if isinstance(schedulers, list) else [schedulers]


def images_per_class(cfg: Config) -> int | None:
    sampler = cfg.train_dataloader.get("batch_sampler")
    return sampler.get("images_per_class", 4) if sampler else None


def share_batch(cfg: Config, processes: int) -> None:
    """Divide the global batch among the processes, as nearly as whole groups allow."""
    total, group = cfg.train_dataloader.batch_size, images_per_class(cfg)
    check_batch(total, group)
    unit = group or 1
    cfg.train_dataloader.batch_size = max(round(total / processes / unit) * unit, unit, 2)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def fit_loaders(cfg: Config, pin_memory: bool = True, persistent_workers: bool = True) -> None:
    """Use no more workers than there are cores to spare, and no option that needs what is absent."""
    cores = max(1, usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
    spare = cores if torch.cuda.is_available() else cores // 8
    for loader in loaders(cfg):
        loader.num_workers = min(loader.get("num_workers", 0), spare)
        loader.pin_memory = pin_memory and loader.get("pin_memory", True) and torch.cuda.is_available()
        loader.persistent_workers = persistent_workers and loader.get("persistent_workers", True)
        loader.setdefault("collate_fn", dict(type="default_collate"))


def apply_overrides(cfg: Config, overrides: dict[str, Any] | None) -> None:
    """--cfg-options, which have the last word."""
    try:
        cfg.merge_from_dict(overrides or {})
    except (KeyError, TypeError) as error:
        raise PartError(f"Cannot apply --cfg-options: {error}") from error
    for loader in loaders(cfg):
        if not loader.get("num_workers"):
            loader.persistent_workers = False  # torch refuses the pair
