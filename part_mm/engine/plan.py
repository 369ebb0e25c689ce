"""From a config, the data and the flags to a frozen plan. Planning reads files, and writes none.

One order: the config, automatic choices, flags, --cfg-options. What then follows from those, such as each process's
share of the batch, comes last. The words are made from the result, so what is printed is what runs.
"""

import copy
import os
import pickle
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from mmengine.config import Config

from ..compat.autocast import fastest_dtype
from ..compat.devices import describe
from ..compat.distributed import set_launcher
from ..datasets.catalog import Catalog, require_same_classes
from ..datasets.groups.splits import Split, likeness_device
from ..datasets.sampler import check_batch, group_that_learns, steps_per_epoch
from ..datasets.wrapping import innermost
from ..formats.migrations import keep_unscaled_padding
from ..formats.model_file import ModelCard, card_if_ours
from ..models.configs import backbone_of, has_normalisation, set_normalisation, starting_weights, timm_normalisation
from ..utils.errors import PartError, counted
from ..utils.extensions import extension, required_extension
from ..utils.nested import flattened, listed
from . import run_data, settings, work_dirs
from .hooks.checkpoint import require_resumable
from .options import TrainOptions
from .recipe import read_pretrained, short_run_advice

SPLIT_FILE = "split.json"
_RUNS_SPLIT = Path("{work_dir}", SPLIT_FILE)


@dataclass(frozen=True)
class Plan:
    frozen_config: bytes  # pickled by `plan_training`, so that nothing can edit it
    config_file: str
    data_root: Path
    split: Split
    work_dir: Path
    numbered: bool  # take work_dir_2 and so on if it exists
    lines: tuple[str, ...]

    def config(self, work_dir: Path) -> Config:
        """A copy of what runs in that folder."""
        cfg = Config(pickle.loads(self.frozen_config), filename=self.config_file)
        cfg.work_dir = str(work_dir)
        holders = list(settings.loaders(cfg))
        while holders:
            holder = holders.pop()
            if holder.get("split_file") == str(_RUNS_SPLIT):
                holder.split_file = str((work_dir / SPLIT_FILE).absolute())
            holders += listed(holder.get("dataset") or holder.get("datasets"))
        return cfg

    def __str__(self) -> str:
        return "\n".join(self.lines)


@dataclass(frozen=True)
class _Request:
    base: Config  # as written
    asked: Config  # with what the user said about it: to read from, never to run
    options: TrainOptions
    catalog: Catalog
    device: torch.device
    processes: int


def plan_training(base: Config, options: TrainOptions, device: torch.device, processes: int = 1) -> Plan:
    asked = copy.deepcopy(base)
    if not asked.get("train_dataloader"):
        raise PartError(f"{options.config} has no train_dataloader, so it cannot train.")
    settings.apply_data_flags(asked, options.data_root, options.reading)
    settings.apply_overrides(asked, options.cfg_options)
    catalog = run_data.read_data(asked)
    catalog.require_training()
    request = _Request(base, asked, options, catalog, device, processes)

    config_name = Path(base.filename).stem
    name = catalog.root.name if "fit_to_data" in base else config_name
    given = options.work_dir or asked.get("work_dir")
    if not (options.resume or asked.get("resume")):
        if given and any(Path(given).glob("*.pth")):
            raise PartError(f"{given} holds an earlier run. Go on with it by --resume, or choose another --work-dir.")
        return _plan(request, Path(given or f"work_dirs/{name}"), not given, None)
    file = options.resume or asked.get("load_from")
    if isinstance(file, str | Path) and file not in ("", "auto"):  # "auto" is MMPretrain's word for the latest.
        beside = Path(file).parent if Path(file).with_name("last_checkpoint").exists() else None
        if given and Path(given).resolve() != Path(file).resolve().parent and Path(given, "model.pth").exists():
            raise PartError(f"{given} holds another run's model.pth. Choose another --work-dir.")
        return _plan(request, Path(given or beside or f"work_dirs/{name}"), not (given or beside), Path(file))
    refusals = []
    for folder in [Path(given)] if given else work_dirs.runs_on(catalog.root, name, config_name):
        try:
            return _plan(request, folder, False, require_resumable(folder))
        except work_dirs.AnotherRun as refusal:
            refusals.append(refusal)
    if refusals:
        raise refusals[0]
    return _plan(request, Path("work_dirs", name), True, None)


