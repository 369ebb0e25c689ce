"""Which photographs a model has learned from, and so must not be scored on."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from .catalog import Catalog, Photo
from .content import digests
from .copies import find_copies
from .splits import Split


def seen_in(catalog: Catalog, photos: list[Photo], seen: Collection[str]) -> set[str]:
    """The paths of those whose content is among `seen`."""
    known, found = set(seen) - {""}, digests(catalog.root / photo.path for photo in photos)
    return {photo.path for photo, digest in zip(photos, found, strict=True) if digest in known}


def seen_among(catalog: Catalog, seen: Collection[str]) -> set[str]:
    """The same for all but the train split."""
    return seen_in(catalog, [p for name, photos in catalog.splits.items() if name != "train" for p in photos], seen)


def unseen_split(catalog: Catalog, split: Split, seen: Collection[str] | None) -> Split:
    """How to score a model: on the hold-out of its own `split`, and on nothing that it has `seen`."""
    if catalog.is_benchmark:  # An official split is scored whole.
        return replace(split, unscored=list(split.unscored))
    split = replace(split, unscored=[])
    if seen is not None:
        split.unscored = sorted(seen_among(split.apply(catalog), seen))
    return split


def copies_of_training(
    catalog: Catalog, training: list[Photo], others: list[Photo], thumbnails: Sequence[np.ndarray]
) -> set[str]:
    """The paths of the `others` that are a training photograph, resized or saved again. `thumbnails` are of both."""
    if catalog.is_benchmark or not others:  # An official split is scored whole.
        return set()
    photos = [*training, *others]
    copies: set[str] = set()
    for group in find_copies(thumbnails, [catalog.root / photo.path for photo in photos]):
        if min(group) < len(training):
            copies.update(photos[i].path for i in group if i >= len(training))
    return copies
