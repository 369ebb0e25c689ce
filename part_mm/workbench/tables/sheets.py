"""Any file of rows as a `Sheet`: delimited text as people save it, workbooks, plain JSON and MATLAB lists."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...photos.files import IMAGE_SUFFIXES
from ...utils.errors import PartError
from ...utils.text import decode_text
from .cells import key_of
from .json_tables import json_tables
from .rows import WORKBOOKS, Row, best_separator, raw_rows, require_table_size, tidied, workbook

TEXT = (".csv", ".tsv", ".txt", ".tab", ".lst")
JSON = (".json", ".jsonl", ".ndjson")
PATH_COLUMNS = (
    *("path", "file_path", "file_paths", "image_path", "img_path", "file_name", "image_name", "image_file"),
    *("file", "image", "img", "photo", "photograph", "picture", "image_id", "fname", "url", "id"),
)
_FOLDER_COLUMNS = ("relative_path", "folder", "subfolder", "directory", "dir")
_ENDING = "|".join(re.escape(suffix) for suffix in IMAGE_SUFFIXES)
_MOST_WORDS = 20  # of a path in a list
_SLASHES = "/\\"
NamesImage = Callable[[str], bool]


def names_image(cell: str) -> bool:
    return cell.lower().endswith(IMAGE_SUFFIXES)


@dataclass
class Sheet:
    path: Path
    header: list[str]  # empty when there is none
    rows: list[Row]
    title: str = ""  # of a workbook's sheet, or of a list within JSON
    is_list: bool = False  # a path a line, perhaps with values after spaces
    unit: str = "line"  # what the rows' numbers count
    rows_above: int = 0  # such as a title and the header

    @property
    def is_from_predict(self) -> bool:
        keys = list(map(key_of, self.header))
        return keys[:3] == ["path", "label", "score"] and "error" in keys

    @property
    def width(self) -> int:
        return max(len(row.cells) for row in self.rows)

    @property
    def sample(self) -> list[Row]:
        """Up to 300 rows, from all over it."""
        return self.rows[:: 1 + len(self.rows) // 300]

    def place(self, row: Row) -> str:
        return f"{self.path}, {self.unit} {row.line}"

    def column(self, *names: str) -> int | None:
        """The column with the first of `names` that the header has."""
        keys = [key_of(cell) for cell in self.header]
        for name in map(key_of, names):
            if keys.count(name) > 1:
                raise PartError(f"{self.path} has two columns named {name!r}. Rename one.")
            if name in keys:
                return keys.index(name)
        return None

    def heading(self, column: int) -> str:
        return self.header[column] if column < len(self.header) and self.header[column] else str(column + 1)

    def values(self, column: int) -> list[str]:
        return [row.cell(column) for row in self.rows]

    def folder_column(self, path_column: int) -> int | None:
        column = self.column(*_FOLDER_COLUMNS)
        return None if column == path_column else column

    def paths(self, column: int) -> list[str]:
        """A bare file name gets the folder that another column gives, as in Timelapse's RelativePath and File."""
        paths, folders = [], self.folder_column(column)
        for row in self.rows:
            name, folder = row.cell(column), row.cell(folders)
            if name and folder and not re.search(r"[/\\]", name):
                name = folder if names_image(folder) else f"{folder.rstrip(_SLASHES)}/{name}"
            paths.append(name)
        return paths


def no_images_in(path: Path) -> PartError:
    form = "in flat records" if path.suffix.lower() in JSON else "separated by a comma, semicolon or tab"
    remedy = "Save it as such a table, beside its images."
    return PartError(f"{path} has no row with an image's file name and a label, {form}. {remedy}")