def _plan(request: _Request, work_dir: Path, numbered: bool, resume_from: Path | None) -> Plan:
    asked, options, catalog = request.asked, request.options, request.catalog
    checkpoint = resume_from and work_dirs.read_to_resume(resume_from)
    resumed = card_if_ours(checkpoint, resume_from) if checkpoint else None
    share = run_data.asked_share(asked, catalog, options.holdout, options.tune)
    own_file = run_data.own_split_file(asked)
    split, notes = _split(request, share, own_file, resumed)
    left = split.apply(catalog)

    cfg = copy.deepcopy(request.base)
    _choose(cfg, request, left)
    _apply_flags(cfg, options)
    if resumed:
        keep_unscaled_padding(cfg, request.base, resumed.config)
    notes += _follow_the_weights(cfg, request, resumed)
    is_on_cuda = request.device.type == "cuda"
    notes += settings.fit_loaders(cfg, is_on_cuda, not options.no_pin_memory, not options.no_persistent_workers)
    settings.apply_overrides(cfg, options.cfg_options)
    settings.make_resuming_safe(cfg)

    cfg.pop("fit_to_data", None)  # so that the saved config is not fitted again
    for dataset in settings.datasets(cfg):
        if dataset.get("data_root"):
            dataset.data_root = os.path.abspath(os.path.expanduser(dataset.data_root))
    run_data.name_cub_classes(cfg)
    run_data.set_split(cfg, catalog, split, share, own_file or _RUNS_SPLIT, options.tune)
    if options.no_validate:
        cfg.val_cfg = cfg.val_dataloader = cfg.val_evaluator = None
    notes += _settle_batch(cfg, request, left, resumed)
    notes += short_run_advice(cfg)
    set_launcher(cfg, options.launcher, request.device)
    cfg.resume = checkpoint is not None
    if checkpoint:
        cfg.load_from = str(resume_from)
        total = cfg.train_dataloader.batch_size * request.processes
        work_dirs.require_same_run(checkpoint, Path(cfg.load_from), cfg.to_dict(), left, total)
        require_same_classes(resumed.classes if resumed else None, catalog.classes)
        notes.append(f"Resuming from {resume_from}, after epoch {checkpoint['meta']['epoch']}.")
    elif options.resume:
        notes.append("There is no checkpoint to resume from, so this is a fresh start.")
    if not checkpoint and asked.get("resume"):
        cfg.load_from = None
    lines = [*_describe(cfg, request, left, split), *(f"Note: {note}" for note in notes)]
    return Plan(pickle.dumps(cfg.to_dict()), cfg.filename, catalog.root, split, work_dir, numbered, tuple(lines))


def _split(
    request: _Request, share: float, own_file: Path | None, resumed: ModelCard | None
) -> tuple[Split, list[str]]:
    options, catalog = request.options, request.catalog
    earlier = None if resumed else _earlier_model(request.asked, options)
    if own_file:
        if options.holdout is not None:
            raise PartError(f"--holdout cannot act, since the config names its own split_file, {own_file}.")
        split = Split.load(own_file)
        if earlier and run_data.learned_by(earlier, catalog) & set(split.holdout):
            raise PartError(f"The earlier model learned from images that {own_file} holds out. Leave out split_file.")
        return split, []
    if resumed and options.holdout is None:
        return resumed.split, []
    benchmark = innermost(request.asked.train_dataloader.dataset).get("benchmark")
    device = likeness_device(catalog, benchmark, request.device)
    split, notes = run_data.make_split(catalog, share, options.skip_unreadable, earlier, device)
    if resumed and len(split.holdout) == len(resumed.split.holdout):
        return resumed.split, []
    if options.holdout and "val" in catalog.splits:
        notes.append("The data have a val split, so --holdout takes nothing from train.")
    return split, notes


def _earlier_model(asked: Config, options: TrainOptions) -> ModelCard | None:
    """The model of ours, if any, whose weights the run starts from."""
    named = listed(asked.model.get("init_cfg"))
    source = asked.get("load_from") or options.pretrained or (named[0].get("checkpoint") if named else None)
    if not source or not Path(source).expanduser().is_file():
        return None
    return read_pretrained(source)[1]


def _choose(cfg: Config, request: _Request, catalog: Catalog) -> None:
    options, asked, gpu = request.options, request.asked, request.device.type != "cpu"
    settings.add_our_hooks(cfg)
    if not innermost(asked.train_dataloader.dataset).get("benchmark"):
        cfg.default_hooks = {**(extension("hooks") or {}), **cfg.default_hooks}
    settings.set_classes(cfg, len(catalog.classes))
    if asked.get("fit_to_data"):
        batch = asked.train_dataloader.batch_size if options.overrides("train_dataloader.batch_size") else None
        epochs = asked.train_cfg.max_epochs if options.overrides("train_cfg.max_epochs") else None
        labels = np.array([photo.label for photo in catalog.splits["train"]])
        fit_to_data = required_extension("fit_to_data", "A config with fit_to_data")
        fit_to_data(cfg, asked.fit_to_data, labels, gpu, batch or options.batch_size, options.epochs or epochs)


