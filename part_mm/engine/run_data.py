"""The photographs of a run, from our data set or one of MMPretrain's: which are held out, and which are left out."""

import copy
import os
from collections import Counter
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config, ConfigDict
from mmengine.registry import DefaultScope
from mmpretrain.registry import DATASETS

from ..datasets.catalog import STOCK, Catalog, Photo, on_decided_held_out
from ..datasets.groups.audit import Audit, audit, notes_on, refuse_unreadable
from ..datasets.groups.evidence import PHOTOGRAPH_MORE
from ..datasets.groups.seen import outside_training, seen_in
from ..datasets.groups.splits import Split, split_by_groups
from ..datasets.layouts import read_catalog
from ..datasets.wrapping import innermost, labelled_paths, members
from ..formats.migrations import holdout_share
from ..formats.model_file import ModelCard
from ..formats.own_data import seen_of
from ..photos.files import relative
from ..utils.errors import PartError, some_of
from ..utils.nested import listed
from . import settings

OWN_HOLDOUT, PAPER_HOLDOUT = 0.15, 0.1


def read_data(cfg: Config, loader: str = "train_dataloader") -> Catalog:
    """What the config's loaders will find. A stock data set's splits are its train and test loaders."""
    dataset = innermost(cfg[loader].dataset)
    if settings.is_ours(dataset):
        keys = {key: dataset[key] for key in ("benchmark", "level", "reading") if key in dataset}
        return read_catalog(dataset.get("data_root"), **keys)
    name_cub_classes(cfg)
    root, splits, classes = Path(dataset.get("data_root") or ".").absolute(), {}, None
    for split, name in ("train", "train_dataloader"), ("test", "test_dataloader"):
        if cfg.get(name) and loader in (name, "train_dataloader") and _side(cfg[name]).get("split") != "val":
            built = [_build(member) for member in members(cfg[name].dataset)]
            classes = classes or built[0].metainfo.get("classes")
            splits[split] = [Photo(relative(Path(p), root), k) for each in built for p, k in labelled_paths(each)]
    count = 1 + max((photo.label for photos in splits.values() for photo in photos), default=-1)
    if count == 0:  # The data set holds its pixels itself.
        count = (cfg.model.get("head") or cfg.model).get("num_classes", 0)
    return Catalog(STOCK, root, list(classes or map(str, range(count))), splits)


def name_cub_classes(cfg: Config) -> None:
    """MMPretrain 1.2's `CUB` has the 200 official names, whatever the files say."""
    for dataset in settings.datasets(cfg):
        if dataset.type == "CUB" and "classes" not in dataset and Path(dataset.data_root, "classes.txt").is_file():
            dataset.metainfo = dict(classes=read_catalog(dataset.data_root).classes)


def _build(dataset: ConfigDict) -> Any:
    try:
        with DefaultScope.overwrite_default_scope("mmpretrain"):
            return DATASETS.build({**dataset, "pipeline": []})
    except (OSError, AssertionError, RuntimeError, KeyError, TypeError, ValueError) as error:
        raise PartError(f"Cannot read the config's {dataset.type} at {dataset.get('data_root')!r}: {error}") from error


def asked_share(cfg: Config, catalog: Catalog, flag: float | None, tune: bool) -> float:
    """How much of train to hold out."""
    if flag is not None:
        return flag
    side = _side(cfg.train_dataloader)
    in_config = side.get("holdout") or holdout_share(side.get("split_file"), catalog)
    if in_config != 0:
        return in_config or OWN_HOLDOUT
    if tune:
        return PAPER_HOLDOUT
    has_test_split = "test" in catalog.splits or catalog.layout == STOCK
    return 0 if has_test_split else OWN_HOLDOUT


def own_split_file(cfg: Config) -> Path | None:
    """A `split_file` of the user's choosing. The one in a run's saved config is that run's, and is made anew."""
    path = _side(cfg.train_dataloader).get("split_file")
    if not path or (Path(path).name == "split.json" and Path(path).parent.name == Path(cfg.get("work_dir") or "").name):
        return None
    return Path(path)


def make_split(
    catalog: Catalog, share: float, skip_unreadable: bool, earlier: ModelCard | None, device: torch.device | None
) -> tuple[Split, list[str]]:
    """The split, and what the user should know about the data. With a `device`, likeness forms the hold-out."""
    audited, notes = Audit([], [], []), []
    if (catalog.is_official or catalog.is_benchmark) and not skip_unreadable:
        catalog.require_files()
    if catalog.photos() and (skip_unreadable or not catalog.is_official):  # A stock data set may hold its pixels.
        audited = audit(catalog)
        if not skip_unreadable:
            refuse_unreadable(audited.unreadable, catalog.root, "train")
        if not any(photo.path in audited.groups for photo in catalog.splits["train"]):
            raise PartError(f"None of the training images in {catalog.root} can be read.")
        beyond_the_readers = audited.problems[: len(audited.problems) - len(catalog.problems)]
        notes = notes_on(beyond_the_readers)
    notes += on_decided_held_out(catalog)
    learned = learned_by(earlier, catalog) if earlier else set()
    if earlier and earlier.seen is None:
        notes.append(
            "The earlier model, of format 1, does not record its photographs. Of its classes' training images, "
            "only its own hold-out counts as unseen."
        )
    holds_out = share and "val" not in catalog.splits
    if holds_out and not catalog.splits["train"]:
        raise PartError("This data set has no image files to hold out, so --tune and --holdout cannot act.")
    split = split_by_groups(catalog, audited, share, device, learned)
    if holds_out and not learned:
        notes += _on_classes_without_hold_out(catalog, split)
    split.unscored += [photo.path for photo in outside_training(split.apply(catalog)) if photo.path in learned]
    split.unscored.sort()
    return split, notes


