"""The rows of a small table that is about classes, and not about photographs: a checklist or a taxonomy."""

from collections.abc import Collection
from pathlib import Path

from ...utils.errors import PartError
from ..tables.cells import original_text
from ..tables.rows import MISSING, SEPARATORS, WORKBOOKS, Row, readings_of, tidied
from ..tables.spellings import KnownNames, plain_spelling

REMARKS = ("", "note", "notes", "comment", "comments", "remarks", "index", "id")  # headings of columns to pass over


def read_name_table(path: Path, known: KnownNames, encoding: str | None = None) -> list[Row]:
    """The rows that are not empty, all of one width, and less the columns that are empty."""
    if not path.is_file():
        raise PartError(f"There is no file {path}.")
    readings = [_squared(rows, known) for rows in readings_of(path, encoding)]
    counts = [_count_classes(rows, known) for rows in readings]
    if path.suffix.lower() in WORKBOOKS:
        if sum(map(bool, counts)) > 1:
            raise PartError(f"Several sheets of {path} name classes. Put them on one sheet, or save that one as CSV.")
    elif counts[-1] == max(counts):  # Whole lines keep a name's commas.
        return readings[-1]
    return readings[counts.index(max(counts))]


def _count_classes(rows: list[Row], known: KnownNames) -> int:
    """A cell with a separator at its edge is a row that was not split."""
    cells = {cell for row in rows for cell in row.cells if cell}
    return sum(1 for cell in cells if cell == cell.strip("".join(SEPARATORS)) and known.matches(cell))


def _squared(rows: list[Row], known: KnownNames) -> list[Row]:
    rows = tidied(rows, MISSING.difference(known.classes))
    columns = sorted({column for row in rows for column, cell in enumerate(row.cells) if cell})
    return [Row(row.line, [plain_spelling(original_text(row.cell(column))) for column in columns]) for row in rows]


def class_column(rows: list[Row], known: KnownNames, besides: Collection[int] = ()) -> int:
    """The column that names most of the classes. Of equals, the one with their own spelling, and then the first."""

    def merit(column: int) -> tuple[int, int]:
        cells = {row.cells[column] for row in rows} - {""}
        return len({name for cell in cells for name in known.matches(cell)}), len(cells & set(known.classes))

    return max((column for column in range(len(rows[0].cells)) if column not in besides), key=merit, default=0)