def _follow_the_weights(cfg: Config, request: _Request, resumed: ModelCard | None) -> list[str]:
    """timm's weights each have a normalisation of their own. A resumed run keeps the one that it began with."""
    with_overrides = copy.deepcopy(cfg)
    settings.apply_overrides(with_overrides, request.options.cfg_options)
    expected = timm_normalisation(with_overrides)
    if resumed and resumed.preprocessing and timm_normalisation(resumed.config | {"load_from": None}):
        expected = resumed.preprocessing.mean, resumed.preprocessing.std
    if expected is None or has_normalisation(cfg, *expected):
        return []
    set_normalisation(cfg, *expected)
    mean, deviation = expected
    return [f"The weights expect the mean {mean} and the deviation {deviation}, so those replace the config's."]


def _apply_flags(cfg: Config, options: TrainOptions) -> None:
    settings.apply_data_flags(cfg, options.data_root, options.reading)
    if options.pretrained:
        if cfg.get("load_from") and not cfg.get("resume"):
            raise PartError(f"The config's load_from={cfg.load_from!r} would replace --pretrained. Keep one of them.")
        settings.set_pretrained(cfg, str(options.pretrained))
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
    if options.dtype or options.amp:
        cfg.optim_wrapper.update(type="AutocastOptimWrapper", dtype=options.dtype)
    if options.low_memory and backbone_of(cfg).type == "PARTResNet":
        cfg.model.backbone.with_cp = True
    elif options.low_memory:
        cfg.merge_from_dict({"default_hooks.speed": dict(type="SpeedHook", recompute=True)})
    if options.compile:
        cfg.merge_from_dict({"default_hooks.speed": dict(type="SpeedHook", compile=True)})
    if options.auto_scale_lr:
        if "base_batch_size" not in (cfg.get("auto_scale_lr") or {}):
            raise PartError("--auto-scale-lr needs auto_scale_lr.base_batch_size in the config.")
        cfg.auto_scale_lr.enable = True


def _settle_batch(cfg: Config, request: _Request, catalog: Catalog, resumed: ModelCard | None) -> list[str]:
    options, loader, notes = request.options, cfg.train_dataloader, []
    # A batch_size of the user's own is for each process, as everywhere in MMPretrain.
    own = options.overrides("train_dataloader.batch_size")
    is_global = not own and (options.batch_size is not None or loader.batch_size == cfg.get("global_batch_size"))
    total, group = loader.batch_size * (1 if is_global else request.processes), settings.images_per_class(cfg)
    check_batch(total, group)
    key = "train_dataloader.batch_sampler.images_per_class"
    if group and not options.overrides(key) and (own or options.batch_size or total == group):
        smaller = group_that_learns(total, group)
        if resumed and flattened(resumed.config).get(key) == group < total:
            smaller = group  # as the run began
        if smaller != group and (is_global or loader.batch_size % (smaller or 1) == 0):
            loader.batch_sampler.images_per_class = smaller
            notes.append(f"In groups of {group}, a batch of {total} would hold too few classes to learn from.")
    if is_global:
        settings.share_batch(cfg, request.processes)
    total = loader.batch_size * request.processes
    if total != cfg.get("global_batch_size", total):
        notes.append(f"The global batch is {total}, not the recipe's {cfg.global_batch_size}.")
    if photos := catalog.splits["train"]:
        labels = np.array([photo.label for photo in photos] * loader.dataset.get("times", 1))
        settings.drop_empty_warmup(cfg, steps_per_epoch(labels, total, settings.images_per_class(cfg)))
    return notes


def _describe(cfg: Config, request: _Request, catalog: Catalog, split: Split) -> list[str]:
    lines = catalog.describe()
    if split.holdout or split.skipped:
        lines.append(f"Held out {counted(len(split.holdout), 'training image')} and skipped {len(split.skipped):,}.")
    if split.unscored:
        lines.append(f"Not scoring {counted(len(split.unscored), 'val or test image')} whose copy or group is learned.")
    if not {"val", "test"} & catalog.splits.keys():
        lines.append("Nothing unseen is held out, so the model will be neither scored nor calibrated.")
    backbone, size = backbone_of(cfg), settings.input_size(cfg.train_dataloader.dataset)
    weights = starting_weights(cfg) or "a random start"
    frozen = f", frozen to stage {backbone.frozen_stages}" if backbone.get("frozen_stages", -1) > 0 else ""
    lines.append(f"Model: {backbone.type}{f' at {size} px' if size else ''}, from {weights}{frozen}")

    loop, wrapper, group = cfg.train_cfg, cfg.optim_wrapper, settings.images_per_class(cfg)
    length = counted(loop.max_epochs, "epoch") if "max_epochs" in loop else f"{loop.get('max_iters')} steps"
    batch = f"batches of {cfg.train_dataloader.batch_size * request.processes}"
    if request.processes > 1:
        batch += f" over {request.processes} processes"
    if group:
        batch += f", {group} of a class"
    automatic = {"AutocastOptimWrapper": fastest_dtype(request.device), "AmpOptimWrapper": torch.float16}
    dtype = str(wrapper.get("dtype") or automatic.get(wrapper.get("type"), torch.float32)).removeprefix("torch.")
    return [*lines, f"Run: {length} in {batch}, on {describe(request.device)} in {dtype}"]