def read_sheets(path: Path, is_image: NamesImage = names_image, encoding: str | None = None) -> list[Sheet]:
    """Each table in a file other than JSON that has a cell which `is_image`."""
    require_table_size(path)
    suffix = path.suffix.lower()
    if suffix in WORKBOOKS:
        sheets = [_headed(path, tidied(rows), is_image, title) for title, rows in workbook(path).items()]
    elif suffix == ".mat":
        sheets = [_headed(path, _matlab(path), is_image)]
    else:
        sheets = [_from_text(path, decode_text(path, encoding)[0], is_image)]
    return _with_images(sheets, is_image)


def json_sheets(path: Path, content: Any, is_image: NamesImage) -> list[Sheet]:
    if isinstance(content, dict) and "format_version" in content:  # one of our own files
        return []
    return _with_images([Sheet(path, *table, unit="record") for table in json_tables(content)], is_image)


def _with_images(sheets: list[Sheet], is_image: NamesImage) -> list[Sheet]:
    return [sheet for sheet in sheets if any(_has_image(row, is_image) for row in sheet.rows[:200])]


def _has_image(row: Row, is_image: NamesImage) -> bool:
    return any(is_image(cell) for cell in row.cells)


def _from_text(path: Path, text: str, is_image: NamesImage) -> Sheet:
    def merit(rows: list[Row]) -> tuple[int, int]:
        """How many rows get a cell of their own for the image's name beside another cell, and how many at all."""
        image_rows = [row for row in tidied(rows) if _has_image(row, is_image)]
        return sum(row.filled > 1 for row in image_rows), len(image_rows)

    start = text[:40_000]
    separator = best_separator(path, start, merit)
    as_a_table = merit(raw_rows(path, start, separator))
    has_spaces = merit(_lines_of_words(start, is_image)) > as_a_table
    rows = _lines_of_words(text, is_image) if has_spaces else tidied(raw_rows(path, text, separator))
    sheet = _headed(path, rows, is_image)
    sheet.is_list = has_spaces or as_a_table[0] == 0
    return sheet


def _lines_of_words(text: str, is_image: NamesImage) -> list[Row]:
    return tidied(Row(number, _words(line.strip(), is_image)) for number, line in enumerate(text.splitlines(), 1))


def _words(line: str, is_image: NamesImage) -> list[str]:
    """A path, which may hold spaces, and then numbers or one name."""
    if re.search(rf"(?i)({_ENDING})\"?\s*[,;|]", line) or is_image(line):
        return [line]  # It has a real separator, or is one path.
    words = line.split()
    end = next((end for end in range(1, min(len(words), _MOST_WORDS)) if is_image(" ".join(words[:end]))), 1)
    path = line.rsplit(maxsplit=len(words) - end)[0] if words else ""
    rest = words[end:]
    return [path, *rest] if re.fullmatch(r"[-\d.]*", "".join(rest)) else [path, " ".join(rest)]


def _headed(path: Path, rows: list[Row], is_image: NamesImage, title: str = "") -> Sheet:
    """The header names a path column. Failing that, it is the last full row above the data."""
    start = next((i for i, row in enumerate(rows) if _has_image(row, is_image)), len(rows))
    path_keys = set(map(key_of, PATH_COLUMNS))
    naming_a_path = [i for i in range(start) if path_keys & set(map(key_of, rows[i].cells))]
    full = [i for i in range(start) if rows[i].filled > 1 and not rows[i].cells[0].startswith("#")]
    candidates = [i for i in naming_a_path if i in full] or full or naming_a_path
    if not candidates:
        return Sheet(path, [], rows[start:], title, rows_above=start)
    top = candidates[-1]
    header = rows[top].cells
    return Sheet(path, header, [row for row in rows[top + 1 :] if row.cells != header], title, rows_above=top + 1)


def _matlab(path: Path) -> list[Row]:
    from scipy.io import loadmat

    try:
        files = loadmat(path, variable_names=["file_list"], squeeze_me=True).get("file_list")
    except Exception as error:
        raise PartError(f"{path} is not a MATLAB file that can be read ({error}).") from None
    if files is None:
        return []
    return [Row(number, [str(file)]) for number, file in enumerate(files.reshape(-1), 1)]