def _on_classes_without_hold_out(catalog: Catalog, split: Split) -> list[str]:
    left = split.apply(catalog).splits
    held_out = {label for _, label in left.get("val", [])}
    counts = Counter(label for _, label in left["train"])
    names = [catalog.classes[label] for label, count in counts.items() if count > 1 and label not in held_out]
    if not names:
        return []
    return [f"{some_of(names)} cannot be scored, since each is one burst or group. {PHOTOGRAPH_MORE}"]


def learned_by(earlier: ModelCard, catalog: Catalog) -> set[str]:
    """The photographs that an earlier model has seen, or may have."""
    photos = catalog.splits["train"]
    if earlier.seen is None:
        held, known = set(earlier.split.holdout), set(earlier.classes)
        return {path for path, label in photos if catalog.classes[label] in known and path not in held}
    return seen_in(catalog, photos, earlier.seen) | seen_of(earlier, catalog).paths


def set_split(cfg: Config, catalog: Catalog, split: Split, share: float, path: Path, tune: bool) -> None:
    """Make the loaders follow `split`, which will lie at `path`."""
    left = split.apply(catalog).splits
    if tune and "val" not in left:
        raise PartError("--tune needs a hold-out, and no class has an unseen image to spare.")
    file = None if split == Split() else str(path)
    if catalog.layout != STOCK:
        # With a file, the share is only a record. Without one, it must not make a hold-out after all.
        settings.set_data(cfg, split_file=file, holdout=share if file else 0.0)
        if tune:
            innermost(cfg.test_dataloader.dataset).split = "val"
        if not {"val", "test"} & left.keys():
            cfg.val_cfg = cfg.val_dataloader = cfg.val_evaluator = None
    elif file and (split.holdout or split.skipped or split.unscored):
        _split_stock(cfg, file, share, bool(split.holdout), tune)
        if "test" in catalog.splits and "test" not in left and not tune:  # Training has all of it.
            raise PartError(
                "Every photograph of the config's test_dataloader is a training one, its copy or of its burst, so a "
                "score would mean nothing. Point it at other photographs, or pass --tune to score a hold-out."
            )


def _split_stock(cfg: Config, file: str, share: float, holds_out: bool, tune: bool) -> None:
    train = innermost(cfg.train_dataloader.dataset)
    if (holds_out and "datasets" in train) or not cfg.get("test_dataloader"):
        raise PartError("A hold-out of a stock data set needs a test_dataloader, and no ConcatDataset.")
    root = os.path.abspath(train.get("data_root") or ".")
    # For --data-root on the saved config, where a hold-out may have taken the test loader's place.
    roots = [os.path.abspath(dataset.get("data_root") or ".") for dataset in settings.datasets(cfg)]
    cfg.setdefault("common_data_root", os.path.commonpath(roots))

    def wrap(loader: ConfigDict, side: str) -> None:
        if side == "val":
            pipeline = innermost(cfg.test_dataloader.dataset).pipeline
            _holder(loader).dataset = ConfigDict({**copy.deepcopy(train), "pipeline": pipeline})
        wrap_stock(loader, side, file, root, share)

    if holds_out and cfg.get("val_dataloader"):
        wrap(cfg.val_dataloader, "val")
        metrics = listed(cfg.val_evaluator)
        if all(metric.type != "Calibration" for metric in metrics):
            cfg.val_evaluator = [*metrics, dict(type="Calibration")]
    elif cfg.get("val_dataloader"):
        wrap(cfg.val_dataloader, "test")
    wrap(cfg.test_dataloader, "val" if tune or _side(cfg.test_dataloader).get("split") == "val" else "test")
    wrap(cfg.train_dataloader, "train")


def wrap_stock(loader: ConfigDict, side: str, file: str, root: str, share: float = 0.0) -> None:
    """Make a stock data set give one side of the split in `file`, whose paths start from `root`."""
    wrapper = dict(type="SplitDataset", split=side, split_file=file, data_root=root, holdout=share)
    dataset = innermost(loader.dataset)
    if "datasets" in dataset:
        dataset.datasets = [ConfigDict(wrapper, dataset=member) for member in members(dataset)]
    else:
        _holder(loader).dataset = ConfigDict(wrapper, dataset=dataset)


def _holder(loader: ConfigDict) -> ConfigDict:
    """The loader or wrapper whose `dataset` is the innermost one, or the `SplitDataset` round that."""
    inner = loader.dataset
    return loader if inner.type == "SplitDataset" or "dataset" not in inner else _holder(inner)


def _side(loader: ConfigDict) -> ConfigDict:
    """Where a loader's `split`, `split_file` and `holdout` are."""
    return _holder(loader).dataset
