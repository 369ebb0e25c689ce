"""A file of class names: a list, a table, JSON or YAML. A number is an id only where the data have that id."""

import re
from collections.abc import Set
from pathlib import Path
from typing import Any, TypeAlias

from ...photos.files import natural
from ...utils.errors import PartError, flag
from ...utils.text import decode_text
from ..tables.cells import cell_text, id_of, key_of, original_text
from ..tables.json_tables import load_json
from ..tables.rows import WORKBOOKS, Row, readings_of, require_table_size, tidied
from ..tables.sheets import JSON
from ..tables.spellings import each_class_once

Names: TypeAlias = list[str] | dict[str, str]  # in order, or by their ids as `id_of` spells them
_HEADINGS = ("name", "names", "classname", "classnames", "class", "classes", "label", "labels", "species")
_TOP = 5  # rows that may be a title and a header


def read_names(path: Path, encoding: str | None = None) -> list[str]:
    """Each name once, and whole."""
    if not (names := each_class_once(names_in(path, encoding))):
        raise PartError(f"{path} holds no class names. Write one on each line.")
    return names


def names_in(path: Path, encoding: str | None = None, ids: Set[str] = frozenset()) -> Names:
    """By id, if the file has any of the data's `ids`."""
    suffix = path.suffix.lower()
    if suffix in (".yaml", ".yml"):
        return _from_json(path, read_yaml(path), ids)
    if suffix in JSON:
        require_table_size(path)
        return _from_json(path, load_json(path, decode_text(path, encoding)[0]), ids)
    readings = [rows for raw in readings_of(path, encoding) if (rows := tidied(raw, missing=()))]
    if suffix in WORKBOOKS and len(readings) > 1:
        raise PartError(f"{path} has several sheets. Save the one with the names as a file of its own.")
    return _from_rows(path, readings or [[]], ids)


def read_yaml(path: Path) -> Any:
    import yaml

    try:
        return yaml.safe_load(decode_text(path)[0])
    except yaml.YAMLError as error:
        raise PartError(f"{path} may name the classes, and is not valid YAML: {error}") from None


def _from_json(path: Path, content: Any, ids: Set[str]) -> Names:
    if isinstance(content, dict):  # as Hugging Face, YOLO and Label Studio nest them
        content = next((content[key] for key in ("id2label", "names", "categories") if key in content), content)
    if isinstance(content, list) and all(isinstance(name, str) for name in content):
        return content
    if isinstance(content, list):
        content = {each.get("id"): each.get("name") for each in content if isinstance(each, dict)}
    if not isinstance(content, dict):
        return []
    # ImageNet's index has a code before each name.
    values = [value[::-1] if isinstance(value, list) else [value] for value in content.values()]
    rows = [Row(0, list(map(cell_text, [key, *value]))) for key, value in zip(content, values, strict=True)]
    if ids:
        return _by_id(path, rows, ids)
    return [row.cell(int(row.cells[0].isdecimal())) for row in rows]


def _from_rows(path: Path, readings: list[list[Row]], ids: Set[str]) -> Names:
    """`readings` has the rows by each separator. In the last, a line of text is one cell."""
    for rows in readings:
        if names := _by_id(path, rows, ids):
            return names
        if (headed := _name_heading(rows)) and rows[headed[0]].filled > 1:
            return [original_text(name) for row in rows[headed[0] + 1 :] if (name := row.cell(headed[1]))]

    # A spreadsheet pads a lone column with separators, and quotes a name that holds one.
    lone = next((rows for rows in readings if all(row.filled == 1 for row in rows)), readings[-1])
    lines = [original_text(line) for row in lone if (line := "\t".join(row.cells).strip(" \t,;"))]
    words = [Row(0, re.split(r":?\s+", line, maxsplit=1)) for line in lines]
    firsts = {id_of(row.cells[0]) for row in words}
    if ids & firsts and (ids <= firsts or all(map(str.isdecimal, firsts))):
        return {id_of(row.cells[0]): row.cell(1) for row in words if row.cell(1)} or lines
    return _plain_list(path, lines, ids)


def _plain_list(path: Path, lines: list[str], ids: Set[str]) -> list[str]:
    """Every line is a name, but a table's heading. A line that may be something else is refused."""
    if path.suffix.lower() != ".txt" and lines and key_of(lines[0]) in _HEADINGS:
        lines = [line for line in lines if line != lines[0]]
    elif len(lines) > len(ids) and (headings := [line for line in lines[:_TOP] if key_of(line) in _HEADINGS]):
        raise PartError(
            f"{path}: {headings[0]!r} may be a heading or a class. Delete it with the lines above it, or save the "
            "names as a CSV file under the heading name."
        )
    last_words = [line.split()[-1] for line in lines]
    end_in_ids = set(last_words) == ids and last_words != sorted(last_words, key=natural)
    for line in lines:
        if end_in_ids or re.search(r"^# |[\t\n]|^\d+[,;]|[,;]\d+$", line):
            raise PartError(
                f"{path}: {line!r} may hold more than a name. Write one name on each line, or head two columns id "
                "and name."
            )
    return lines


def _name_heading(rows: list[Row]) -> tuple[int, int] | None:
    """Its row and its column."""
    for top, row in enumerate(rows[:_TOP]):
        keys = list(map(key_of, row.cells))
        if columns := [keys.index(heading) for heading in _HEADINGS if heading in keys]:
            return top, columns[0]
    return None


def _by_id(path: Path, rows: list[Row], ids: Set[str]) -> dict[str, str]:
    """From the column with most of the `ids`, and the one that is headed so or else the first with words."""
    rows = [row for row in rows if row.filled > 1]
    columns = [[row.cell(column) for row in rows] for column in range(max((len(r.cells) for r in rows), default=0))]
    found = {c: len(ids & set(map(id_of, cells))) for c, cells in enumerate(columns) if cells[0]}
    best = [column for column, count in found.items() if 0 < count == max(found.values())]
    if not best:
        return {}
    others = [column for column in found if column != best[0]]
    headed = _name_heading(rows[:1] if id_of(rows[0].cell(best[0])) not in ids else [])
    with_words = [column for column in others if not id_of(columns[column][-1]).isdecimal()]
    named = headed[1] if headed and headed[1] in others else [*with_words, *others][0]
    pairs = set(zip(map(id_of, columns[best[0]]), map(original_text, columns[named]), strict=True))
    is_ragged = len({len(row.cells) for row in rows}) > 1  # as when a name holds the separator
    if len(dict(pairs)) < len(pairs) or is_ragged or any(columns[c][1:] != columns[best[0]][1:] for c in best):
        raise PartError(
            f"{path} numbers its names, but not each once. Give every row one number and one name, or keep the labels "
            f"as they are with {flag('names', 'none')}."
        )
    return {number: name for number, name in pairs if name}
