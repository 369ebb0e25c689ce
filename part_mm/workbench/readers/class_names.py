"""A file of class names, and the names of classes that the data give by a number or another id."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from ...datasets.catalog import Catalog, Photo
from ...datasets.names import each_class_once, plain_spelling
from ...datasets.reading import NONE, Reading
from ...datasets.survey import Survey, stem_of
from ...photos.files import natural
from ...utils.errors import PartError, flag, some_of
from ...utils.text import decode_text
from ..tables.cells import key_of, original_text, whole_number
from ..tables.json_tables import load_json
from ..tables.rows import SEPARATORS, WHOLE_LINES, WORKBOOKS, Row, require_table_size, split_text, tidied, workbook
from ..tables.sheets import JSON, TEXT
from .label_files import LabelFile

Names: TypeAlias = list[str] | dict[str, str]  # in order, or by their ids as `_id` spells them
_HEADINGS = ("name", "names", "classname", "classnames", "class", "classes", "label", "labels", "species")
_NAMED_LIKE_ONE = re.compile(r"(?i)class|label|name|categor|map|species")
_ROWS_ABOVE = 4  # of a title and a header


def read_names(path: Path, encoding: str | None = None) -> list[str]:
    """The class names in a list, a numbered table or JSON. Each comes once."""
    listed = _read(path, encoding, ())
    names = listed.values() if isinstance(listed, dict) else listed
    if not names:
        raise PartError(f"{path} holds no class names. Write one on each line.")
    return each_class_once(names)


def name_the_numbers(survey: Survey, files: list[LabelFile], spare: list[str], reading: Reading) -> list[str]:
    """Replace labels that are numbers by their names, in place. Returns a note on where the names came from."""
    numbered = [file for file in files if _has_numbered_labels(file)]
    entries = [entry for file in numbered for entry in file.entries if entry.label]
    if not entries:
        return []
    named = _names_for({str(entry.label) for entry in entries}, numbered, survey, spare, reading)
    if named is None:
        for entry in entries:
            digits = re.fullmatch(r"([0-9]+)([.,]0+)?", str(entry.label))
            entry.label = digits[1] if digits else _id(str(entry.label))  # 7.0 is 7, and 007 keeps its zeros.
        return []
    names, source = named
    for entry in entries:
        entry.label = names[str(entry.label)]
    return [_named_by(source)]


def with_asked_names(catalog: Catalog, survey: Survey, reading: Reading) -> Catalog:
    """--names, for classes that are still ids: the names of folders, or codes in a table."""
    if reading.names is None or reading.names == NONE or _named_by(reading.names) in catalog.notes:
        return catalog
    path = _place_of(reading.names, survey)
    names = _name_of_each(catalog.classes, _read(path, reading.encoding, set(catalog.classes)), path)
    classes = sorted(set(names.values()), key=natural)
    labels = {name: label for label, name in enumerate(classes)}
    splits = {
        split: [Photo(photo.path, labels[names[catalog.classes[photo.label]]]) for photo in photos]
        for split, photos in catalog.splits.items()
    }
    return replace(catalog, classes=classes, splits=splits, notes=[*catalog.notes, _named_by(reading.names)])


def _named_by(source: str) -> str:
    return f"The classes are named by {source}."


def _has_numbered_labels(file: LabelFile) -> bool:
    labels = [entry.label for entry in file.entries if entry.label]
    return bool(labels) and all(whole_number(label) is not None for label in labels)


def _id(label: str) -> str:
    number = whole_number(label)
    return label if number is None else str(number)


def _place_of(name: str, survey: Survey) -> Path:
    return survey.root / name if (survey.root / name).is_file() else Path(name)


def _names_for(
    labels: set[str], files: list[LabelFile], survey: Survey, spare: list[str], reading: Reading
) -> tuple[dict[str, str], str] | None:
    """Each label's name, and their source: one of the `spare` files, which are no tables, or where the images lie."""
    if reading.names == NONE:
        return None
    names_by_file = {}
    for name in [reading.names] if reading.names else filter(_may_list_names, spare):
        path = _place_of(name, survey)
        listed = _read(path, reading.encoding, labels)
        if listed or reading.names:
            names_by_file[name] = _name_of_each(labels, listed, path)
        else:
            survey.notes.append(f"{name} is not used, since it holds no names for the numbered classes.")
    if names_by_file:
        source, names = next(iter(names_by_file.items()))
        if any(other != names for other in names_by_file.values()):
            choices = " or ".join(flag("names", name) for name in names_by_file)
            raise PartError(f"Several files in {survey.root} name the classes. Choose with {choices}.")
        return names, source
    by_place = {label: name for file in files for label, name in (file.columns.by_place or {}).items()}
    return (by_place, "the folders' or files' names") if by_place.keys() >= labels else None


def _may_list_names(name: str) -> bool:
    return bool(_NAMED_LIKE_ONE.search(stem_of(name))) and name.lower().endswith(TEXT + JSON)


