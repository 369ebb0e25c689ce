"""Cells as spreadsheets write and read them."""

import csv
import io
import re
from pathlib import Path
from typing import NamedTuple

from ..errors import PartError

FENCE = "```"  # round a table that was pasted from a chat
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def is_a_total(self) -> bool:
        return key_of(next(filter(None, self.cells), "")) in ("total", "totals", "grandtotal", "sum")


def key_of(name: str) -> str:
    """A heading, less its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def whole_number(cell: str) -> int | None:
    """Also as a spreadsheet may save it: 3.0, 3,00 or 3.00E+00. A code such as 3E1 is none."""
    if not re.fullmatch(r"\d{1,9}([.,]0+|([.,]\d+)?[eE]\+0\d)?", cell):
        return None
    value = float(cell.replace(",", "."))
    return int(value) if value.is_integer() else None


def split_text(path: Path, text: str, separator: str) -> list[Row]:
    """The rows that are not empty."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    try:
        rows = [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise PartError(f"{path}, line {reader.line_num}: {error}. Is a quotation mark left open?") from None
    return [row for row in rows if any(row.cells) and not row.cells[0].startswith(FENCE)]


def spreadsheet_text(cell: str) -> str:
    """A leading apostrophe keeps a spreadsheet from taking the cell for a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def original_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
