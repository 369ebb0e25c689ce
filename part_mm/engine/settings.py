"""Edits of a config that touch several of its keys at once. Each acts, or says why it cannot."""

import copy
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config, ConfigDict

from ..compat.configs import read_config
from ..datasets.reading import Reading
from ..datasets.transforms import PADDING
from ..datasets.wrapping import innermost, members
from ..formats.migrations import update_config
from ..models.configs import backbone_of, set_class_count
from ..utils.errors import PartError, some_of
from ..utils.files import CONFIG_DIR, find_config
from ..utils.nested import listed
from ..utils.versions import CONFIG_FORMAT

_SHARED_MEMORY = "/dev/shm"
LOADERS = ("train_dataloader", "val_dataloader", "test_dataloader")
# The transforms that set an image's size, and the argument that holds it.
_SIZED_BY = {
    **dict.fromkeys(("WarpAugment", "ResizeCrop"), "size"),
    **dict.fromkeys(("Resize", "ResizeEdge", "RandomResizedCrop", "EfficientNetRandomCrop"), "scale"),
    **dict.fromkeys(("CenterCrop", "RandomCrop", "EfficientNetCenterCrop"), "crop_size"),
    **{f"torchvision/{name}": "size" for name in ("Resize", "CenterCrop", "RandomCrop", "RandomResizedCrop")},
}
_DEFAULT_PADDING = {"WarpAugment": PADDING, "RandomCrop": None, "torchvision/RandomCrop": None}


def load_config(name: str | Path) -> Config:
    path = find_config(name)
    if path.suffix not in (".py", ".json", ".yaml", ".yml"):
        raise PartError(f"{path} is not a config. The config comes first: a .py file or a shipped name.")
    try:
        cfg = read_config(path)
    except Exception as error:
        raise PartError(f"Cannot read the config {path}: {type(error).__name__}: {error}") from error
    CONFIG_FORMAT.require_known(cfg.get("format_version", 0), path)
    update_config(cfg)
    return cfg


def loaders(cfg: Config) -> list[ConfigDict]:
    return [cfg[name] for name in LOADERS if cfg.get(name)]


def datasets(cfg: Config) -> list[ConfigDict]:
    return [member for loader in loaders(cfg) for member in members(loader.dataset)]


def is_ours(dataset: ConfigDict) -> bool:
    return innermost(dataset).type == "FineGrainedDataset"


def set_data(cfg: Config, **arguments: Any) -> None:
    for dataset in datasets(cfg):
        dataset.update(arguments)


def apply_data_flags(cfg: Config, data_root: str | Path | None, reading: Mapping[str, Any] | None) -> None:
    if data_root:
        _set_data_root(cfg, str(data_root))
    if not reading:
        return
    for dataset in datasets(cfg):
        if not is_ours(dataset):
            flag = next(iter(reading)).replace("_", "-")
            raise PartError(f"--{flag} is for FineGrainedDataset, which this config lacks.")
        dataset.reading = Reading.of(dataset.get("reading")).changed(reading).as_dict()


def _set_data_root(cfg: Config, root: str) -> None:
    """A stock config may give each split a root of its own: what those have in common is then replaced."""
    stock = [dataset for dataset in datasets(cfg) if not is_ours(dataset)]
    for dataset in stock:
        for key in "data_prefix", "ann_file":
            if isinstance(dataset.get(key), str) and os.path.isabs(dataset[key]):
                raise PartError(f"--data-root cannot move the config's {key}={dataset[key]!r}. Make that relative.")
    before = [os.path.abspath(dataset.get("data_root") or ".") for dataset in stock]
    common = cfg.get("common_data_root") or (os.path.commonpath(before) if before else "")
    set_data(cfg, data_root=root)
    for dataset, old in zip(stock, before, strict=True):
        dataset.data_root = os.path.normpath(Path(root, os.path.relpath(old, common)))
    if "common_data_root" in cfg:
        cfg.common_data_root = os.path.abspath(root)


