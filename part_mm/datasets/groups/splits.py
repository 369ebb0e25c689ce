"""Which photographs a run holds out and which it leaves out, and `split.json`, which records them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ...photos.boxes import file_of
from ...utils.errors import PartError
from ...utils.extensions import extension
from ...utils.versions import SPLIT_FORMAT
from ..catalog import Catalog, Photo

if TYPE_CHECKING:  # The model zoo loads this file, and has no need of all that an audit does.
    from .audit import Audit


@dataclass
class Split:
    holdout: list[str] = field(default_factory=list)  # training images that become the val split
    skipped: list[str] = field(default_factory=list)  # unreadable images
    unscored: list[str] = field(default_factory=list)  # val and test images that must not be scored: see seen.py
    groups: dict[str, int] | None = None  # of the val images, by path. None: they were not recorded
    in_bursts: list[str] = field(default_factory=list)  # val and test images that look like a training one's next frame

    def apply(self, catalog: Catalog) -> Catalog:
        held, skipped, unscored = set(self.holdout), set(self.skipped), set(self.unscored)
        splits: dict[str, list[Photo]] = defaultdict(list)
        for name, photos in catalog.splits.items():
            for photo in photos:
                if photo.path not in skipped and (name == "train" or photo.path not in unscored):
                    splits["val" if name == "train" and photo.path in held else name].append(photo)
        return replace(catalog, splits={name: splits[name] for name in ("train", "val", "test") if name in splits})

    def save(self, path: Path) -> None:
        SPLIT_FORMAT.write(path, asdict(self), shared=True)

    @classmethod
    def load(cls, path: Path) -> "Split":
        return SPLIT_FORMAT.read(path, cls)


def likeness_device(catalog: Catalog, benchmark: str | None, device: Any) -> Any:
    """None for data that hold no bursts: a complete benchmark, or one's layout under a config of a `benchmark`."""
    return None if catalog.is_official or (benchmark and catalog.is_benchmark) else device


def split_by_groups(
    catalog: Catalog, audited: "Audit", share: float, device: Any = None, learned: Collection[str] = ()
) -> Split:
    """A hold-out of that `share` where there is no val split, and what of val and test must not be scored.

    With a `device`, the workbench's network also groups the photographs that will calibrate the model by their look.
    """
    split = Split(skipped=[problem.path for problem in audited.unreadable], unscored=audited.with_training(catalog))
    left = split.apply(catalog)
    groups = audited.groups
    find_bursts = extension("find_bursts") if device and groups and (share or "val" in left.splits) else None
    if find_bursts:
        groups, split.in_bursts = find_bursts(left, device) or (groups, [])
    if share and "val" not in left.splits:
        split.holdout = choose_holdout(left.splits.get("train", []), share, 0, audited.copies, learned, groups)
    if groups:
        split.groups = {path: groups[path] for path, _ in split.apply(catalog).splits.get("val", [])}
    return split


def choose_holdout(
    photos: Sequence[Photo],
    share: float,
    seed: int = 0,
    copies: Iterable[list[str]] = (),
    learned: Collection[str] = (),
    groups: Mapping[str, object] | None = None,
) -> list[str]:
    """About `share` of each class. Every class keeps a photograph for training.

    Args:
        copies: Each stays on one side.
        learned: What an earlier model has learned from. It stays in training, with its group.
        groups: By path. Each stays on one side. They must hold the copies too.
    """
    if not 0 <= share < 1:
        raise PartError(f"The hold-out must be a share from 0 to below 1, not {share}.")
    copies = list(copies)
    group_of = groups or {path: paths[0] for paths in copies for path in paths}
    units: dict[object, list[Photo]] = defaultdict(list)
    for photo in sorted(photos):
        units[group_of.get(photo.path, file_of(photo.path))].append(photo)

    label_of = dict(photos)
    must_stay = set(learned)
    for paths in copies:
        if len({label_of[path] for path in paths if path in label_of}) > 1:  # It cannot be right under both labels.
            must_stay.update(paths)

    of_one_class: dict[int, list[list[Photo]]] = defaultdict(list)
    of_several = []
    for unit in units.values():
        if len({photo.label for photo in unit}) == 1:
            of_one_class[unit[0].label].append(unit)
        elif not any(photo.path in must_stay for photo in unit):
            of_several.append(unit)

    random = np.random.default_rng(seed)
    held = []
    for _, members in sorted(of_one_class.items()):
        size = sum(map(len, members))
        wanted = min(max(round(share * size), share > 0), size - 1)
        free = [unit for unit in members if not any(photo.path in must_stay for photo in unit)]
        held += _of_one_class([free[i] for i in random.permutation(len(free))], wanted, size)
    if share and of_several:
        shuffled = [of_several[i] for i in random.permutation(len(of_several))]
        in_training = Counter(label for _, label in set(photos) - set(held))
        held = _with_groups_of_several_classes(held, shuffled, share * len(photos), in_training)
    return sorted(photo.path for photo in held)


def _of_one_class(units: list[list[Photo]], wanted: int, size: int) -> list[Photo]:
    """Whole groups, each of which brings their number nearer to `wanted`. If all are too large, the smallest."""
    held: list[Photo] = []
    for unit in units:
        if len(held) + len(unit) / 2 < wanted and len(held) + len(unit) < size:
            held += unit
    smallest = min(units, key=len, default=[])
    return smallest if wanted and not held and len(smallest) < size else held


def _with_groups_of_several_classes(
    held: list[Photo], units: list[list[Photo]], wanted: float, in_training: Counter[int]
) -> list[Photo]:
    """Adds whole groups, such as sites, that bring it nearer to `wanted`. None takes the last of a class."""

    def is_most_of_a_class(unit: list[Photo]) -> bool:
        return any(2 * count > in_training[label] for label, count in Counter(photo.label for photo in unit).items())

    for unit in sorted(units, key=is_most_of_a_class):
        counts = Counter(photo.label for photo in unit)
        is_wanted = not held or len(held) + len(unit) / 2 < wanted
        if is_wanted and all(count < in_training[label] for label, count in counts.items()):
            held += unit
            in_training.subtract(counts)
    return held
