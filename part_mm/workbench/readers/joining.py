"""Joins a table of photographs to a second table of labels, by an id that both have."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...datasets.reading import Reading
from ...utils.errors import PartError
from ..tables.cells import key_of, whole_number
from ..tables.rows import WORKBOOKS, Row
from ..tables.sheets import TEXT, Sheet, read_sheets
from .columns import has_label_column
from .file_names import FileNames
from .standards.records import Annotations

_MOST_TRIED = 50


def with_labels_joined(sheet: Sheet, others: Sequence[Path], files: FileNames, reading: Reading) -> Sheet | None:
    """None if the sheet has labels of its own, or no other table fits it. The result has that table's path."""
    if not sheet.header or isinstance(sheet, Annotations) or has_label_column(sheet, reading):
        return None
    tables = [path for path in others if path != sheet.path and path.suffix.lower() in (*TEXT, *WORKBOOKS)]
    joined = []
    for path in tables[:_MOST_TRIED]:
        for labels in _tables_with_ids(path, sheet, reading):
            if has_label_column(labels, reading) and (keys := _shared_id(sheet, labels, files)):
                joined.append(_by_id(sheet, labels, *keys))
    if len(joined) > 1:
        names = " and ".join(str(each.path) for each in joined)
        raise PartError(
            f"{names} both hold labels for {sheet.path}. Move one away, or name its column with --label-column."
        )
    return joined[0] if joined else None


def _id_columns(sheet: Sheet) -> list[int]:
    return [column for column, heading in enumerate(sheet.header) if key_of(heading).endswith(("id", "key"))]


def _id(cell: str) -> str:
    """A spreadsheet may save 12 as 12.0 in one table alone."""
    number = None if cell.isdecimal() else whole_number(cell)
    return cell if number is None else str(number)


def _ids(sheet: Sheet, column: int) -> list[str]:
    return list(map(_id, sheet.values(column)))


def _tables_with_ids(path: Path, sheet: Sheet, reading: Reading) -> list[Sheet]:
    ids = {cell for column in _id_columns(sheet) for cell in _ids(sheet, column) if cell}
    try:
        return [table for table in read_sheets(path, lambda cell: _id(cell) in ids, reading.encoding) if table.header]
    except PartError:  # It is named as unreadable where it is tried as a label file.
        return []


def _shared_id(sheet: Sheet, labels: Sheet, files: FileNames) -> tuple[int, int] | None:
    """The column of each that holds it. It must tell the photographs apart, and not be their file name."""
    for column in _id_columns(sheet):
        ids = _ids(sheet, column)
        names_the_file = all(map(files.is_image, ids[:200]))
        has_other_paths = any(files.is_image(cell) for c, cell in enumerate(sheet.rows[0].cells) if c != column)
        if len(set(ids)) < len(ids) or (names_the_file and not has_other_paths):
            continue
        heading = key_of(sheet.header[column])
        in_labels = labels.column(
            *(("image_id", "photo_id", "media_id", "file_id", "id") if heading == "id" else [heading])
        )
        if in_labels is not None:
            referred = set(_ids(labels, in_labels)) - {""}
            if referred and 2 * len(referred & set(ids)) >= len(referred):
                return column, in_labels
    return None


def _by_id(sheet: Sheet, labels: Sheet, column: int, in_labels: int) -> Sheet:
    """A row for each label. A photograph that has none gets no row, and is counted as left out."""
    ours = {key_of(heading) for heading in sheet.header}
    added = [c for c, heading in enumerate(labels.header) if c != in_labels and key_of(heading) not in ours]
    rows_by_id = defaultdict(list)
    for identifier, row in zip(_ids(labels, in_labels), labels.rows, strict=True):
        rows_by_id[identifier].append(Row(row.line, [row.cell(c) for c in added]))
    rows = []
    for identifier, row in zip(_ids(sheet, column), sheet.rows, strict=True):
        own_cells = [row.cell(c) for c in range(len(sheet.header))]
        rows += [Row(line, [*own_cells, *cells]) for line, cells in rows_by_id[identifier]]
    header = [*sheet.header, *(labels.header[c] for c in added)]
    return replace(sheet, path=labels.path, header=header, rows=rows)