def set_classes(cfg: Config, count: int) -> None:
    set_class_count(cfg.model, count)
    for preprocessor in filter(None, (cfg.get("data_preprocessor"), cfg.model.get("data_preprocessor"))):
        preprocessor.num_classes = count
    metrics = [*listed(cfg.get("val_evaluator")), *listed(cfg.get("test_evaluator"))]
    for metric in metrics:
        if metric.get("type") == "Accuracy" and isinstance(metric.get("topk"), list | tuple):
            metric.topk = tuple(k for k in metric.topk if k <= count)
    for settings in (cfg.model.get("head") or cfg.model).get("loss"), *metrics:
        if settings and settings.get("num_classes"):
            settings.num_classes = count


def _sizing_steps(dataset: ConfigDict) -> list[tuple[ConfigDict, str, Any]]:
    """Each with its key and value. Ours have a default."""
    found = [(step, _SIZED_BY[step.type]) for step in dataset.get("pipeline", ()) if step.type in _SIZED_BY]
    return [(step, key, step.get(key, 448)) for step, key in found]


def input_size(dataset: ConfigDict) -> int | None:
    steps = _sizing_steps(members(dataset)[0])
    return max(listed(steps[-1][2])) if steps else None


def set_size(cfg: Config, size: int) -> None:
    """Scale every step of each pipeline alike, so that a crop keeps its share of the frame."""
    if not 32 <= size <= 1024:
        raise PartError(f"--size {size} is outside the limits of 32 to 1024 pixels.")
    for dataset in datasets(cfg):
        if (before := input_size(dataset)) is None:
            kinds = some_of([step.type for step in dataset.get("pipeline", ())], 6)
            raise PartError(f"--size finds no resize or crop that it knows among {kinds}. Set the size in the config.")
        for step, key, value in _sizing_steps(dataset):
            sides = [side if side is None or side < 0 else round(side * size / before) for side in listed(value)]
            step[key] = tuple(sides) if isinstance(value, list | tuple) else sides[0]
        for step in dataset.pipeline:
            _scale_padding(step, size / before)
    if "img_size" in backbone_of(cfg):
        backbone_of(cfg).img_size = size


def _scale_padding(step: ConfigDict, factor: float) -> None:
    """The padding round a random crop is in pixels: one number, or one for each side."""
    if step.type not in _DEFAULT_PADDING or factor == 1:
        return
    padding = step.get("padding", _DEFAULT_PADDING[step.type])
    if isinstance(padding, list | tuple):
        step.padding = tuple(round(side * factor) for side in padding)
    elif padding:
        step.padding = round(padding * factor)


def set_pretrained(cfg: Config, source: str) -> None:
    backbone, random = backbone_of(cfg), source.lower() == "none"
    if "backbone" in cfg.model:
        cfg.model.init_cfg = dict(type="PARTPretrained", checkpoint=None if random else source)
    elif not random:
        raise PartError(
            f"--pretrained fills a backbone, and {cfg.model.type} has none. Name its weights in the config."
        )
    if any(each.get("type") == "Pretrained" for each in listed(backbone.get("init_cfg"))):
        del backbone["init_cfg"]
    backbone.pop("pretrained", None)
    if random and "frozen_stages" in backbone:
        backbone.frozen_stages = -1  # Random weights that are frozen stay random.


def set_epochs(cfg: Config, epochs: int) -> None:
    """Change the length of the run, and stretch the schedule with it."""
    if epochs < 1:
        raise PartError(f"--epochs {epochs} must be at least 1.")
    if "max_epochs" not in cfg.train_cfg:
        raise PartError("This config counts steps, not epochs. Use --cfg-options train_cfg.max_iters=N.")
    stretch = epochs / cfg.train_cfg.max_epochs
    cfg.train_cfg.max_epochs = epochs
    for scheduler in listed(cfg.get("param_scheduler")):
        if scheduler.get("by_epoch", True):
            whole = not scheduler.get("convert_to_iter_based")
            for key in {"begin", "end", "T_max"} & scheduler.keys():
                scheduler[key] = round(scheduler[key] * stretch, None if whole else 6)
            if "T_max" in scheduler and whole:
                scheduler.T_max = max(1, scheduler.T_max)
            if "milestones" in scheduler:
                scheduler.milestones = [max(1, round(epoch * stretch)) for epoch in scheduler.milestones]


