"""Gives names to classes that the data know by a number or another id."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from ...datasets.catalog import Catalog
from ...datasets.reading import NONE, Reading
from ...datasets.survey import Survey
from ...photos.files import natural
from ...utils.errors import PartError, counted, flag, some_of
from ..tables.cells import id_of, whole_number
from ..tables.sheets import JSON, TEXT
from ..tables.spellings import plain_spelling
from .classes import renamed
from .label_files import LabelFile
from .name_files import Names, names_in
from .paths import stem_of

_NAMED_LIKE_ONE = re.compile(r"(?i)class|label|name|categor|map|species")


def name_the_numbers(survey: Survey, files: list[LabelFile], spare: list[str], reading: Reading) -> list[str]:
    """Replaces labels that are numbers by their names, in place. Returns a note on where the names came from."""
    numbered = [file for file in files if all(whole_number(e.label) is not None for e in file.entries if e.label)]
    entries = [entry for file in numbered for entry in file.entries if entry.label]
    labels = {str(entry.label) for entry in entries}
    by_source = _names_by_file(labels, survey, spare, reading) if labels and reading.names != NONE else {}
    by_place = {label: name for file in numbered for label, name in (file.columns.by_place or {}).items()}
    if not by_source and labels and labels <= by_place.keys() and reading.names != NONE:
        by_source = {"the folders' or files' names": by_place}
    for entry in entries:
        label = str(entry.label)
        # Without names, 7.0 is 7, and 007 keeps its zeros.
        entry.label = next((names[label] for names in by_source.values()), label if label.isdecimal() else id_of(label))
    return [_named_by(source) for source in by_source][:1]


def with_asked_names(catalog: Catalog, survey: Survey, reading: Reading) -> Catalog:
    """--names, for classes that are still ids: the names of folders, YOLO's numbers, or codes in a table."""
    if reading.names is None or reading.names == NONE or _named_by(reading.names) in catalog.notes:
        return catalog
    path = _place_of(reading.names, survey)
    listed = names_in(path, reading.encoding, set(map(id_of, catalog.classes)))
    if catalog.layout == "yolo" and isinstance(listed, list):
        listed = {str(number): name for number, name in enumerate(listed)}
    named = renamed(catalog, _name_of_each(catalog.classes, listed, path))
    return replace(named, notes=[*catalog.notes, _named_by(reading.names)])


def _named_by(source: str) -> str:
    return f"The classes are named by {source}."


def _place_of(name: str, survey: Survey) -> Path:
    return survey.root / name if (survey.root / name).is_file() else Path(name)


def _names_by_file(labels: set[str], survey: Survey, spare: list[str], reading: Reading) -> dict[str, dict[str, str]]:
    """From the file that was asked for, or from those of the `spare` ones that are named like a list of classes."""
    likely = [name for name in spare if _NAMED_LIKE_ONE.search(stem_of(name)) and name.lower().endswith(TEXT + JSON)]
    by_file = {}
    for name in [reading.names] if reading.names else likely:
        path = _place_of(name, survey)
        listed = names_in(path, reading.encoding, set(map(id_of, labels)))
        if listed or reading.names:
            by_file[name] = _name_of_each(labels, listed, path)
    if len({frozenset(names.items()) for names in by_file.values()}) > 1:
        choices = " or ".join(flag("names", name) for name in by_file)
        raise PartError(f"Several files in {survey.root} name the classes. Choose with {choices}.")
    return by_file


def _name_of_each(labels: Collection[str], listed: Names, path: Path) -> dict[str, str]:
    ids = set(map(id_of, labels))
    if isinstance(listed, list):
        numbers = [int(each) for each in ids if each.isdecimal()] or [0]
        if min(numbers) > 0 and max(numbers) < len(listed):
            raise PartError(
                f"{path} lists {counted(len(listed), 'name')}, and the labels run from {min(numbers)} to "
                f"{max(numbers)}, so they could count from 0 or 1. Put each name's number before it."
            )
        listed = {str(number): name for number, name in enumerate(listed, 1 if min(numbers) > 0 else 0)}
    remedy = f"or keep the labels as they are with {flag('names', NONE)}"
    if unnamed := sorted(ids - listed.keys(), key=natural):
        raise PartError(f"{path} has no name for the labels {some_of(unnamed)}. Add them, {remedy}.")
    name, count = Counter(listed[each] for each in sorted(ids)).most_common(1)[0]
    if count > 1:
        sharing = sorted((each for each in ids if listed[each] == name), key=natural)
        raise PartError(f"{path} gives the labels {some_of(sharing)} one name, {name!r}. Rename one, {remedy}.")
    return {label: plain_spelling(listed[id_of(label)]) for label in labels}
