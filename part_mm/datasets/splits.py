"""Which photographs a run holds out and which it leaves out, and `split.json`, which records them."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np

from ..errors import PartError
from ..files import replacing
from .catalog import Catalog, Photo

SPLIT_FORMAT = 2


@dataclass
class Split:
    holdout: list[str] = field(default_factory=list)  # training images that become the val split
    skipped: list[str] = field(default_factory=list)  # unreadable images
    unscored: list[str] = field(default_factory=list)  # val and test images that some stage learned from

    def apply(self, catalog: Catalog) -> Catalog:
        held, skipped, unscored = set(self.holdout), set(self.skipped), set(self.unscored)
        splits: dict[str, list[Photo]] = defaultdict(list)
        for name, photos in catalog.splits.items():
            for photo in photos:
                if photo.path not in skipped and (name == "train" or photo.path not in unscored):
                    splits["val" if name == "train" and photo.path in held else name].append(photo)
        return replace(catalog, splits={name: splits[name] for name in ("train", "val", "test") if name in splits})

    def save(self, path: Path) -> None:
        with replacing(path, shared=True) as partial:
            partial.write_text(json.dumps({"format_version": SPLIT_FORMAT, **asdict(self)}, indent=1), "utf-8")

    @classmethod
    def load(cls, path: Path) -> "Split":
        try:
            content = json.loads(path.read_bytes())
            if content["format_version"] <= SPLIT_FORMAT:
                return cls(list(content["holdout"]), list(content["skipped"]), list(content.get("unscored", [])))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise PartError(f"{path} is not a split that `part-mm train` wrote ({error!r}).") from None
        raise PartError(f"{path} was written by a newer part_mm. Upgrade part_mm.")


def choose_holdout(
    photos: Sequence[Photo],
    share: float,
    seed: int = 0,
    copies: Iterable[list[str]] = (),
    learned: Collection[str] = (),
) -> list[str]:
    """About `share` of each class. A class keeps an image for training, and `copies` stay on one side.

    What an earlier model has `learned` from stays in training.
    """
    if not 0 <= share < 1:
        raise PartError(f"The hold-out must be a share from 0 to below 1, not {share}.")
    first_copy = {path: group[0] for group in copies for path in group}
    units: dict[str, list[Photo]] = defaultdict(list)
    for photo in sorted(photos):
        units[first_copy.get(photo.path, photo.path)].append(photo)
    by_class: dict[int, list[list[Photo]]] = defaultdict(list)
    for unit in units.values():
        if len({photo.label for photo in unit}) == 1:  # One photograph under two labels cannot be scored.
            by_class[unit[0].label].append(unit)
    random, held = np.random.default_rng(seed), []
    for _, members in sorted(by_class.items()):
        count = min(max(round(share * len(members)), share > 0), len(members) - 1)
        members = [unit for unit in members if not any(photo.path in learned for photo in unit)]
        held += [photo.path for i in random.permutation(len(members))[:count] for photo in members[i]]
    return sorted(held)
