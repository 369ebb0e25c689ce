"""What a model has seen of a data set: each photograph that it has learned from, and all of its group."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from ...photos.boxes import file_of
from ...photos.content import digest, digests
from ...utils.errors import some_of
from ..catalog import Catalog, Photo
from .evidence import group_photographs, must_not_be_scored
from .looks import look_at

WHY_UNSCORED = "the model has learned from the same photograph, a copy of it, or its group"
ALL_SEEN = (
    "The model has learned from every one of these photographs, or from its copy or its group, so a score would mean "
    "nothing. Photograph other specimens to test on. If every photograph shows another already, pass --no-groups."
)


@dataclass
class Seen:
    paths: set[str] = field(default_factory=set)  # of the catalog's photographs that must not be scored
    groups: dict[str, int] = field(default_factory=dict)  # by path, for the interval of a score
    learned: list[Photo] = field(default_factory=list)  # its training photographs that are at hand
    notes: list[str] = field(default_factory=list)


def seen_in(catalog: Catalog, photos: list[Photo], learned: Collection[str]) -> set[str]:
    """The paths of those whose digest is among `learned`."""
    known = set(learned) - {""}
    found = digests(catalog.root / photo.path for photo in photos)
    return {photo.path for photo, digest in zip(photos, found, strict=True) if digest in known}


def outside_training(catalog: Catalog) -> list[Photo]:
    return [photo for split, photos in catalog.splits.items() if split != "train" for photo in photos]


def on_unscored_classes(classes: Sequence[str], scored_labels: Iterable[int]) -> list[str]:
    """A note, if a score leaves out any class."""
    scored = set(scored_labels)
    names = [name for label, name in enumerate(classes) if label not in scored]
    if not names:
        return []
    return [
        f"The score says nothing of {len(names):,} of the {len(classes):,} classes, with no photograph scored: "
        f"{some_of(names, 10)}."
    ]


def find_seen(catalog: Catalog, learned: Collection[str], home: Iterable[list[Photo]]) -> Seen:
    """What a model has seen of a data set, which has the model's labels.

    Args:
        learned: The digests of the files that it learned from.
        home: Lists of the photographs that those may be, by absolute paths. A model holds no pixels, so only there can
            a changed copy be compared with its original.
    """
    known = set(learned) - {""}
    if catalog.is_official:  # Only a model that has learned from the test split itself is not scored on all of it.
        if "train" not in catalog.splits:
            return Seen()
        beyond_training = known - set(digests(catalog.root / photo.path for photo in catalog.splits["train"]))
        return Seen(seen_in(catalog, outside_training(catalog), beyond_training))

    own = catalog.photos()
    absent = known - set(digests(catalog.root / photo.path for photo in own))
    photos = list(own)
    for candidates in home if absent else ():
        for photo, content in zip(candidates, digests(photo.path for photo in candidates), strict=True):
            if content in absent:
                absent.remove(content)
                photos.append(photo)

    looks = look_at([catalog.root / photo.path for photo in photos], catalog.banner)
    photos = looks.readable(photos)
    # A model that learned from a whole photograph has seen every box in it.
    paths = [catalog.root / photo.path for photo in photos]
    is_learned = np.array([digest(path) in known or digest(file_of(path)) in known for path in paths], bool)
    groups = group_photographs(catalog, photos, looks).numbers

    own_paths = [photo.path for photo in looks.readable(own)]  # They come first among the photographs.
    seen = Seen(
        paths=set(compress(own_paths, must_not_be_scored(groups, is_learned))),
        groups=dict(zip(own_paths, groups.tolist(), strict=False)),
        learned=list(compress(photos, is_learned)),
    )
    if absent:
        seen.notes.append(
            f"{len(absent):,} of the model's training photographs are no longer where they were, so only exact "
            "copies of those can be left out of the score."
        )
    return seen
