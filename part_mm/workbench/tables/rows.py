"""The one reader of rows, from delimited text or a workbook. It alone finds a separator, and says what is empty."""

import csv
import io
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ...utils.errors import PartError
from ...utils.text import decode_text
from .cells import cell_text

MAX_BYTES = 256 * 2**20
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
SEPARATORS = (",", ";", "\t", "|")
WHOLE_LINES = "\x1f"  # a separator that no text holds
MISSING = frozenset(("NA", "NaN", "nan", "#N/A"))  # as R, pandas and spreadsheets write an empty cell
FENCE = "```"  # round a table that was pasted from a chat


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell)

    def cell(self, column: int | None) -> str:
        """Empty where the row is too short, or there is no such column."""
        return self.cells[column] if column is not None and column < len(self.cells) else ""


def require_table_size(path: Path) -> None:
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise PartError(f"{path} is over the limit of {MAX_BYTES // 2**20} MiB for a table.")


def raw_rows(path: Path, text: str, separator: str) -> list[Row]:
    """Every row, cell for cell."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    try:
        return [Row(reader.line_num, cells) for cells in reader]
    except csv.Error as error:
        raise PartError(f"{path}, line {reader.line_num}: {error}. Is a quotation mark left open?") from None


def tidied(rows: Iterable[Row], missing: Collection[str] = MISSING) -> list[Row]:
    """The rows that hold anything, with their cells trimmed. A cell that says one of `missing` is empty."""
    kept = []
    for line, cells in rows:
        trimmed = ["" if cell in missing else cell for cell in map(str.strip, cells)]
        if any(trimmed) and not trimmed[0].startswith((FENCE, "sep=")):  # Excel may name its separator.
            kept.append(Row(line, trimmed))
    return kept


def best_separator(
    path: Path, text: str, merit: Callable[[list[Row]], Any], separators: Sequence[str] = SEPARATORS
) -> str:
    """The first that gives raw rows of the most `merit`. A name may hold a comma, so only the content can tell."""
    return max(separators, key=lambda separator: merit(raw_rows(path, text, separator)))


def readings_of(path: Path, encoding: str | None = None) -> list[list[Row]]:
    """The raw rows of each sheet of a workbook, or of a small text by each separator and lastly as whole lines."""
    require_table_size(path)
    if path.suffix.lower() in WORKBOOKS:
        return list(workbook(path).values())
    text = decode_text(path, encoding)[0]
    return [raw_rows(path, text, separator) for separator in (*SEPARATORS, WHOLE_LINES)]


def workbook(path: Path) -> dict[str, list[Row]]:
    """The raw rows of each sheet, by its name."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(path)
        sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names}
    except (CalamineError, OSError) as error:
        raise PartError(f"{path} is not a workbook that can be read ({error}). Save it again, or as CSV.") from None
    return {
        name: [Row(number, [cell_text(cell) for cell in cells]) for number, cells in enumerate(sheet, 1)]
        for name, sheet in sheets.items()
    }
