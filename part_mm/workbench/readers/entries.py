"""A label file's rows, as entries of a photograph, a label, a split and a group."""

import re
import unicodedata
from dataclasses import dataclass, field

from ...datasets.catalog import Problem
from ...datasets.reading import NONE, Reading
from ...datasets.survey import exact_split, name_of
from ...utils.errors import PartError, flag
from ..tables.detections import Detection
from ..tables.sheets import Sheet, names_image
from .columns import Columns, find_columns, one_to_one, path_column
from .file_names import FileNames
from .paths import folded, folder_of, stem_of
from .standards.records import Annotations

_NO_ANSWER = ("not sure", "unknown")  # as `predict` writes them


@dataclass
class Entry:
    path: str  # from the root; as written, if the file is missing
    label: str | None
    split: str | None
    group: str | None
    place: str  # its file and row, for messages
    exists: bool
    detection: Detection | None = None  # for a row with a box
    boxes: list["Entry"] = field(default_factory=list)  # such rows, once the files are merged


@dataclass
class LabelFile:
    name: str  # from the root
    sheet: Sheet
    columns: Columns
    entries: list[Entry] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def label_file(name: str, sheet: Sheet, split: str | None, files: FileNames, reading: Reading) -> LabelFile:
    """`split` is for a sheet that has no column of splits."""
    path = path_column(sheet, files, reading)
    problems = [] if isinstance(sheet, Annotations) else _take_out_other_rows(name, sheet, path, files)
    file = LabelFile(name, sheet, find_columns(sheet, path, reading), problems=problems)
    file.entries = [_entry(file, i, split, files, reading) for i in range(len(sheet.rows))]
    _require_one_name_for_each_file(file)
    if sheet.folder_column(path) is not None and not any(entry.exists for entry in file.entries):
        raise PartError(
            f"{sheet.path} gives {file.columns.said}. None is in {files.root}, such as {file.entries[0].path}. "
            "If the first of those columns holds no folders, rename it."
        )
    if isinstance(sheet, Annotations):
        _leave_out(file, sheet)
    elif (sheet.is_list or (not sheet.header and file.columns.spare)) and not reading.label_column:
        _name_by_place(file)
    return file


def _take_out_other_rows(name: str, sheet: Sheet, path: int, files: FileNames) -> list[Problem]:
    """Among file names with their extensions, a row without one is a total or a note, whatever its words."""
    has_extensions = 2 * sum(map(names_image, sheet.values(path))) > len(sheet.rows)
    data_rows, problems = [], []
    for row in sheet.rows:
        if has_extensions and not files.is_image(row.cell(path)) and not any(map(names_image, row.cells)):
            problems.append(Problem(f"{name}, {sheet.unit} {row.line}", "a row that names no photograph; left out"))
        elif sheet.header and not sheet.is_list and any(row.cells[len(sheet.header) :]):
            advice = "Put quotes round a value that holds the separator."
            raise PartError(f"{sheet.place(row)}: more values than the header has. {advice}")
        else:
            data_rows.append(row)
    sheet.rows = data_rows
    return problems


def _require_one_name_for_each_file(file: LabelFile) -> None:
    """north/1.jpg and south/1.jpg are not both the one 1.jpg that is here."""
    first_names: dict[str, str] = {}
    for entry, cell in zip(file.entries, file.columns.paths, strict=True):
        name = folded(cell).replace("\\", "/").removeprefix("./")
        first = first_names.setdefault(entry.path, name)
        if "/" in name and "/" in first and not (name.endswith(first) or first.endswith(name)):
            raise PartError(f"{entry.place}: both {first} and {cell} would be {entry.path}. Give each file its folder.")


def _leave_out(file: LabelFile, sheet: Annotations) -> None:
    """What the format itself says cannot be used is counted, and has no label."""
    for entry, annotation in zip(file.entries, sheet.annotations, strict=True):
        why = "only on the web" if annotation.is_remote and not entry.exists else annotation.left_out
        if why:
            entry.label = entry.detection = None
            file.problems.append(Problem(entry.path, f"{why}; left out"))


def _entry(file: LabelFile, index: int, split: str | None, files: FileNames, reading: Reading) -> Entry:
    sheet, columns = file.sheet, file.columns
    place = sheet.place(sheet.rows[index])
    cell = columns.paths[index]
    label = columns.labels[index] if columns.labels else None
    if "\n" in cell or "\n" in (label or ""):
        raise PartError(f"{place}: a value runs over lines. Is a quotation mark left open?")
    if not cell:
        raise PartError(f"{place}: the path is empty in {sheet.rows[index].cells}. Fill or delete the row.")

    if columns.splits and (label or columns.splits[index] or not isinstance(sheet, Annotations)):
        split = exact_split(columns.splits[index])
        if split is None:
            raise PartError(
                f"{place}: the split {columns.splits[index]!r} is not train, val or test. The table gives "
                f"{columns.said}. Correct it, or pass {flag('split-column', NONE)}."
            )
    detection = columns.boxes[index] if columns.boxes else None
    is_empty_frame = label == "empty" and columns.boxes is not None and detection is None
    if label == "" and split != "test":
        if not (reading.skip_unlabelled or isinstance(sheet, Annotations) or sheet.is_from_predict):
            raise PartError(
                f"{place}: the label of {cell} is empty, or says NA. The table gives {columns.said}. "
                "Fill or delete the row, or pass `--skip-unlabelled`."
            )
    elif (label in _NO_ANSWER or is_empty_frame) and sheet.is_from_predict:
        label = None

    path = files.find(cell, file.name, split, label)
    return Entry(
        path=path or cell.replace("\\", "/"),
        label=unicodedata.normalize("NFC", label) if label else None,
        split=split,
        group=(columns.groups[index] or None) if columns.groups else None,
        place=place,
        exists=path is not None,
        detection=detection,
    )


def _name_by_place(file: LabelFile) -> None:
    """A list's first number is the class where it agrees with the folders, or the file names' start, which name it."""
    columns = file.columns
    numbers = file.sheet.values(columns.spare[0]) if columns.spare else columns.labels
    if not numbers or not all(number.isdecimal() for number in numbers):
        return
    folders = [name_of(folder_of(entry.path)) for entry in file.entries]
    prefixes = [re.sub(r"[\W_]*\d+$", "", stem_of(entry.path)) for entry in file.entries]
    for names in folders, prefixes:
        if all(names) and one_to_one(numbers, names) and len(set(names)) > 1:
            for entry, number in zip(file.entries, numbers, strict=True):
                entry.label = number
            columns.by_place = dict(zip(numbers, names, strict=True))
            columns.label_is_named = bool(columns.spare) or columns.label_is_named
            columns.labels, columns.spare = numbers, columns.spare[1:]
            return
