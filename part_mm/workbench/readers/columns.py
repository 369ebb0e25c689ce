"""Which of a sheet's columns hold the paths, the labels, the splits and the groups."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ...datasets.reading import NONE, Reading
from ...datasets.survey import exact_split
from ...utils.errors import PartError, flag, some_of
from ..tables.cells import SEVERAL, key_of, original_text, truth_of
from ..tables.detections import Detection
from ..tables.sheets import PATH_COLUMNS, Sheet, names_image
from .boxes.columns import BoxColumns, find_box_columns
from .file_names import FileNames
from .standards.records import Annotations

_LABEL_COLUMNS = (
    *("label", "class", "class_name", "classes", "category", "species", "labels", "label_name", "category_name"),
    *("species_name", "choice", "breed", "variety", "scientific_name"),
)
_SPLIT_COLUMNS = ("split", "set", "subset", "partition")
_GROUP_COLUMNS = (
    *("group", "group_id", "burst", "shoot", "session", "specimen", "specimen_id", "observation_id", "occurrence_id"),
    *("sequence_id", "seq_id", "event_id", "individual_id"),
)
_SPLIT_FLAG = re.compile(r"(is|in|for)?(train|test|val)(?:ing|id|idation)?(?:image|img|set|split|data)?")
_RECORDS = re.compile(r"[\[{]\s*['\"{]")  # JSON, or a list as Python prints it


@dataclass
class Columns:
    """A value for each row, or None where the sheet has no such column."""

    paths: list[str]
    labels: list[str] | None
    splits: list[str] | None
    groups: list[str] | None
    group_heading: str
    said: str  # which columns those were, for the user
    label_is_named: bool  # by a flag or its heading, and not only by being what was left
    spare: list[int]  # those that hold anything, and have no role
    by_place: dict[str, str] | None = None  # the names of numbered labels, from the folders or the file names
    boxes: list[Detection | None] | None = None
    unused_boxes: str = ""  # why the sheet's boxes are not used, to follow its name


def find_columns(sheet: Sheet, path: int, reading: Reading) -> Columns:
    """Each role takes its columns in turn, from those that are still free."""
    boxes = None if isinstance(sheet, Annotations) else find_box_columns(sheet)
    taken = [path, sheet.folder_column(path), *([*boxes.used, boxes.confidence_column] if boxes else ())]
    free = [c for c in range(sheet.width) if c not in taken and any(sheet.values(c)) and not _counts_rows(sheet, c)]

    label = _asked(sheet, reading.label_column, "label") if reading.label_column else _label_column(sheet, free)
    split, splits = _splits(sheet, [c for c in free if c != label], reading)
    group = _asked(sheet, reading.group_column, "group") if reading.group_column else sheet.column(*_GROUP_COLUMNS)
    flags = [c for c in free if c != split and _is_flag(sheet, c)]
    is_one_hot = not reading.label_column and _are_one_hot(sheet, flags)
    if is_one_hot:  # A class may be called Label or Shoot.
        label, group = (None if column in flags else column for column in (label, group))
    group = None if group == label else group
    free = [c for c in free if c not in (label, split, group)]

    # Beside a column that may be the label, two flags such as day and night are no classes.
    are_classes = len(flags) > 1 if free == flags else is_one_hot and len(flags) > 2
    labels, label_columns, label_is_named = None, [label], label is not None
    if label is not None:
        labels = _labels(sheet, label, path, bool(reading.label_column))
    elif sheet.header and not reading.label_column and are_classes:
        labels, label_columns, label_is_named = _one_hot_labels(sheet, flags, path), list(flags), True
        free = [c for c in free if c not in flags]
    elif not reading.label_column and len(free) == 1 and group is None and not _tells_rows_apart(sheet, free[0]):
        labels, label_columns, free = _labels(sheet, free[0], path, False), list(free), []

    source = sheet.kind if isinstance(sheet, Annotations) else _describe(sheet, paths=[sheet.folder_column(path), path])
    said = ", ".join(filter(None, (source, _describe(sheet, labels=label_columns, splits=[split], groups=[group]))))
    paths = sheet.values(path) if isinstance(sheet, Annotations) else sheet.paths(path)
    groups, group_heading = (None, "") if group is None else (sheet.values(group), sheet.heading(group))
    columns = Columns(paths, labels, splits, groups, group_heading, said, label_is_named, free)
    _add_boxes(columns, sheet, boxes, reading)
    return columns


def _add_boxes(columns: Columns, sheet: Sheet, boxes: BoxColumns | None, reading: Reading) -> None:
    annotated = [each.box for each in sheet.annotations] if isinstance(sheet, Annotations) else []
    if not boxes and not any(annotated):
        return
    if reading.boxes not in (None, reading.table):
        columns.unused_boxes = f"has boxes, which are not used, because of {flag('boxes', reading.boxes)}"
    elif boxes and sheet.column("x") == boxes.columns[0] and not reading.boxes:
        # Bare x and y could as well be where the photograph was taken, beside its size.
        advice = f"If they are boxes, pass {flag('boxes', sheet.path)}"
        columns.unused_boxes = f"has x, y, width and height, which are not used. {advice}"
    else:
        columns.boxes = boxes.detections() if boxes else annotated
        columns.said += f", {boxes or 'with boxes'}"


def _describe(sheet: Sheet, **roles: Sequence[int | None]) -> str:
    phrases = []
    for role, columns in roles.items():
        if headings := [repr(sheet.heading(column)) for column in columns if column is not None]:
            phrases.append(f"{role} from {some_of(headings)}")
    return ", ".join(phrases)


def _asked(sheet: Sheet, name: str, role: str) -> int | None:
    """The column that a flag names by its heading or its number. None for "none"."""
    column = sheet.column(str(name))
    if column is not None or (name == NONE and role != "path"):
        return column
    if str(name).isdecimal() and 1 <= int(name) <= sheet.width:
        return int(name) - 1
    raise PartError(
        f"{sheet.path} has no column {name!r} for --{role}-column. "
        f"It has {some_of(sheet.header or ['no headings'], 12)}."
    )


def choose_column(sheet: Sheet, role: str, columns: Sequence[int], more: str = "") -> PartError:
    flags = " or ".join(flag(f"{role}-column", sheet.heading(column)) for column in columns[:8])
    return PartError(f"{sheet.path}: cannot tell which column holds the {role}. Choose with {flags}{more}.")


def why_not_one_hot(sheet: Sheet, columns: list[int]) -> str:
    """To end a message on those columns, if several hold 0 and 1."""
    strays = [(row, c) for c in columns for row in sheet.rows if truth_of(row.cell(c)) is None]
    if not strays or len(columns) - len({column for _, column in strays}) < 2:
        return ""
    row, column = strays[0]
    stray = f"{sheet.unit} {row.line}: {sheet.heading(column)!r} is {row.cell(column)!r}"
    return f". If each is a class with 0 and 1, correct the cell or delete its column in {stray}"


def path_column(sheet: Sheet, files: FileNames, reading: Reading) -> int:
    if reading.path_column:
        return _asked(sheet, reading.path_column, "path") or 0
    if isinstance(sheet, Annotations):
        return 0
    sample = sheet.sample
    headed = sheet.column(*PATH_COLUMNS)
    file_names = [cell for row in sample for cell in row.cells if names_image(cell) or cell == row.cell(headed)]
    any_file_exists = any(map(files.candidates, file_names))

    def merit(column: int) -> tuple[bool, int, bool, int]:
        """File names; then the images found, so that class numbers are not taken for 1.jpg and 2.jpg; then the rest."""
        cells = {row.cell(column) for row in sample}
        candidates = [paths for cell in cells if (paths := files.candidates(cell))]
        has_extensions = 2 * sum(map(names_image, cells)) > len(cells)
        holds_file_names = has_extensions and (bool(candidates) or not any_file_exists)
        return holds_file_names, len(candidates), column == headed, -sum(map(len, candidates))

    def files_of(column: int) -> list[list[str]]:
        return [files.candidates(row.cell(column)) for row in sample]

    merits = [merit(column) for column in range(sheet.width)]
    best = [column for column in range(sheet.width) if merits[column] == max(merits)]
    if any(files_of(column) != files_of(best[0]) for column in best[1:]):
        raise choose_column(sheet, "path", best)
    return best[0]


def _tells_rows_apart(sheet: Sheet, column: int) -> bool:
    """As an id does."""
    return bool(sheet.header) and len(set(sheet.values(column))) == len(sheet.rows) > 1


def _counts_rows(sheet: Sheet, column: int) -> bool:
    """The index that pandas and R write, under no heading."""
    has_no_heading = column < len(sheet.header) and key_of(sheet.header[column]) in ("", "unnamed0")
    return has_no_heading and _tells_rows_apart(sheet, column)


def _label_column(sheet: Sheet, free: list[int]) -> int | None:
    """`label` outranks the other headings. Those must part the rows alike, as a common and a scientific name do."""
    if isinstance(sheet, Annotations):
        if len(sheet.label_headings) > 1:
            raise choose_column(sheet, "label", range(1, 1 + len(sheet.label_headings)))
        return 1
    headed = [column for name in _LABEL_COLUMNS if (column := sheet.column(name)) is not None]
    usable = [column for column in headed if column in free] or [c for c in headed if not any(sheet.values(c))]
    all_agree = all(one_to_one(sheet.values(usable[0]), sheet.values(column)) for column in usable)
    if not all_agree and sheet.column("label") != usable[0]:
        raise choose_column(sheet, "label", usable)
    return usable[0] if usable else None


def one_to_one(a: Sequence[object], b: Sequence[object]) -> bool:
    return len(set(a)) == len(set(b)) == len(set(zip(a, b, strict=True)))


def _is_flag(sheet: Sheet, column: int) -> bool:
    return all(truth_of(value) is not None for value in set(sheet.values(column)))


def _are_one_hot(sheet: Sheet, columns: list[int]) -> bool:
    return len(columns) > 1 and all(sum(bool(truth_of(row.cell(c))) for c in columns) == 1 for row in sheet.rows)


def _one_hot_labels(sheet: Sheet, columns: list[int], path: int) -> list[str]:
    """From a column of yes and no for each class."""
    labels = []
    for row in sheet.rows:
        names = [sheet.heading(column) for column in columns if truth_of(row.cell(column))]
        if len(names) > 1:
            raise several_labels(sheet.place(row), row.cell(path), names)
        labels.append(original_text(names[0]) if names else "")
    return labels


def several_labels(place: str, path: str, names: Sequence[str], more: str = "") -> PartError:
    return PartError(
        f"{place}: {path} has several labels ({some_of(list(map(repr, names)))}), "
        f"and a photograph takes one label. Keep one, or delete the row.{more}"
    )


def _labels(sheet: Sheet, column: int, path: int, is_asked: bool) -> list[str]:
    cells = sheet.values(column)
    distinct = set(cells)
    for cell, row in dict(zip(reversed(cells), reversed(sheet.rows), strict=True)).items():  # each with its first row
        if _RECORDS.match(cell):
            raise PartError(
                f"{sheet.place(row)}: {sheet.heading(column)!r} holds records or a list, and no class's name. Give "
                "each label a plain cell. From Label Studio, export the full JSON."
            )
        if SEVERAL in cell:
            raise several_labels(sheet.place(row), row.cell(path), cell.split(SEVERAL))
        # A semicolon is rare in a name, so one known label beside it is enough. Commas and spaces are common.
        for separators, enough in (r"\s*[;|]\s*", any), (r"\s*,\s*|\s+", all):
            items = re.split(separators, cell)
            if not is_asked and len(items) > 1 and enough(item in distinct for item in items if item):
                advice = f" If {cell!r} is one class's name, say {flag('label-column', sheet.heading(column))}."
                raise several_labels(sheet.place(row), row.cell(path), items, advice)
    return list(map(original_text, cells))


def _splits(sheet: Sheet, free: list[int], reading: Reading) -> tuple[int | None, list[str] | None]:
    """The column that gives the split, and each row's. It is known by its heading, by its values, or as a flag."""
    marks = {c: _SPLIT_FLAG.fullmatch(key_of(sheet.heading(c))) for c in free}
    flags = {column: mark for column, mark in marks.items() if mark and _is_flag(sheet, column)}
    column = _asked(sheet, reading.split_column, "split") if reading.split_column else sheet.column(*_SPLIT_COLUMNS)
    if column is None and not reading.split_column:
        by_values = [c for c in free if set(map(exact_split, sheet.values(c))) - {None} > {"train"}]
        likely = [c for c in by_values if 2 * sum(map(bool, map(exact_split, sheet.values(c)))) > len(sheet.rows)]
        likely = likely or list(flags)
        # A column such as `valid` or `test` may say something else.
        if len(likely) > 1 or any(c in flags and not flags[c][1] for c in likely):
            raise choose_column(sheet, "split", likely, f" or {flag('split-column', NONE)}")
        column = likely[0] if likely else None
    if column is None or column not in flags:
        return column, None if column is None else sheet.values(column)
    marked = flags[column][2]
    unmarked = "test" if marked == "train" else "train"
    return column, [marked if truth_of(cell) else unmarked for cell in sheet.values(column)]