def drop_empty_warmup(cfg: Config, steps_per_epoch: int) -> None:
    """mmengine would hold a warm-up of under two steps at its first rate for good."""

    def too_short(scheduler: ConfigDict) -> bool:
        if scheduler.type != "LinearLR" or "end" not in scheduler:
            return False
        steps = steps_per_epoch if scheduler.get("convert_to_iter_based") else 1
        return int(scheduler.end * steps) - int(scheduler.get("begin", 0) * steps) < 2

    cfg.param_scheduler = [each for each in listed(cfg.get("param_scheduler")) if not too_short(each)] or None


def images_per_class(cfg: Config) -> int | None:
    sampler = cfg.train_dataloader.get("batch_sampler")
    return sampler.get("images_per_class", 4) if sampler and sampler.get("type") == "GroupBatchSampler" else None


def share_batch(cfg: Config, processes: int) -> None:
    """Divide the global batch among the processes, as nearly as whole groups allow."""
    loader, group = cfg.train_dataloader, images_per_class(cfg) or 1
    loader.batch_size = max(round(loader.batch_size / processes / group) * group, group, 2)


def add_our_hooks(cfg: Config) -> None:
    """A config on MMPretrain's own runtime lacks the hooks that write model.pth and make a run safe to resume."""
    hooks = cfg.get("default_hooks") or {}
    if "format_version" not in cfg:
        ours = read_config(CONFIG_DIR / "_base_" / "default_runtime.py")
        cfg.default_hooks = {**ours.default_hooks, **hooks}
        if cfg.default_hooks.checkpoint and cfg.default_hooks.checkpoint.type == "CheckpointHook":
            cfg.default_hooks.checkpoint.type = "SafeCheckpointHook"
        imports = listed((cfg.get("custom_imports") or {}).get("imports"))
        cfg.custom_imports = dict(imports=list(dict.fromkeys(["part_mm", *imports])))
        cfg.format_version, cfg.default_scope = ours.format_version, cfg.get("default_scope") or ours.default_scope


def make_resuming_safe(cfg: Config) -> None:
    """Without our checkpoint hook, mmengine would run a checkpoint's text as Python. This one saves nothing itself."""
    hooks = [*cfg.default_hooks.values(), *listed(cfg.get("custom_hooks"))]
    if not any(hook and hook.get("type") == "SafeCheckpointHook" for hook in hooks):
        cfg.default_hooks.resume = dict(type="SafeCheckpointHook", interval=-1, save_last=False)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def fit_loaders(cfg: Config, gpu: bool, pin_memory: bool = True, persistent_workers: bool = True) -> list[str]:
    """Use no more workers than there are cores and shared memory for, and no option that needs what is absent.

    Returns a note if shared memory is what limits them.
    """
    processes = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    cores = max(1, usable_cores() // processes)
    notes: list[str] = []
    for loader in loaders(cfg):
        wanted = min(loader.get("num_workers", 0), cores if gpu else cores // 8)
        loader.num_workers = _workers_that_fit(loader, wanted, processes)
        if loader.num_workers < wanted and not notes:
            notes.append(
                f"{_SHARED_MEMORY} has room for {loader.num_workers} of {wanted} workers that load images, which may "
                "slow the run. In Docker, start the container with --shm-size=8g."
            )
        loader.pin_memory = pin_memory and loader.get("pin_memory", True) and gpu
        loader.persistent_workers = persistent_workers and loader.get("persistent_workers", True)
        loader.setdefault("collate_fn", dict(type="default_collate"))
    return notes


def _workers_that_fit(loader: ConfigDict, wanted: int, processes: int) -> int:
    """Each worker holds the batches that it has read ahead in shared memory, and the step holds two more."""
    if not wanted or not os.path.isdir(_SHARED_MEMORY):
        return wanted
    batch_bytes = loader.get("batch_size", 1) * 3 * (input_size(loader.dataset) or 448) ** 2
    batches = shutil.disk_usage(_SHARED_MEMORY).free // processes // batch_bytes
    return max(0, min(wanted, (batches - 2) // (loader.get("prefetch_factor") or 2)))


def apply_overrides(cfg: Config, overrides: dict[str, Any] | None) -> None:
    """--cfg-options, which have the last word."""
    try:
        cfg.merge_from_dict(copy.deepcopy(overrides or {}))
    except (KeyError, TypeError) as error:
        raise PartError(f"Cannot apply --cfg-options: {error}") from error
    for loader in loaders(cfg):
        if not loader.get("num_workers"):
            loader.persistent_workers = False  # torch refuses the pair
