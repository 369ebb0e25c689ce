"""The label files in sight, each as entries of a photograph, a label and a split."""

import re
import unicodedata
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ...datasets.catalog import Problem
from ...datasets.names import means_unlabelled
from ...datasets.reading import Reading
from ...datasets.survey import Survey, exact_split, folded, name_of, split_in, stem_of
from ...photos.boxes import Detection
from ...photos.files import relative
from ...utils.errors import PartError, flag
from ..tables.decision_table import DECISIONS_FILE
from ..tables.rows import Row, require_table_size
from ..tables.sheets import JSON, SUFFIXES, Sheet, names_image, no_images_in
from .boxes.columns import find_box_columns
from .columns import Columns, find_columns, label_flags, one_to_one
from .file_names import FileNames
from .joining import with_labels_joined
from .standards import read_file
from .standards.camtrap_dp import media_table
from .standards.records import Annotation, Annotations, BoxFile

MAX_LABEL_FILES = 2000
_DEEPEST = 3  # folders under the root
_SAYS_LABELS = re.compile(r"(?i)label|annot|split|ground.?truth")
UNREAD_TABLES = (".xml", ".parquet", ".numbers", ".pkl", ".h5", ".npy", ".yaml", ".db", ".sqlite")
_TO_READ_WITHOUT = f"To read without it, name a table with --table, or pass {flag('layout', 'folders')}."
_NO_ANSWER = ("not sure", "unknown")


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

    @cached_property
    def holds_predictions(self) -> bool:
        return None not in (self.sheet.column("score"), self.sheet.column("label"))


@dataclass
class LabelSearch:
    label_files: list[LabelFile] = field(default_factory=list)
    spare: list[str] = field(default_factory=list)  # files that can be read and name no images
    notes: list[str] = field(default_factory=list)  # on those that are passed over


def find_label_files(survey: Survey, reading: Reading) -> LabelSearch:
    nearby = files_nearby(survey)
    readable = [path for path in nearby if path.lower().endswith(SUFFIXES) and not name_of(path).startswith("~$")]
    for other_use in filter(None, (reading.boxes, reading.names)):
        readable = [path for path in readable if path != other_use and survey.root / path != Path(other_use).absolute()]
    if reading.table:
        return _read_named_table(reading.table, survey, readable, reading)
    if len(readable) > MAX_LABEL_FILES:
        raise PartError(
            f"{survey.root} has over {MAX_LABEL_FILES:,} files that could be label tables. "
            f"Name one with --table, or pass {flag('layout', 'folders')}."
        )
    search = _read_all(survey, readable, reading)
    _refuse_unread_labels(survey, search, [path for path in nearby if path.lower().endswith(UNREAD_TABLES)])
    return search


def files_nearby(survey: Survey) -> list[str]:
    """The files near the root that could describe the data set."""
    image_stems = {folded(stem_of(path)) for path in survey.images}
    nearby = []
    for path in survey.others:
        # A file named after an image describes that image alone, unless it is named after a split too.
        describes_one_image = folded(stem_of(path)) in image_stems and not exact_split(stem_of(path))
        if path.count("/") <= _DEEPEST and not describes_one_image and name_of(path) != DECISIONS_FILE:
            nearby.append(path)
    return nearby


def _read_named_table(table: str, survey: Survey, readable: list[str], reading: Reading) -> LabelSearch:
    path = next((place for place in (survey.root / table, Path(table).absolute()) if place.is_file()), None)
    if path is None:
        raise PartError(f"There is no table {table}, here or in {survey.root}.")
    path = media_table(path)
    name = relative(path, survey.root)
    files = FileNames(survey)
    require_table_size(path)
    sheets = read_file(path, files.is_image, reading.encoding)
    if isinstance(sheets, BoxFile) or any(map(_holds_detections, sheets)):
        raise PartError(f"{_is_a_detectors(path)} If a person has checked its labels, delete its confidences.")
    others = [survey.root / other for other in readable]
    joined = [with_labels_joined(sheet, others, files, reading) or sheet for sheet in sheets]
    label_files = [_label_file(name, sheet, files, reading) for sheet in joined]
    if not label_files:
        raise no_images_in(path)
    used = {path, *(sheet.path for sheet in joined)}
    spare = [other for other in readable if other != name and survey.root / other not in used]
    passed_over = [other for other in spare if _says_labels(other) and not re.search("(?i)map|name", other)]
    notes = [f"{other} is not used, since the table was named." for other in passed_over[:5]]
    return LabelSearch(label_files, spare, notes)


