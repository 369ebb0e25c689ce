"""The registered data set that reads every layout, and a hold-out for MMPretrain's own."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.logging import print_log
from mmpretrain.datasets import BaseDataset
from mmpretrain.registry import DATASETS

from ..compat.devices import usable_device
from ..compat.distributed import from_the_first_process
from ..compat.seeding import SeededIndex, seeded
from ..photos.files import relative
from ..utils.errors import PartError, counted
from .catalog import Catalog
from .groups.splits import Split, likeness_device, split_by_groups
from .wrapping import labelled_paths


@DATASETS.register_module()
class FineGrainedDataset(BaseDataset):
    """CUB, Cars, Aircraft, class folders or a label table, with the classes that the files name.

    Args:
        split: "train", "val" or "test". Where one of the last two is absent, the other stands in, and
            `self.split` says so.
        benchmark: "cub", "cars" or "aircraft", for the advice given when the data are missing.
        holdout: The share of train that becomes val, where there is no val.
        split_file: A saved `Split`, which takes the place of `holdout`.
        level: Aircraft's "variant", "family" or "manufacturer".
        crop_banner: Remove Aircraft's copyright strip.
        classes: A model's names, to take the labels from. The data may lack some of them.
        reading: `layout`, `table` and the like, where the files do not settle how they are read.
    """

    def __init__(
        self,
        data_root: str | None,
        split: str = "train",
        pipeline: Sequence = (),
        benchmark: str | None = None,
        holdout: float = 0.0,
        split_file: str | None = None,
        level: str = "variant",
        crop_banner: bool = True,
        classes: Sequence[str] | None = None,
        reading: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        from .layouts import read_catalog  # Here, since the model zoo looks this class up for every model.

        if split not in ("train", "val", "test"):
            raise PartError(f"split={split!r} is not train, val or test.")
        catalog = read_catalog(data_root, benchmark, level, reading)
        catalog = catalog if classes is None else catalog.with_classes(classes)
        if split_file:
            self.saved_split = Split.load(Path(split_file))
        else:
            self.saved_split = _own_split(catalog, benchmark, holdout, is_scored=split != "train")
        self.catalog = self.saved_split.apply(catalog)
        self.catalog.require_files()
        self.split = split if split in self.catalog.splits else {"val": "test", "test": "val"}.get(split, split)
        if self.split not in self.catalog.splits:
            raise PartError(f"{catalog.root} has no val or test split. Hold one out, with --holdout 0.15.")
        self.banner = catalog.banner if crop_banner else 0
        kwargs.setdefault("test_mode", split != "train")
        super().__init__("", data_root=str(catalog.root), pipeline=pipeline, classes=catalog.classes, **kwargs)

    def load_data_list(self) -> list[dict[str, Any]]:
        return [
            dict(img_path=os.path.join(self.catalog.root, path), gt_label=label, banner=self.banner)
            for path, label in self.catalog.splits[self.split]
        ]

    def __getitem__(self, index: int) -> dict[str, Any]:
        if not isinstance(index, SeededIndex):
            return super().__getitem__(index)
        with seeded(index.seed):
            return super().__getitem__(int(index))


def _own_split(catalog: Catalog, benchmark: str | None, holdout: float, is_scored: bool) -> Split:
    """Where no plan has made one, as under MMPretrain's own scripts. An unreadable file still stops the run."""
    from .groups.audit import Audit, audit  # Here, for the model zoo's sake too.
    from .groups.seen import WHY_UNSCORED

    catalog.require_files()
    if catalog.is_official or not (holdout or is_scored):
        return split_by_groups(catalog, Audit([], [], []), holdout)
    device = likeness_device(catalog, benchmark, usable_device(None)) if holdout else None
    split = from_the_first_process(lambda: split_by_groups(catalog, audit(catalog), holdout, device))
    split.skipped = []
    if is_scored and split.unscored:
        print_log(f"Not scoring {counted(len(split.unscored), 'image')}: {WHY_UNSCORED}.", "current", logging.WARNING)
    return split


@DATASETS.register_module("SplitDataset")
def split_dataset(dataset: dict[str, Any], split: str, split_file: str, data_root: str, holdout: float = 0.0) -> Any:
    """One side of a `Split` of any other data set, whose paths start from `data_root`.

    Args:
        split: "train" or "test" for all but what is held out or not to be scored, or "val" for the hold-out.
        holdout: The share that was asked for. `part-mm train` reads it, and writes `split_file`.
    """
    whole, saved = DATASETS.build(dataset), Split.load(Path(split_file))
    paths = [relative(Path(path), Path(data_root)) for path, _ in labelled_paths(whole)]
    held, skipped, unscored = set(saved.holdout), set(saved.skipped), set(saved.unscored)
    keeps = {"train": lambda p: p not in held, "val": lambda p: p in held, "test": lambda p: p not in unscored}[split]
    whole.get_subset_([i for i, path in enumerate(paths) if keeps(path) and path not in skipped])
    whole.split, whole.saved_split = split, saved
    return whole
