"""What every reader returns, and the helpers that they share."""

import errno
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from ..errors import PartError, some_of
from .boxes import file_of

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff"),
    *(".gif", ".ppm", ".pgm", ".avif", ".heic", ".heif"),
)
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# What cameras write straight from the sensor. Most of these are TIFF files, whose first image is a small preview.
RAW_SUFFIXES = (
    *(".dng", ".nef", ".nrw", ".cr2", ".cr3", ".crw", ".arw", ".sr2", ".srf", ".orf", ".pef", ".raf", ".rw2", ".rwl"),
    *(".srw", ".3fr", ".fff", ".iiq", ".erf", ".kdc", ".dcr", ".mos", ".mef", ".x3f", ".gpr"),
)
MAX_FILES = 2_000_000
MAX_CLASSES = 20_000  # of `fit`
_MOST_WARNINGS = 5


class Photo(NamedTuple):
    path: str  # from the catalog's root, with forward slashes. It may name a box, as boxes.py says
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
    given: Path | None = None  # the data root as the user gave it
    warnings: list[Problem] = field(default_factory=list)  # what may make the reading wrong, though nothing is left out
    decided_held_out: int = 0  # val and test photographs that a person's decisions relabel or exclude

    @property
    def is_benchmark(self) -> bool:
        return self.layout in ("cub", "cars", "aircraft")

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
        lines = [f"Data: {self.root} ({self.layout} layout), {len(self.classes):,} classes, {counts}"]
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


def is_present(path: Path) -> bool:
    """For a photograph, or a box in one."""
    return os.path.isfile(file_of(path))


def raw_twins(paths: Sequence[str]) -> set[str]:
    """The raw files that lie beside an image of the same name. Such a pair is one photograph."""
    raw = [path for path in paths if path.lower().endswith(RAW_SUFFIXES)]
    if not raw:
        return set()
    developed = {os.path.splitext(path)[0].lower() for path in paths if path.lower().endswith(IMAGE_SUFFIXES)}
    return {path for path in raw if os.path.splitext(path)[0].lower() in developed}


def is_clutter(name: str) -> bool:
    """Whether a system or a tool, and not the user, left this file or folder."""
    return name.startswith(".") or name.lower() in (
        "__macosx",
        "thumbs.db",
        "desktop.ini",
        "@eadir",
        "__pycache__",
        "icon\r",
    )


def natural(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts 2 before 10."""
    return [int(piece) if i % 2 else piece for i, piece in enumerate(re.split(r"(\d+)", name.casefold()))], name


def leads_back(entry: os.DirEntry, above: Sequence[str]) -> bool:
    """Whether it is a link to itself, or to a folder that holds one of the real folders `above` it."""
    if not entry.is_symlink():
        return False
    try:
        entry.stat()
    except OSError as error:
        return error.errno == errno.ELOOP
    target = os.path.realpath(entry.path)
    return any(Path(folder).is_relative_to(target) for folder in above)


def files_under(folder: Path, above: tuple[str, ...] = ()) -> Iterator[Path]:
    """Every file at any depth, in order. Links are followed, except in circles.

    A folder that cannot be opened comes as itself, so that it is reported as unreadable.
    """
    above, files, folders = (*above, os.path.realpath(folder)), list[str](), list[str]()
    try:
        with os.scandir(folder) as found:
            for entry in found:
                if not is_clutter(entry.name) and not leads_back(entry, above):
                    (folders if entry.is_dir() else files).append(entry.name)
    except OSError:
        yield folder
    yield from (folder / name for name in sorted(files))
    for name in sorted(folders):
        yield from files_under(folder / name, above)


def relative(path: Path, root: Path) -> str:
    """With forward slashes. On Windows no path leads to another drive, so there it is absolute."""
    try:
        return os.path.relpath(path, root).replace(os.sep, "/")
    except ValueError:
        return os.path.abspath(path).replace(os.sep, "/")