def _name_of_each(labels: Collection[str], listed: Names, path: Path) -> dict[str, str]:
    ids = {label: _id(label) for label in labels}
    if isinstance(listed, list):
        numbers = [int(each) for each in ids.values() if each.isdecimal()] or [0]
        if min(numbers) > 0 and max(numbers) < len(listed):
            raise PartError(
                f"{path} lists {len(listed)} names, and the labels run from {min(numbers)} to {max(numbers)}, so they "
                "could count from 0 or 1. Put each name's number before it."
            )
        listed = {str(number): name for number, name in enumerate(listed, 1 if min(numbers) > 0 else 0)}
    remedy = f"or keep the labels as they are with {flag('names', NONE)}"
    if unnamed := sorted(set(ids.values()) - listed.keys(), key=natural):
        raise PartError(f"{path} has no name for the labels {some_of(unnamed)}. Add them, {remedy}.")
    names = {label: plain_spelling(listed[each]) for label, each in ids.items()}
    if len(set(names.values())) < len(set(ids.values())):
        raise PartError(f"{path} gives two classes one name. Rename one, {remedy}.")
    return names


def _read(path: Path, encoding: str | None, codes: Collection[str]) -> Names:
    """`codes` are the ids to look for, beside numbers."""
    require_table_size(path)
    if path.suffix.lower() in WORKBOOKS:
        readings = [rows for rows in map(tidied, workbook(path).values()) if rows]
        if len(readings) > 1:
            raise PartError(f"{path} has several sheets. Save the one with the names as a file of its own.")
        return _from_rows(path, readings or [[]], codes)
    text = decode_text(path, encoding)[0]
    if path.suffix.lower() in JSON:
        return _from_json(load_json(path, text), codes)
    return _from_rows(path, [split_text(path, text, separator) for separator in (*SEPARATORS, WHOLE_LINES)], codes)


def _from_rows(path: Path, readings: list[list[Row]], codes: Collection[str]) -> Names:
    """`readings` has the rows by each separator. In the last, a line of text is one cell."""
    readings = [[row for row in rows if not row.is_a_remark] for rows in readings]
    for rows in readings:
        if names := _by_id([[cell for cell in row.cells if cell] for row in rows], codes, _ROWS_ABOVE):
            return names
    # A spreadsheet pads a lone column with separators, and quotes a name that holds one.
    lone = next((rows for rows in readings if all(row.filled == 1 for row in rows)), readings[-1])
    lines = ["\t".join(row.cells).strip(" \t,;") for row in lone]
    lines = [original_text(line) for line in lines if line]
    if names := _by_id([re.split(r":?\s+", line, maxsplit=1) for line in lines], codes, 0):
        return names
    if 2 * sum(bool(re.search(r"^\d{1,3}[,;\t]|[,;\t]\d{1,3}$", line)) for line in lines) > len(lines):
        raise PartError(f"{path} numbers its names, but not each once. Give every row one number and one name.")

    for rows in readings:
        for top, row in enumerate(rows[: _ROWS_ABOVE + 1]):
            keys = list(map(key_of, row.cells))
            columns = [keys.index(heading) for heading in _HEADINGS if heading in keys]
            if columns and row.filled > 1:
                return [original_text(name) for below in rows[top + 1 :] if (name := below.cell(columns[0]))]
    if any("\t" in line or "\n" in line for line in lines):
        raise PartError(f"{path} has several values in a row. Write one name on each line, or head their column name.")
    head = next((i for i, line in enumerate(lines[: _ROWS_ABOVE + 1]) if key_of(line) in _HEADINGS), None)
    return lines if head is None else [line for line in lines[head + 1 :] if line != lines[head]]


def _from_json(content: Any, codes: Collection[str]) -> Names:
    if isinstance(content, dict):
        content = content.get("id2label", content)
    if isinstance(content, list):
        return content if all(isinstance(name, str) for name in content) else []
    if not isinstance(content, dict):
        return {}
    names = {}
    for key, value in content.items():
        *other_ids, name = value if isinstance(value, list) and value else [value]  # ImageNet's index has a code too.
        names[next((code for code in map(str, other_ids) if code in codes), key)] = str(name)
    return _by_id([list(pair) for pair in names.items()], codes, 0)


def _by_id(rows: list[list[str]], codes: Collection[str], rows_above: int) -> dict[str, str]:
    """From rows of an id and a name, in either order, under at most `rows_above` others."""
    for id_column, name_column in (0, 1), (1, 0):
        pairs = [(_id(row[id_column]), row[name_column]) if len(row) > 1 else ("", "") for row in rows]
        if any(code in codes and not code.isdecimal() for code, _ in pairs):
            return {code: original_text(name) for code, name in pairs}
        start = next((i for i, (number, _) in enumerate(pairs) if number.isdecimal()), rows_above + 1)
        names = {number: original_text(name) for number, name in pairs if number.isdecimal()}
        if start <= rows_above and names and len(names) == len(rows) - start:
            are_years = min(map(int, names)) > len(names) and not rows_above  # Those are part of a model's name.
            if not are_years or names.keys() & set(map(_id, codes)):
                return names
    return {}
