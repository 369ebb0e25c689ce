"""A data set as rows of a path, a split and a class's name, which are easier to change than numbered labels."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from ...datasets.catalog import Catalog, Photo
from ...photos.files import natural

Example = tuple[str, str, str]


def examples_of(catalog: Catalog) -> list[Example]:
    return [(path, split, catalog.classes[label]) for split, photos in catalog.splits.items() for path, label in photos]


def with_examples(catalog: Catalog, examples: Collection[Example], classes: Sequence[str] = ()) -> Catalog:
    """In place of its own. The `classes` keep their order, and any others follow them by name."""
    classes = [*classes, *sorted({name for _, _, name in examples}.difference(classes), key=natural)]
    labels = {name: label for label, name in enumerate(classes)}
    splits: dict[str, list[Photo]] = {}
    for path, split, name in examples:
        splits.setdefault(split, []).append(Photo(path, labels[name]))
    return replace(catalog, classes=classes, splits=splits)
