"""Tables of images as people save them: any usual separator, titles, empty rows, a header or none."""

import csv
import io
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..errors import PartError
from .catalog import IMAGE_SUFFIXES, read_text

MAX_BYTES = 256 * 2**20
PATH_COLUMNS = (
    *("path", "file_path", "image_path", "img_path", "file_name", "image_name", "image_file"),
    *("file", "image", "img", "photo", "photograph", "picture"),
)


class Row(NamedTuple):
    line: int
    cells: list[str]


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def names_image(cell: str) -> bool:
    return cell.lower().endswith(IMAGE_SUFFIXES)


@dataclass
class Sheet:
    path: Path
    header: list[str]  # empty when there is none
    rows: list[Row]

    def column(self, *names: str, default: int | None = None) -> int | None:
        """The column with the first of `names` that the header has."""
        keys = [_key(cell) for cell in self.header]
        for name in map(_key, names):
            if keys.count(name) > 1:
                raise PartError(f"{self.path} has two columns named {name!r}. Rename one.")
            if name in keys:
                return keys.index(name)
        return default

    def cell(self, row: Row, column: int | None) -> str:
        if column is None or column >= len(row.cells) or not row.cells[column]:
            name = repr(self.header[column]) if column is not None and column < len(self.header) else "a value"
            raise PartError(f"{self.path}, line {row.line}: {name} is empty in {row.cells}. Fill or delete the row.")
        return row.cells[column]


def read_sheet(path: Path) -> Sheet:
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise PartError(f"{path} is over the limit of {MAX_BYTES // 2**20} MiB for a table.")
    text = read_text(path)
    # The separator is the one that gives the most rows a cell of their own for the image's name.
    separator = max(",;\t|", key=lambda s: sum(map(_is_data, _parse(path, text[:20_000], s))))
    rows = _parse(path, text, separator)
    start = next((i for i, row in enumerate(rows) if _is_data(row)), None)
    if start is None:
        raise PartError(
            f"{path} has no row with an image's file name (with its extension, such as .jpg) and a label, "
            "separated by a comma, semicolon or tab."
        )
    # The header names a path column. Failing that, it is the last full row above the data.
    above = [i for i in range(start) if sum(map(bool, rows[i].cells)) > 1]
    known = [i for i in above if set(map(_key, rows[i].cells)) & set(map(_key, PATH_COLUMNS))]
    if not above:
        lone = [i for i in range(start) if any(map(names_image, rows[i].cells))]  # data that lacks its label
        return Sheet(path, [], rows[min([start, *lone]) :])
    top = (known or above)[-1]
    return Sheet(path, rows[top].cells, [row for row in rows[top + 1 :] if row.cells != rows[top].cells])


def _is_data(row: Row) -> bool:
    return sum(map(bool, row.cells)) > 1 and any(map(names_image, row.cells))


def _parse(path: Path, text: str, separator: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        rows = [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise PartError(f"{path}, line {reader.line_num}: {error}. Is a quotation mark left open?") from None
    return [row for row in rows if any(row.cells)]
