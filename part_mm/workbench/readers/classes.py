"""The classes of a reading: those that the folders would give, renaming them, and names that may be a mistake."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...datasets.catalog import Catalog, Problem
from ...datasets.names import class_key
from ...datasets.readers.folders import read_folders
from ...datasets.reading import Reading
from ...datasets.survey import Survey
from ...photos.files import natural
from ...utils.errors import PartError, counted, flag, some_of
from ..tables.examples import examples_of, with_examples
from ..tables.spellings import KnownNames

_SAY_UNLABELLED = ("unlabelled", "unlabeled", "no label", "unsorted", "not sure")
_BETWEEN_WORDS = re.compile(r"(?<=[^\W\d])\W+(?=[^\W\d])")


def class_of_each_image(survey: Survey, split: str | None = None) -> dict[str, str]:
    """By path, if the folders alone would give a reading."""
    try:
        catalog = read_folders(survey, Reading(class_level=1))
    except PartError:
        return {}
    top = "" if catalog.root == survey.root else catalog.root.relative_to(survey.root).as_posix() + "/"
    photos = catalog.splits.get(split, []) if split else catalog.photos()
    return {top + path: catalog.classes[label] for path, label in photos} if len(catalog.classes) > 1 else {}


def renamed(catalog: Catalog, new_names: Mapping[str, str]) -> Catalog:
    """The photographs of a class that gets no new name are left out, and counted."""
    examples = examples_of(catalog)
    kept = [(path, split, new_names[name]) for path, split, name in examples if name in new_names]
    left_out = [Problem(path, "without a label; left out") for path, _, name in examples if name not in new_names]
    classes = sorted(set(new_names.values()), key=natural)
    return with_examples(replace(catalog, problems=[*catalog.problems, *left_out]), kept, classes)


def without_unlabelled(catalog: Catalog, reading: Reading) -> Catalog:
    """Labelling tools, and `predict --copy-into`, have such names for photographs that have no class yet."""
    doubtful = [name for name in catalog.classes if class_key(name.replace("-", " ")) in _SAY_UNLABELLED]
    if doubtful and reading.skip_unlabelled:
        return renamed(catalog, {name: name for name in catalog.classes if name not in doubtful})
    if doubtful and not reading.layout:
        raise PartError(
            f"In {catalog.root}, {doubtful[0]!r} may be a class, or stand for photographs without one. "
            f"{flag('layout', catalog.layout)} takes it as a class, and `--skip-unlabelled` leaves them out."
        )
    return catalog


def without_dropped(catalog: Catalog, names: Sequence[str] | None) -> Catalog:
    """For --drop. The other classes keep their order."""
    if not names:
        return catalog
    known = KnownNames(catalog.classes)
    dropped = [match for name in names for match in known.matches(name)]
    kept = [(path, split, name) for path, split, name in examples_of(catalog) if name not in dropped]
    if not kept:
        raise PartError(f"--drop leaves no photograph in {catalog.root}.")
    left_out = counted(len(catalog.photos()) - len(kept), "photograph")
    notes = [*catalog.notes, f"--drop leaves out {', '.join(names)}: {left_out}."]
    classes = [name for name in catalog.classes if name not in dropped]
    return with_examples(replace(catalog, notes=notes, dropped=dropped), kept, classes)


def spelt_twice(catalog: Catalog) -> list[Problem]:
    """Classes whose names differ only in letter case, or in the spaces and marks between their words."""
    by_letters = defaultdict(list)
    for name in catalog.classes:
        by_letters[_BETWEEN_WORDS.sub("", class_key(name))].append(name)
    return [
        Problem(first, f"one class spelt twice, also as {some_of(others)}. Merge or rename them")
        for first, *others in by_letters.values()
        if others
    ]