def _read_all(survey: Survey, readable: list[str], reading: Reading) -> LabelSearch:
    files = FileNames(survey)
    search = LabelSearch()
    found: list[tuple[str, Sheet]] = []
    for name in readable:
        if re.search("(?i)submission", name_of(name)):
            search.notes.append(f"{name} is not used, since a submission's labels are placeholders.")
            continue
        try:
            require_table_size(survey.root / name)
            sheets = read_file(survey.root / name, files.is_image, reading.encoding)
        except PartError as error:
            if _says_labels(name) or "metadata" in name or name.lower().endswith((".csv", ".tsv")):
                raise
            if _is_json_of_images(survey.root / name, files):
                raise PartError(f"{error} {_TO_READ_WITHOUT}") from None
            search.notes.append(f"{name} is not used, since it cannot be read: {error}")
            continue
        if isinstance(sheets, BoxFile) or any(map(_holds_detections, sheets)):
            search.notes.append(_is_a_detectors(name))
            continue
        listing_images = [sheet for sheet in sheets if lists_images(sheet, files)]
        found += [(name, sheet) for sheet in listing_images]
        if not listing_images:
            search.spare.append(name)
    if not found and (unread := [name for name in search.spare if _is_json_of_images(survey.root / name, files)]):
        raise PartError(f"{no_images_in(survey.root / unread[0])} {_TO_READ_WITHOUT}")

    tables = [survey.root / name for name in readable]
    found = [(name, with_labels_joined(sheet, tables, files, reading) or sheet) for name, sheet in found]
    joined = {sheet.path for name, sheet in found if sheet.path != survey.root / name}
    search.spare = [name for name in search.spare if survey.root / name not in joined]
    found = [(name, sheet) for name, sheet in found if survey.root / name not in joined]
    search.label_files = [_label_file(name, sheet, files, reading) for name, sheet in found]
    return search


def _holds_detections(sheet: Sheet) -> bool:
    """Boxes that all have a detector's confidence. A table from `predict` has those too, beside labels."""
    if isinstance(sheet, Annotations):
        return {each.box.confidence is not None for each in sheet.annotations if each.box} == {True}
    boxes = None if sheet.is_from_predict else find_box_columns(sheet)
    return boxes is not None and all(
        row.cell(boxes.confidence_column) for row in sheet.rows if row.cell(boxes.columns[0])
    )


def _is_a_detectors(path: Path | str) -> str:
    return f"{path} holds a detector's boxes, which are no labels. To crop to them, pass {flag('boxes', path)}."


def _refuse_unread_labels(survey: Survey, search: LabelSearch, of_other_kinds: list[str]) -> None:
    """A file whose name says that it holds labels or a split must not be passed over."""
    for name in [*search.spare, *of_other_kinds]:
        stem = stem_of(name)
        if not _says_labels(name) or is_ours(survey.root / name):
            continue
        if search.label_files and not exact_split(stem):  # The labels were found in another file.
            continue
        may_list_classes = name.lower().endswith((".txt", ".json")) and not split_in(stem)
        if may_list_classes and (search.label_files or _lists_folders(survey, name)):
            continue
        cause = f"{survey.root / name} looks like a label file, of a kind that cannot be read. Save it as CSV."
        if name in search.spare:
            cause = str(no_images_in(survey.root / name))
        raise PartError(f"{cause} {_TO_READ_WITHOUT}")


def _is_json_of_images(path: Path, files: FileNames) -> bool:
    """Whether it names several of these images, whatever its shape. It may then hold their labels."""
    if path.suffix.lower() not in JSON or is_ours(path):
        return False
    texts = set(_start_of(path).split('"'))
    return sum(bool(files.candidates(text)) for text in texts if names_image(text)) > 1


def _start_of(path: Path) -> str:
    with path.open("rb") as file:
        return file.read(2**20).decode(errors="replace")


def _says_labels(name: str) -> bool:
    return bool(_SAYS_LABELS.search(stem_of(name)) or exact_split(stem_of(name)))


def is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return b'"format_version"' in file.read(64)


def _lists_folders(survey: Survey, name: str) -> bool:
    """As the labels.txt that lists the class folders' names."""
    text = folded(_start_of(survey.root / name))
    folders = {path.rpartition("/")[0] for path in survey.images}
    are_listed = [any(folded(each) in text for each in folder.split("/")) for folder in folders if folder]
    return bool(are_listed) and all(are_listed)


def lists_images(sheet: Sheet, files: FileNames) -> bool:
    """Whether most rows name an image."""
    if isinstance(sheet, Annotations):
        return True
    sample = sheet.sample
    image_cells = [[cell for cell in row.cells if files.is_image(cell)] for row in sample]
    are_bare_numbers = all(cell.replace(".", "").isdecimal() for cells in image_cells for cell in cells)
    if are_bare_numbers and _may_number_classes(sheet, sample, files):
        return False
    return 2 * sum(1 for cells in image_cells if cells) >= len(sample)


def _may_number_classes(sheet: Sheet, sample: list[Row], files: FileNames) -> bool:
    """Whether bare numbers are more likely class ids than the 1 of 1.jpg."""
    if sheet.column("image_id", "image", "file", "file_name", "path", "photo", "img", "image_name") is not None:
        return False
    are_few = 4 * len(sheet.rows) < len(files.images) and not split_in(sheet.path.stem)
    each_has_a_name = len(sample[0].cells) == 2 and len({row.cells[-1] for row in sample}) == len(sample)
    return are_few or each_has_a_name or bool(re.search("(?i)class|name|categor|map", sheet.path.stem))


