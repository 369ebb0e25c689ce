"""A model's card held against a data set: how to read it, and what the model has seen of it."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..datasets.catalog import Catalog, Photo
from ..datasets.groups.seen import Seen, find_seen, outside_training, seen_in
from ..datasets.groups.splits import Split
from ..datasets.layouts import read_catalog
from ..datasets.reading import Reading
from ..utils.errors import PartError
from .model_file import ModelCard


def reading_for(
    card: ModelCard, data_root: str | Path | None, given: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """How to read that data: as the user said of the model's own, wherever it lies, with the flags `given`."""
    remembered: dict[str, Any] = {}
    if data_root and card.data_root:
        remembered = card.dataset.get("reading") or {}
        if remembered and Path(data_root).resolve() != card.data_root.resolve():
            remembered = _rebased(remembered, card.data_root, Path(data_root))
            if not _holds_its_photographs(card, data_root, Reading.of(remembered).changed(given)):
                remembered = {}
    return Reading.of(remembered).changed(given).as_dict()


def seen_of(card: ModelCard, catalog: Catalog) -> Seen:
    """Which photographs of a data set the model must not be scored on."""
    return find_seen(catalog, card.seen or (), _homes(card, catalog.classes))


def _homes(card: ModelCard, classes: list[str]) -> Iterator[list[Photo]]:
    """The photographs that it may have learned from, by absolute paths, and labelled by `classes` or else -1."""
    label_of = {name: label for label, name in enumerate(classes)}

    def placed(root: Path, names: list[str], photos: Iterable[tuple[str, int]]) -> list[Photo]:
        return [Photo(str(root / path), label_of.get(names[label], -1)) for path, label in photos]

    if card.memory and card.photographs_root:  # A stock data set cannot be read without its config.
        yield placed(card.photographs_root, card.classes, zip(card.memory.paths, card.memory.labels, strict=True))
    if card.data_root:
        with suppress(PartError):  # `find_seen` says so if its photographs are gone.
            home = read_catalog(card.data_root, reading=reading_for(card, card.data_root))
            yield placed(home.root, home.classes, home.photos())


@dataclass
class Selection:
    """The photographs that `test` and `report` score."""

    split: Split  # the model's own hold-out, and what must not be scored
    name: str  # "test" or "val". "train" for photographs that lie in no split
    photos: list[Photo]
    left_out: int  # since the model has seen them
    seen: Seen


def select_scored(card: ModelCard, catalog: Catalog, wanted: str = "test") -> Selection:
    """The `wanted` split or else the other, less what the model has seen. `catalog` has the model's labels."""
    seen = seen_of(card, catalog)
    unscored = set(seen.paths)
    if catalog.is_official or (_is_its_data(card, catalog) and not catalog.no_groups):
        unscored.update(card.split.unscored)  # An earlier stage, or its hold-out, may have held their copies.
    split = replace(card.split, unscored=[], skipped=[path for path in card.split.skipped if path not in seen.groups])
    whole = split.apply(catalog)
    candidates = outside_training(whole) or whole.splits.get("train", [])
    split.unscored = sorted(photo.path for photo in candidates if photo.path in unscored)
    left = split.apply(catalog).splits
    name = next((name for name in (wanted, "test", "val") if name in left), "train")
    photos = [photo for photo in left.get(name, []) if photo.path not in unscored]
    return Selection(split, name, photos, len(split.unscored), seen)


def _holds_its_photographs(card: ModelCard, data_root: str | Path, reading: Reading) -> bool:
    """Whether that is its own data, copied or moved."""
    try:
        catalog = read_catalog(data_root, reading=reading.as_dict())
    except PartError:
        return False
    if card.seen is None:  # It did not record its photographs.
        return catalog.classes == card.classes
    photos = catalog.splits.get("train", [])
    return bool(seen_in(catalog, photos[:: 1 + len(photos) // 500], card.seen))


def _is_its_data(card: ModelCard, catalog: Catalog) -> bool:
    return card.data_root is not None and card.data_root.resolve() == (catalog.given or catalog.root).resolve()


def _rebased(reading: Mapping[str, Any], old_root: Path, new_root: Path) -> dict[str, Any]:
    """The files that lay in the data root have gone with it."""
    rebased = dict(reading)
    old_folder, new_folder = (root.parent if new_root.is_file() else root for root in (old_root, new_root))
    for key in "table", "names", "decisions", "boxes":
        if key in reading and Path(reading[key]).is_relative_to(old_folder):
            rebased[key] = os.path.abspath(new_folder / Path(reading[key]).relative_to(old_folder))
    return rebased
