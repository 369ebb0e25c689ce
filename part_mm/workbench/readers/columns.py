"""Which of a sheet's columns hold the paths, the labels, the splits and the groups."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...datasets.reading import NONE, Reading
from ...datasets.survey import exact_split
from ...photos.boxes import Detection
from ...utils.errors import PartError, flag, some_of
from ..tables.cells import SEVERAL, key_of, original_text, whole_number
from ..tables.sheets import PATH_COLUMNS, PLACE_COLUMNS, Sheet, names_image
from .boxes.columns import BoxColumns, find_box_columns
from .file_names import FileNames
from .standards.records import Annotations

LABEL_COLUMNS = ("label", "class", "class_name", "classes", "category", "species", "labels")
_LIKELY_LABEL_COLUMNS = (
    *("label_name", "category_name", "species_name", "choice", "choices", "breed", "variety", "variant", "target"),
    *("ground_truth", "diagnosis", "class_id", "label_id", "category_id", "class_index", "tag", "tags"),
)
_LABEL_HEADINGS = (LABEL_COLUMNS, _LIKELY_LABEL_COLUMNS, ("scientific_name",))  # the surest first
_SPLIT_COLUMNS = ("split", "set", "subset", "partition")
_GROUP_COLUMNS = (
    *("group", "group_id", "burst", "shoot", "session", "specimen", "specimen_id", "observation_id", "occurrence_id"),
    *("sequence_id", "seq_id", "event_id", "individual_id"),
)
_ID_HEADINGS = ("id", "imageid", "photoid", "mediaid", "fileid")
_LIKE_A_GROUP = re.compile(
    r"group|burst|shoot|session|specimen|observation|occurrence|seq|event|individual|subject|patient|lesion|site"
    r"|location|station|camera|deployment|video|clip|source|original|parent|batch|.id$"
)
_TRUE = ("1", "true", "yes", "y", "x", "t", "wahr", "vrai")
_FALSE = ("", "0", "false", "no", "n", "f", "falsch", "faux")
_SPLIT_FLAG = re.compile(r"(?:is|in|for)?(train|test|val)(?:ing|id|idation)?(?:image|img|set|split|data)?")


@dataclass
class Columns:
    """A value for each row, or None where the sheet has no such column."""

    paths: list[str]
    labels: list[str] | None
    splits: list[str] | None
    groups: list[str] | None
    said: str  # which columns those were, for the user
    label_is_named: bool  # by a flag or its heading, and not only by being what was left
    spare: list[int]  # those that could still hold the label
    unused: list[int]  # those that hold anything, and have no role
    by_place: dict[str, str] | None = None  # the names of numbered labels, from the folders or the file names
    boxes: list[Detection | None] | None = None
    unused_boxes: str = ""  # why the sheet's boxes are not used, to follow its name


def find_columns(sheet: Sheet, files: FileNames, reading: Reading) -> Columns:
    """Each role takes its columns in turn, from those that are still free."""
    width = max(len(row.cells) for row in sheet.rows)
    path = _asked(sheet, reading.path_column, "path") if reading.path_column else _path_column(sheet, files, width)
    assert path is not None
    free = [c for c in range(width) if c != path and any(sheet.values(c)) and not _counts_rows(sheet, c)]

    boxes = None if isinstance(sheet, Annotations) else find_box_columns(sheet)
    confidence = boxes.confidence_column if boxes else None
    free = [c for c in free if not (boxes and c in boxes.used) and c != confidence]

    one_hot: list[int] = []
    if reading.label_column:
        label = _asked(sheet, reading.label_column, "label")
    elif isinstance(sheet, Annotations):
        label = _one_of(sheet, range(1, 1 + len(sheet.label_headings)))
    else:
        label = _label_column(sheet, free)
        if label is None:
            one_hot = _one_hot_columns(sheet, free)
    label_is_named = label is not None or bool(one_hot)
    free = [c for c in free if c != label and c not in one_hot]

    split_columns, splits = _splits(sheet, free, reading)
    group = _asked(sheet, reading.group_column, "group") if reading.group_column else sheet.column(*_GROUP_COLUMNS)
    free = [c for c in free if c not in split_columns and c != group]
    if not label_is_named and not reading.label_column and len(free) == 1:
        is_another_group = group is not None and key_of(sheet.heading(free[0])) in PLACE_COLUMNS
        label = None if is_another_group or _identifies_photographs(sheet, free[0]) else free.pop()

    labels = None
    if one_hot:
        labels = _one_hot_labels(sheet, one_hot, path)
    elif label is not None:
        labels = _labels(sheet, label, path, bool(reading.label_column))
    groups = sheet.values(group) if group is not None and group != label else None
    said = _describe(sheet, labels=one_hot or [label], splits=split_columns, groups=[group])
    source = sheet.kind if isinstance(sheet, Annotations) else _describe(sheet, paths=[sheet.folder_column(path), path])
    said = ", ".join(filter(None, (source, said)))
    unused = [c for c in [*free, confidence] if c is not None and c != sheet.folder_column(path)]
    paths = sheet.values(path) if isinstance(sheet, Annotations) else sheet.paths(path)
    columns = Columns(paths, labels, splits, groups, said, label_is_named, free, unused)
    _add_boxes(columns, sheet, boxes, reading)
    return columns


def _add_boxes(columns: Columns, sheet: Sheet, boxes: BoxColumns | None, reading: Reading) -> None:
    annotated = [each.box for each in sheet.annotations] if isinstance(sheet, Annotations) else []
    if not boxes and not any(annotated):
        return
    if reading.boxes not in (None, reading.table):
        columns.unused_boxes = f"has boxes, which are not used, because of {flag('boxes', reading.boxes)}"
    elif boxes and boxes.may_be_a_place and not reading.boxes:
        advice = f"If they are boxes, pass {flag('boxes', sheet.path)}"
        columns.unused_boxes = f"has x, y, width and height, which are not used. {advice}"
    else:
        columns.boxes = boxes.detections() if boxes else annotated
        columns.said += f", {boxes or 'with boxes'}"


def unused_group_columns(sheet: Sheet, columns: Columns) -> list[str]:
    """The headings of spare columns that look like groups: their values repeat, and part some class."""
    headings = []
    for column in columns.spare if sheet.header else ():
        values = sheet.values(column)
        labels = columns.labels or [""] * len(values)
        filled = [(label, value) for label, value in zip(labels, values, strict=True) if value]
        repeats = len({value for _, value in filled}) < len(filled)
        parts_a_class = len(set(filled)) > len({label for label, _ in filled})
        if repeats and parts_a_class and _LIKE_A_GROUP.search(key_of(sheet.heading(column))):
            headings.append(sheet.heading(column))
    return headings


def _describe(sheet: Sheet, **roles: Sequence[int | None]) -> str:
    phrases = []
    for role, columns in roles.items():
        if headings := [repr(sheet.heading(column)) for column in columns if column is not None]:
            phrases.append(f"{role} from {some_of(headings)}")
    return ", ".join(phrases)


def _asked(sheet: Sheet, name: str, role: str) -> int | None:
    """The column that a flag names by its heading or its number. None for "none"."""
    column = sheet.column(str(name))
    if column is not None:
        return column
    if name == NONE and role != "path":
        return None
    if str(name).isdecimal() and 1 <= int(name) <= max(len(row.cells) for row in sheet.rows):
        return int(name) - 1
    raise PartError(
        f"{sheet.path} has no column {name!r} for --{role}-column. "
        f"It has {some_of(sheet.header or ['no headings'], 12)}."
    )


class _PathMerit(NamedTuple):
    """How well a column suits the paths. Earlier fields count first."""

    holds_file_names: bool
    images_found: int  # so that class numbers are not taken for 1.jpg and 2.jpg
    is_headed_so: bool
    fewness_of_candidates: int


def _path_column(sheet: Sheet, files: FileNames, width: int) -> int:
    if isinstance(sheet, Annotations):
        return 0
    sample = sheet.sample
    headed = sheet.column(*PATH_COLUMNS)
    any_file_exists = any(files.candidates(cell) for row in sample for cell in row.cells if names_image(cell))

    def merit(column: int) -> _PathMerit:
        cells = {row.cells[column] for row in sample if column < len(row.cells)}
        candidates = [paths for cell in cells if (paths := files.candidates(cell))]
        has_extensions = 2 * sum(map(names_image, cells)) > len(cells)
        holds_file_names = has_extensions and (bool(candidates) or not any_file_exists)
        return _PathMerit(holds_file_names, len(candidates), column == headed, -sum(map(len, candidates)))

    def files_of(column: int) -> list[list[str]]:
        return [files.candidates(cell) for cell in sheet.values(column)[:300]]

    merits = [merit(column) for column in range(width)]
    best = [column for column in range(width) if merits[column] == max(merits)]
    if any(files_of(column) != files_of(best[0]) for column in best[1:]):
        choices = " or ".join(flag("path-column", sheet.heading(column)) for column in best)
        raise PartError(f"{sheet.path}: several columns name images. Choose with {choices}.")
    return best[0]


def _counts_rows(sheet: Sheet, column: int) -> bool:
    """The index that pandas and R write, under no heading."""
    if column >= len(sheet.header) or key_of(sheet.header[column]) not in ("", "unnamed0", "index"):
        return False
    values = sheet.values(column)
    return all(value.isdecimal() for value in values) and len(set(values)) == len(values)


def _identifies_photographs(sheet: Sheet, column: int) -> bool:
    values = sheet.values(column)
    return key_of(sheet.heading(column)) in _ID_HEADINGS and len(set(values)) == len(values) > 1


def has_label_column(sheet: Sheet, reading: Reading) -> bool:
    """By its heading, or by the number that a flag gives."""
    if reading.label_column:
        return sheet.column(str(reading.label_column)) is not None or str(reading.label_column).isdecimal()
    return any(sheet.column(*names) is not None for names in _LABEL_HEADINGS)


def _label_column(sheet: Sheet, free: list[int]) -> int | None:
    for names in _LABEL_HEADINGS:
        headed = [column for name in names if (column := sheet.column(name)) is not None]
        usable = [column for column in headed if column in free or not any(sheet.values(column))]
        if not usable:
            continue
        first = usable[0]
        all_agree = all(one_to_one(sheet.values(first), sheet.values(column)) for column in usable)
        return first if key_of(sheet.header[first]) == "label" or all_agree else _one_of(sheet, usable)
    return None


def _one_of(sheet: Sheet, columns: Sequence[int]) -> int:
    if len(columns) > 1:
        raise PartError(
            f"{sheet.path}: several columns could hold the label. Choose with {label_flags(sheet, columns)}."
        )
    return columns[0]


def label_flags(sheet: Sheet, columns: Sequence[int]) -> str:
    return " or ".join(flag("label-column", sheet.heading(column)) for column in columns[:8])


def one_to_one(a: Sequence[object], b: Sequence[object]) -> bool:
    return len(set(a)) == len(set(b)) == len(set(zip(a, b, strict=True)))


def _truth(cell: str) -> bool | None:
    """None for a cell that says neither yes nor no."""
    number = whole_number(cell)
    word = cell.lower() if number is None else str(number)
    if word in _TRUE:
        return True
    return False if word in _FALSE else None


def _is_flag(sheet: Sheet, column: int) -> bool:
    return all(_truth(value) is not None for value in set(sheet.values(column)))


def _is_mostly_flag(sheet: Sheet, column: int) -> bool:
    """So that one stray cell is named, and does not take its class away. Other numbers make it no flag."""
    strays = [value for value in sheet.values(column) if _truth(value) is None]
    filled = sum(map(bool, sheet.values(column)))
    return 10 * len(strays) <= filled and all(whole_number(value) is None for value in strays)


def _one_hot_columns(sheet: Sheet, free: list[int]) -> list[int]:
    """A column of yes and no for each class."""
    headed = [column for column in free if column < len(sheet.header)]
    flags = [column for column in headed if _is_mostly_flag(sheet, column)]
    flags = [column for column in flags if not key_of(sheet.header[column]).startswith(("istrain", "istest", "isval"))]
    if len(flags) < 2 or all(exact_split(sheet.header[column]) for column in flags):
        return []
    return flags


def _one_hot_labels(sheet: Sheet, columns: list[int], path: int) -> list[str]:
    names_by_row: list[list[str]] = [[] for _ in sheet.rows]
    for column in columns:
        for row, names, cell in zip(sheet.rows, names_by_row, sheet.values(column), strict=True):
            is_set = _truth(cell)
            if is_set is None:
                raise PartError(f"{sheet.place(row)}: {sheet.heading(column)!r} is {cell!r}, not 0 or 1.")
            if is_set:
                names.append(sheet.header[column])
    for i, names in enumerate(names_by_row):
        if len(names) > 1:
            raise several_labels(sheet.place(sheet.rows[i]), sheet.values(path)[i], names)
    return [names[0] if names else "" for names in names_by_row]


def several_labels(place: str, path: str, names: Sequence[str], more: str = "") -> PartError:
    return PartError(
        f"{place}: {path} has several labels ({some_of(list(map(repr, names)))}), "
        f"and a photograph takes one label. Keep one, or delete the row.{more}"
    )


def _labels(sheet: Sheet, column: int, path: int, asked: bool) -> list[str]:
    cells = sheet.values(column)
    distinct = set(cells)
    items_of = {cell: _items(cell, distinct, asked) for cell in distinct}
    labels = []
    for i, cell in enumerate(cells):
        items = items_of[cell]
        if items and re.match(r'\[?\s*\{\s*"', items[0]):
            raise PartError(
                f"{sheet.place(sheet.rows[i])}: {sheet.heading(column)!r} holds records, and no class's name. Give "
                "each label a plain cell. From Label Studio, export the full JSON."
            )
        if len(items) > 1:
            advice = ""
            if SEVERAL not in cell and cell[0] not in "[{":  # It is no list, so it may be one name.
                advice = f" If that is one class's name, say {flag('label-column', sheet.heading(column))}."
            raise several_labels(sheet.place(sheet.rows[i]), sheet.values(path)[i], items, advice)
        labels.append(original_text(items[0]) if items else "")
    return labels


def _items(cell: str, distinct: set[str], is_one_name: bool) -> list[str]:
    """The labels in one cell: a list, or names that are also labels on their own."""
    if re.fullmatch(r"\[\s*(['\"].*['\"]|[\d, ]*)\s*\]|\{\s*\"choices\".*\}", cell):
        try:
            listed = json.loads(cell if '"' in cell else cell.replace("'", '"'))
        except ValueError:
            return [cell]
        return [str(item) for item in (listed["choices"] if isinstance(listed, dict) else listed)]
    if SEVERAL in cell or is_one_name:
        return cell.split(SEVERAL)
    # A semicolon is rare in a name, so one known label beside it is enough. Commas and spaces are common.
    items = re.split(r"\s*[;|]\s*", cell)
    if len(items) > 1 and any(item in distinct for item in items if item):
        return items
    items = re.split(r"\s*,\s*|\s+", cell)
    if len(items) > 1 and all(item in distinct for item in items if item):
        return items
    return [cell]


def _splits(sheet: Sheet, free: list[int], reading: Reading) -> tuple[list[int], list[str] | None]:
    """The columns that give the split, and each row's. One is known by its heading, its values, or as a flag."""
    named = _asked(sheet, reading.split_column, "split") if reading.split_column else sheet.column(*_SPLIT_COLUMNS)
    if reading.split_column and named is None:
        return [], None
    split_columns = []
    flag_columns = {}  # such as is_train, with the split that each marks
    for column in free if named is None else [named]:
        values = sheet.values(column)
        heading = _SPLIT_FLAG.fullmatch(key_of(sheet.heading(column)))
        if heading and _is_flag(sheet, column):
            flag_columns[column] = heading[1]
        elif column == named or 2 * sum(bool(exact_split(value)) for value in values) > len(values):
            split_columns.append(column)

    if not split_columns:
        return list(flag_columns), _splits_from_flags(sheet, flag_columns) if flag_columns else None
    if len({tuple(map(exact_split, sheet.values(column))) for column in split_columns}) > 1:
        choices = " or ".join(flag("split-column", sheet.heading(column)) for column in split_columns)
        raise PartError(f"{sheet.path}: several columns hold splits. Choose with {choices}.")
    return split_columns, sheet.values(split_columns[0])


def _splits_from_flags(sheet: Sheet, flag_columns: dict[int, str]) -> list[str]:
    """A row takes the split of its first flag that is set, or else one that no flag marks."""
    unmarked = next((split for split in ("train", "test") if split not in flag_columns.values()), "val")
    splits = []
    for cells in zip(*(sheet.values(column) for column in flag_columns), strict=True):
        marked = [split for split, cell in zip(flag_columns.values(), cells, strict=True) if _truth(cell)]
        splits.append(marked[0] if marked else unmarked)
    return splits
