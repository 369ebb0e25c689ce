"""What every reader returns, and the helpers that they share."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from ..photos.files import is_present
from ..utils.errors import PartError, counted, some_of

MAX_CLASSES = 20_000  # of `fit`
STOCK = "MMPretrain's"  # the layout of a data set that is not ours
_MOST_WARNINGS = 5
# How many photographs the test split of each complete benchmark has, and how many its other splits.
_OFFICIAL = {
    (5_794, 5_994): "CUB-200-2011",
    (8_041, 8_144): "Stanford Cars",
    (3_333, 6_667): "FGVC-Aircraft",
    (24_633, 23_929): "NABirds",
    (8_580, 12_000): "Stanford Dogs",
    (6_149, 2_040): "Oxford Flowers",
    (3_669, 3_680): "Oxford-IIIT Pets",
    (25_250, 75_750): "Food-101",
    (50_000, 1_281_167): "ImageNet",
}


class Photo(NamedTuple):
    path: str  # from the catalog's root, with forward slashes. It may name a box, as photos/boxes.py says
    label: int


class Problem(NamedTuple):
    path: str
    problem: str


@dataclass
class Catalog:
    layout: str
    root: Path
    classes: list[str]
    splits: dict[str, list[Photo]]  # "train", "val" and "test", where they exist
    problems: list[Problem] = field(default_factory=list)  # files that the reader left out, and why
    banner: int = 0  # rows of copyright strip at the bottom of each image
    reason: str = ""  # why it was read so
    groups: dict[str, str] = field(default_factory=dict)  # by path: photographs that belong together, as declared
    notes: list[str] = field(default_factory=list)  # what else the reading used, or passed over
    label_files: list[str] = field(default_factory=list)  # that the reader used
    given: Path | None = None  # the data root as the user gave it
    warnings: list[Problem] = field(default_factory=list)  # what may make the reading wrong, though nothing is left out
    dropped: list[str] = field(default_factory=list)  # the data's classes that --drop leaves out
    no_groups: bool = False  # The user says that every photograph shows another specimen.
    decided_held_out: int = 0  # val and test photographs that a person's decisions relabel or exclude

    @property
    def is_benchmark(self) -> bool:
        """It has a benchmark's layout, whatever its photographs."""
        return self.layout in ("cub", "cars", "aircraft")

    @property
    def is_official(self) -> bool:
        """It is a complete benchmark. Its split is scored whole, so that the figure compares with published ones."""
        tested = len(self.splits.get("test", []))
        if self.layout == STOCK and "train" not in self.splits:  # `test` reads no more of a stock data set.
            return any(tested == count for count, _ in _OFFICIAL)
        return (tested, sum(map(len, self.splits.values())) - tested) in _OFFICIAL

    def photos(self) -> list[Photo]:
        return [photo for split in self.splits.values() for photo in split]

    def missing(self) -> list[str]:
        return [photo.path for photo in self.photos() if not is_present(self.root / photo.path)]

    def require_files(self) -> None:
        if missing := self.missing():
            raise PartError(
                f"{len(missing):,} of the {len(self.photos()):,} listed images are missing under {self.root}, "
                f"such as {some_of(missing)}. The copy is incomplete, or the labels belong to other images."
            )

    def require_training(self) -> None:
        if "train" not in self.splits:
            raise PartError(
                f"{self.root} has only a {' and a '.join(self.splits)} split. `test` and `report` score it."
            )
        if len(self.classes) < 2:
            raise PartError(f"{self.root} has one class, {self.classes[0]!r}. Training needs at least two.")

    def describe(self) -> list[str]:
        counts = ", ".join(f"{len(photos):,} {name}" for name, photos in self.splits.items())
        lines = [f"Data: {self.root} ({self.layout} layout), {counted(len(self.classes), 'class')}, {counts}"]
        left_out = Counter(problem for _, problem in self.problems)
        reasons = [f"{count:,} x {problem.removesuffix('; left out')}" for problem, count in left_out.most_common()]
        if self.reason:
            lines.append(f"  Read so because {self.reason}.")
        lines += [f"  {note}" for note in self.notes]
        warnings = [f"  {path}: {problem}." for path, problem in self.warnings]
        lines += warnings[:_MOST_WARNINGS]
        if len(warnings) > _MOST_WARNINGS:
            lines.append(f"  {len(warnings) - _MOST_WARNINGS:,} more such; `part-mm check --json` lists them.")
        if reasons:
            lines.append(f"  Left out: {some_of(reasons, 5)}.")
        return lines

    def with_classes(self, classes: Sequence[str]) -> "Catalog":
        """The same photographs under a model's labels. Some of its classes may be absent here."""
        labels = {unicodedata.normalize("NFC", name): label for label, name in enumerate(classes)}
        if unknown := [name for name in self.classes if name not in labels]:
            raise PartError(
                f"The checkpoint's {len(classes)} classes are not the data's: {self.root} has classes that the model "
                f"lacks ({some_of(unknown)}). Use the data that it was trained on, or train or fit a new model."
            )
        splits = {
            split: [Photo(path, labels[self.classes[label]]) for path, label in photos]
            for split, photos in self.splits.items()
        }
        return replace(self, classes=list(classes), splits=splits)


def require_same_classes(theirs: Sequence[str] | None, ours: Sequence[str] | None) -> None:
    if theirs is not None and ours is not None and list(theirs) != list(ours):
        apart = [f"{a!r} is now {b!r}" for a, b in zip(theirs, ours, strict=False) if a != b]
        raise PartError(
            f"The checkpoint's {len(theirs)} classes are not the data's {len(ours)} "
            f"({some_of(apart) or 'the rest match'}). "
            "Use the data that it was trained on, or start a new run from it with --pretrained."
        )


def on_decided_held_out(catalog: Catalog) -> list[str]:
    """A warning for whatever prints a score."""
    if not catalog.decided_held_out:
        return []
    return [
        f"Your decisions have relabelled or excluded {catalog.decided_held_out:,} of the test or val photographs. "
        "Where they followed the model's suggestion, the score rises without a better model."
    ]