def _label_file(name: str, sheet: Sheet, files: FileNames, reading: Reading) -> LabelFile:
    problems = [] if isinstance(sheet, Annotations) else _take_out_remarks(name, sheet, files)
    file = LabelFile(name, sheet, find_columns(sheet, files, reading), problems=problems)
    # Without a split column, the sheet's title, the file's name or its nearest folder may name one.
    places = [sheet.title, stem_of(name), *reversed(name.split("/")[:-1])]
    file_split = next((split for place in places if (split := split_in(place))), None)
    file.entries = [_entry(file, i, file_split, files, reading) for i in range(len(sheet.rows))]
    _require_one_name_for_each_file(file)
    if isinstance(sheet, Annotations):
        _leave_out(file, sheet.annotations)
    if sheet.is_list and not reading.label_column:
        _name_by_place(file)
    return file


def _take_out_remarks(name: str, sheet: Sheet, files: FileNames) -> list[Problem]:
    data_rows, problems = [], []
    for row in sheet.rows:
        if _is_remark(row, files):
            problems.append(Problem(f"{name}, {sheet.unit} {row.line}", "a row that is no photograph's; left out"))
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


def _leave_out(file: LabelFile, annotations: list[Annotation]) -> None:
    """What the format itself says cannot be used is counted, and has no label."""
    for entry, annotation in zip(file.entries, annotations, strict=True):
        why = "only on the web" if annotation.is_remote and not entry.exists else annotation.left_out
        if why:
            entry.label = entry.detection = None
            file.problems.append(Problem(entry.path, f"{why}; left out"))


def _entry(file: LabelFile, index: int, split: str | None, files: FileNames, reading: Reading) -> Entry:
    sheet, columns = file.sheet, file.columns
    row = sheet.rows[index]
    place = sheet.place(row)
    cell = columns.paths[index]
    label = columns.labels[index] if columns.labels else None
    if "\n" in cell or "\n" in (label or ""):
        raise PartError(f"{place}: a value runs over lines. Is a quotation mark left open?")
    if not cell:
        raise PartError(f"{place}: the path is empty in {row.cells}. Fill or delete the row.")

    if columns.splits and (label or columns.splits[index] or not isinstance(sheet, Annotations)):
        split = exact_split(columns.splits[index])
        if split is None:
            raise PartError(
                f"{place}: the split {columns.splits[index]!r} is not train, val or test. "
                f"Correct it, or pass {flag('split-column', 'none')}."
            )
    detection = columns.boxes[index] if columns.boxes else None
    is_empty_frame = label == "empty" and columns.boxes is not None and detection is None
    if file.holds_predictions and (label in _NO_ANSWER or is_empty_frame):
        label = ""
    may_be_empty = reading.skip_unlabelled or file.holds_predictions or isinstance(sheet, Annotations)
    if label == "" and split != "test" and not may_be_empty:
        raise PartError(
            f"{place}: {_label_heading(file)} is empty in {row.cells}. "
            "Fill or delete the row, or pass `--skip-unlabelled`."
        )

    if label and means_unlabelled(label):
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


def _label_heading(file: LabelFile) -> str:
    for column in range(len(file.sheet.header)):
        if file.sheet.values(column) == file.columns.labels:
            return repr(file.sheet.heading(column))
    return "the label"


def _is_remark(row: Row, files: FileNames) -> bool:
    """A comment, a total or a note under the table."""
    # The figure beside "Total" may happen to be an image's number.
    is_total = re.match(r"(?i)(grand )?totals?\b", row.cells[0])
    cells = row.cells[:1] if is_total else row.cells
    if any(map(files.is_image, cells)) and not row.cells[0].startswith("# "):
        return False
    filled = [cell for cell in row.cells if cell]
    is_sentence = len(filled) == 1 and " " in filled[0]
    return is_sentence or bool(re.match(r"(?i)#|(grand )?totals?\b|sum\b|count\b", filled[0]))


def _name_by_place(file: LabelFile) -> None:
    """A list's first number is the class where it agrees with the folders, or the file names' start, which name it."""
    columns = file.columns
    numbers = file.sheet.values(columns.spare[0]) if columns.spare else columns.labels
    if not numbers or not all(number.isdecimal() for number in numbers):
        return
    folders = [name_of(entry.path.rpartition("/")[0]) for entry in file.entries]
    prefixes = [re.sub(r"[\W_]*\d+$", "", stem_of(entry.path)) for entry in file.entries]
    for names in folders, prefixes:
        if all(names) and one_to_one(numbers, names) and len(set(names)) > 1:
            columns.by_place = dict(zip(numbers, names, strict=True))
            break
    if columns.by_place and columns.spare:
        for entry, number in zip(file.entries, numbers, strict=True):
            entry.label = number
        columns.labels = numbers
        columns.unused = columns.spare[1:]
        columns.spare = []
        columns.label_is_named = True


def require_label_column(found: LabelFile) -> None:
    if found.columns.labels is None and found.columns.spare:
        raise PartError(
            f"{found.sheet.path}: cannot tell which column holds the label. "
            f"Choose with {label_flags(found.sheet, found.columns.spare)}."
        )
