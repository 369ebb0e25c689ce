"""The rows of a small table that is about classes, and not about photographs: a checklist or a taxonomy."""

from collections.abc import Collection
from pathlib import Path

from ...errors import PartError
from ..names import KnownNames
from ..spreadsheet import Row, original_text, split_text
from ..text import decode_text
from .sheets import MAX_BYTES, WORKBOOKS, workbook

REMARKS = ("", "note", "notes", "comment", "comments", "remarks", "index", "id")  # headings of columns to pass over
_NO_SEPARATOR = "\x1f"


def read_name_table(path: Path, known: KnownNames, encoding: str | None = None) -> list[Row]:
    """The rows that are not empty, all of one width, and less the columns that are empty."""
    if not path.is_file():
        raise PartError(f"There is no file {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise PartError(f"{path} is over the limit of {MAX_BYTES // 2**20} MiB for a table.")
    if path.suffix.lower() in WORKBOOKS:
        readings = list(workbook(path).values())
    else:
        text = decode_text(path, encoding)[0]
        readings = [split_text(path, text, separator) for separator in (_NO_SEPARATOR, ",", ";", "\t", "|")]
    tidied = [_tidied(rows) for rows in readings]
    counts = [_count_classes(rows, known) for rows in tidied]
    if path.suffix.lower() in WORKBOOKS and sum(map(bool, counts)) > 1:
        raise PartError(f"Several sheets of {path} name classes. Put them on one sheet, or save that one as CSV.")
    return tidied[counts.index(max(counts))]  # A name may hold a comma, so the classes show what the separator is.


def _count_classes(rows: list[Row], known: KnownNames) -> int:
    return sum(1 for cell in {cell for row in rows for cell in row.cells if cell} if known.matches(cell))


def _tidied(rows: list[Row]) -> list[Row]:
    rows = [row for row in rows if not row.cells[0].startswith(("# ", "sep=")) and not row.is_a_total]
    columns = sorted({column for row in rows for column, cell in enumerate(row.cells) if cell})
    return [Row(line, [original_text(cells[c]) if c < len(cells) else "" for c in columns]) for line, cells in rows]


def filled(row: Row) -> int:
    return sum(1 for cell in row.cells if cell)


def class_column(rows: list[Row], known: KnownNames, besides: Collection[int] = ()) -> int:
    """The column that names most of the classes. Of equals, the one with their own spelling, and then the first."""

    def merit(column: int) -> tuple[int, int]:
        cells = {row.cells[column] for row in rows} - {""}
        return len({name for cell in cells for name in known.matches(cell)}), len(cells & set(known.classes))

    return max((column for column in range(len(rows[0].cells)) if column not in besides), key=merit, default=0)
