"""From a config and flags to a trained `model.pth`."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.config import Config
from mmengine.dist import get_world_size

from ..compat.checkpoints import ignoring_logs, read_checkpoint
from ..compat.distributed import start_processes
from ..datasets.audit import audit
from ..datasets.catalog import Catalog, natural
from ..datasets.layouts import read_catalog
from ..datasets.sampler import steps_per_epoch
from ..datasets.splits import Split, choose_holdout
from ..errors import PartError
from ..files import unused_path
from . import settings
from .launch import Outcome, build_runner, decided_once, say
from .model_file import MODEL_FILE, ModelFileHook
from .recipe import default_recipe, fit_to_data

SPLIT_FILE = "split.json"
OWN_HOLDOUT, PAPER_HOLDOUT = 0.15, 0.1


@dataclass
class TrainOptions:
    """The flags of `part-mm train`."""

    config: str | None = None
    data_root: str | None = None
    pretrained: str | None = None
    epochs: int | None = None
    size: int | None = None
    batch_size: int | None = None
    seed: int | None = None
    holdout: float | None = None
    tune: bool = False
    skip_unreadable: bool = False
    precision: str | None = None
    compile: bool = False
    low_memory: bool = False
    work_dir: str | None = None
    resume: str | None = None
    amp: bool = False
    no_validate: bool = False
    auto_scale_lr: bool = False
    no_pin_memory: bool = False
    no_persistent_workers: bool = False
    cfg_options: dict[str, Any] | None = None
    launcher: str = "none"


def train(options: TrainOptions) -> Outcome:
    runner = build_runner(prepare(options))
    with ignoring_logs():  # for a config's `load_from`
        runner.train()
    checkpoint = Path(runner.cfg.work_dir, MODEL_FILE)
    splits = getattr(getattr(runner.train_dataloader.dataset, "catalog", None), "splits", ["test"])
    if runner._test_loop is None or not {"val", "test"} & set(splits):
        return Outcome(checkpoint, None, {})
    split = getattr(runner.test_dataloader.dataset, "split", "test")
    keeper = next((hook for hook in runner.hooks if isinstance(hook, ModelFileHook)), None)
    if keeper and keeper.metrics and getattr(runner.val_dataloader.dataset, "split", None) == split:
        return Outcome(checkpoint, split, keeper.metrics)
    # Not `runner.test()`, which would start the hooks afresh and lose an EMA.
    return Outcome(checkpoint, split, runner.test_loop.run())


def prepare(options: TrainOptions) -> Config:
    """The config that the flags and the data call for, with its work directory and split in place."""
    cfg = settings.load_config(options.config) if options.config else default_recipe(options.pretrained)
    if not cfg.get("train_dataloader"):
        raise PartError(f"{options.config} has no train_dataloader, so it cannot train.")
    settings.apply_overrides(cfg, options.cfg_options)  # first too, since they may say where the data are
    cfg.launcher = options.launcher
    start_processes(cfg)
    dataset = cfg.train_dataloader.dataset
    catalog = None
    if options.data_root:
        settings.set_data(cfg, data_root=options.data_root)
    if dataset.type == "FineGrainedDataset":
        catalog = read_catalog(dataset.data_root, dataset.get("benchmark"), dataset.get("level", "variant"))
        if len(catalog.classes) < 2:
            raise PartError(f"{catalog.root} has one class, {catalog.classes[0]!r}. Training needs at least two.")
    name = catalog.root.name if catalog and not options.config else Path(str(options.config)).stem
    cfg.work_dir = str(decided_once(lambda: _work_dir(cfg, options, name)))
    if catalog is not None:
        catalog = _set_up_data(cfg, options, catalog)
    _apply_flags(cfg, options)
    settings.fit_loaders(cfg, not options.no_pin_memory, not options.no_persistent_workers)
    # A batch_size of the user's own is for each process, as everywhere in MMPretrain.
    if cfg.train_dataloader.batch_size == cfg.get("global_batch_size") or options.batch_size:
        settings.share_batch(cfg, get_world_size())
    settings.apply_overrides(cfg, options.cfg_options)
    if catalog is not None:
        labels = np.array([photo.label for photo in catalog.splits["train"]])
        total = cfg.train_dataloader.batch_size * get_world_size()
        settings.drop_empty_warmup(cfg, steps_per_epoch(labels, max(1, total), settings.images_per_class(cfg)))
    return cfg


def _work_dir(cfg: Config, options: TrainOptions, name: str) -> Path:
    """Where the run goes. An earlier run is resumed or left alone, never overwritten."""
    resuming = options.resume or cfg.get("resume")
    if given := options.work_dir or cfg.get("work_dir"):
        if not resuming and any(Path(given).glob("*.pth")):
            raise PartError(f"{given} holds an earlier run. Go on with it by --resume, or choose another --work-dir.")
        return Path(given)
    default = Path("work_dirs", name)
    if options.resume not in (None, "auto") and Path(str(options.resume)).with_name("last_checkpoint").exists():
        return Path(str(options.resume)).parent
    runs = [path for path in default.parent.glob("*") if re.fullmatch(re.escape(name) + r"(_\d+)?", path.name)]
    if resuming and runs:
        return max(runs, key=lambda path: natural(path.name))
    return unused_path(default)


def _set_up_data(cfg: Config, options: TrainOptions, catalog: Catalog) -> Catalog:
    dataset = cfg.train_dataloader.dataset
    path = Path(cfg.work_dir, SPLIT_FILE).absolute()
    if dataset.get("split_file"):
        split = Split.load(Path(dataset.split_file))
    else:
        split = decided_once(lambda: _make_split(cfg, options, catalog, path))
        if split != Split():
            settings.set_data(cfg, split_file=str(path))
        settings.set_data(cfg, holdout=0.0)  # settled above
    catalog = split.apply(catalog)
    if not {"val", "test"} & catalog.splits.keys():
        say("Nothing is held out, so the model will be neither scored nor calibrated.")
        cfg.val_cfg = cfg.val_dataloader = cfg.val_evaluator = None
    elif options.tune:
        if "val" not in catalog.splits:
            raise PartError("--tune needs a hold-out, and no class has an image to spare.")
        cfg.test_dataloader.dataset.split = "val"
    counts = ", ".join(f"{len(photos):,} {name}" for name, photos in catalog.splits.items())
    say(f"Data: {catalog.root} ({catalog.layout} layout), {len(catalog.classes):,} classes, {counts}")
    settings.set_data(cfg, data_root=str(Path(dataset.data_root).expanduser().absolute()))
    settings.set_classes(cfg, len(catalog.classes))
    if cfg.get("fit_to_data"):
        chosen = fit_to_data(cfg, catalog, options.size, options.batch_size, options.epochs)
        say(f"Chose {chosen}")
    return catalog


def _make_split(cfg: Config, options: TrainOptions, catalog: Catalog, path: Path) -> Split:
    if path.exists() and (options.resume or cfg.get("resume")):
        return Split.load(path)
    split, copies = Split(), []
    if catalog.is_benchmark:
        catalog.require_files()
    else:
        found = audit(catalog)
        listing = [f"  {problem.path}: {problem.problem}" for problem in found.unreadable]
        if listing and not options.skip_unreadable:
            advice = "Repair or remove them, or train without them by --skip-unreadable."
            raise PartError("\n".join([f"{len(listing):,} images in {catalog.root} cannot be used:", *listing, advice]))
        for problem in found.problems[:20]:
            say(f"Note: {problem.path}: {problem.problem}")
        if len(found.problems) > 20:
            say(f"Note: {len(found.problems) - 20:,} more; `part-mm check` lists them all")
        split.skipped, copies = [problem.path for problem in found.unreadable], found.copies
        catalog = split.apply(catalog)
        if "train" not in catalog.splits:
            raise PartError(f"None of the training images in {catalog.root} can be read.")
    if "val" not in catalog.splits:
        share = options.holdout
        if share is None:
            share = cfg.train_dataloader.dataset.get("holdout") or (
                PAPER_HOLDOUT if options.tune else 0 if "test" in catalog.splits else OWN_HOLDOUT
            )
        split = replace(split, holdout=choose_holdout(catalog.splits["train"], share, copies=copies))
    elif options.holdout:
        say("The data have a val split, so --holdout takes nothing from train.")
    if split != Split():
        split.save(path)
        say(f"Held out {len(split.holdout):,} training images and skipped {len(split.skipped):,}, listed in {path}")
    return split


def _apply_flags(cfg: Config, options: TrainOptions) -> None:
    if options.pretrained:
        settings.set_pretrained(cfg, options.pretrained)
    if options.epochs is not None:
        settings.set_epochs(cfg, options.epochs)
    if options.size is not None:
        settings.set_size(cfg, options.size)
    if options.batch_size is not None:
        cfg.train_dataloader.batch_size = options.batch_size
    if options.seed is not None:
        if not 0 <= options.seed < 2**32:
            raise PartError(f"--seed {options.seed} must be from 0 to {2**32 - 1}.")
        cfg.randomness = {**cfg.get("randomness", {}), "seed": options.seed}
    if options.precision or options.amp:
        cfg.optim_wrapper.update(type="AutocastOptimWrapper", dtype=options.precision)
    if options.compile:
        cfg.default_hooks.speed = dict(type="SpeedHook", compile=True)
    if options.low_memory:
        if "ResNet" not in cfg.model.backbone.type:
            raise PartError("--low-memory is for ResNet backbones. Lower --size or --batch-size instead.")
        cfg.model.backbone.with_cp = True
    if options.no_validate:
        cfg.val_cfg = cfg.val_dataloader = cfg.val_evaluator = None
    if options.auto_scale_lr:
        cfg.auto_scale_lr.enable = True
    if options.resume:
        cfg.resume, cfg.load_from = True, None if options.resume == "auto" else options.resume
        if cfg.load_from:
            read_checkpoint(cfg.load_from)  # so that a bad file gets our message
