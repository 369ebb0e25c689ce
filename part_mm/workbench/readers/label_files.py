"""Finds the label files in sight."""

import re
from collections import Counter
from pathlib import Path

from ...datasets.reading import Reading
from ...datasets.survey import TABLE_SUFFIXES, Survey, exact_split, name_of, splits_named_by
from ...photos.files import relative
from ...utils.errors import PartError, flag
from ..tables.cells import key_of
from ..tables.decision_table import DECISIONS_FILE
from ..tables.rows import require_table_size
from ..tables.sheets import JSON, PATH_COLUMNS, Sheet, names_image, no_images_in
from .boxes.columns import find_box_columns
from .entries import LabelFile, label_file
from .file_names import FileNames
from .paths import folded, stem_of, wrapping_folders
from .standards import read_file
from .standards.camtrap_dp import media_table
from .standards.records import Annotations, BoxFile

MAX_LABEL_FILES = 2000
_DEEPEST = 3  # folders under the root
_SAYS_LABELS = re.compile(r"(?i)label|annot|split|ground.?truth")
UNREAD_TABLES = (".xml", ".parquet", ".numbers", ".pkl", ".h5", ".npy", ".yaml", ".db", ".sqlite")
_TO_READ_WITHOUT = f"To read without it, name a table with --table, or pass {flag('layout', 'folders')}."


def find_label_files(survey: Survey, reading: Reading) -> tuple[list[LabelFile], list[str]]:
    """Also the spare files, which can be read and name no images. The survey notes those that are passed over."""
    nearby = files_nearby(survey)
    readable = [path for path in nearby if path.lower().endswith(TABLE_SUFFIXES) and not name_of(path).startswith("~$")]
    for other_use in filter(None, (reading.boxes, reading.names)):
        readable = [path for path in readable if path != other_use and survey.root / path != Path(other_use).absolute()]
    if len(readable) > MAX_LABEL_FILES and not reading.table:
        raise PartError(
            f"{survey.root} has over {MAX_LABEL_FILES:,} files that could be label tables. "
            f"Name one with --table, or pass {flag('layout', 'folders')}."
        )
    files = FileNames(survey)
    if reading.table:
        found = _named_tables(reading.table, files, reading)
        spare = [name for name in readable if name not in dict(found)]
    else:
        found, spare = _tables_among(readable, files, reading, survey.notes)
        _refuse_unread_labels(files, nearby, spare, has_labels=bool(found))

    # Camtrap DP's observations are read with its table of media.
    second_tables = {sheet.path for name, sheet in found if sheet.path.name != name_of(name)}
    found = [(name, sheet) for name, sheet in found if survey.root / name not in second_tables]
    spare = [name for name in spare if survey.root / name not in second_tables]
    # Without a split column, the sheet's title, the file's name or its nearest folder may name one.
    places = [[sheet.title, stem_of(name), *reversed(name.split("/")[:-1])] for name, sheet in found]
    in_sight = {*map(stem_of, readable), *(folder for folder in survey.folders if "/" not in folder)}
    split_of = splits_named_by(in_sight.union(*places) - wrapping_folders(survey.images))
    splits = [next((split_of[place] for place in of_file if place in split_of), None) for of_file in places]
    return [label_file(*table, split, files, reading) for table, split in zip(found, splits, strict=True)], spare


def files_nearby(survey: Survey) -> list[str]:
    """The files near the root that could describe the data set. Those that are named after an image each do not."""
    image_stems = {folded(stem_of(path)) for path in survey.images}
    of_one_image = {p for p in survey.others if folded(stem_of(p)) in image_stems and not exact_split(stem_of(p))}
    counts = Counter(Path(path).suffix for path in of_one_image)  # One labels.csv may lie beside labels.jpg.
    nearby = [path for path in survey.others if path not in of_one_image or counts[Path(path).suffix] == 1]
    return [path for path in nearby if path.count("/") <= _DEEPEST and name_of(path) != DECISIONS_FILE]


def _named_tables(asked: str, files: FileNames, reading: Reading) -> list[tuple[str, Sheet]]:
    def place_of(table: str) -> Path | None:
        return next((place for place in (files.root / table, Path(table).absolute()) if place.is_file()), None)

    found = []
    for table in [asked] if place_of(asked) else asked.split(","):
        if (place := place_of(table.strip())) is None:
            raise PartError(f"There is no table {table}, here or in {files.root}.")
        path = media_table(place)
        sheets = read_file(path, files.is_image, reading.encoding)
        if isinstance(sheets, BoxFile) or any(map(_holds_detections, sheets)):
            raise PartError(f"{_is_a_detectors(path)} If a person has checked its labels, delete its confidences.")
        if not sheets:
            raise no_images_in(path)
        found += [(relative(path, files.root), sheet) for sheet in sheets]
    return found


def _tables_among(
    names: list[str], files: FileNames, reading: Reading, notes: list[str]
) -> tuple[list[tuple[str, Sheet]], list[str]]:
    """Those that list images, and the spare ones."""
    found, spare = [], []
    for name in names:
        if key_of(stem_of(name)) == "samplesubmission":
            notes.append(f"{name} is not used, since the labels in Kaggle's sample are placeholders.")
            continue
        try:
            require_table_size(files.root / name)
            sheets = read_file(files.root / name, files.is_image, reading.encoding)
        except PartError as error:
            if _says_labels(name) or name.lower().endswith((".csv", ".tsv")) or _is_json_of_images(name, files):
                raise PartError(f"{error} {_TO_READ_WITHOUT}") from None
            notes.append(f"{name} is not used, since it cannot be read: {error}")
            continue
        if isinstance(sheets, BoxFile) or any(map(_holds_detections, sheets)):
            notes.append(_is_a_detectors(name))
        elif listing_images := [(name, sheet) for sheet in sheets if _lists_images(sheet, files)]:
            found += listing_images
        else:
            spare.append(name)
    return found, spare


def _holds_detections(sheet: Sheet) -> bool:
    """Boxes that all have a detector's confidence. A table from `predict` has those too, beside labels."""
    if isinstance(sheet, Annotations):
        return {each.box.confidence is not None for each in sheet.annotations if each.box} == {True}
    boxes = None if sheet.is_from_predict else find_box_columns(sheet)
    with_a_box = [row for row in sheet.rows if row.cell(boxes.columns[0])] if boxes else []
    return boxes is not None and all(row.cell(boxes.confidence_column) for row in with_a_box)


def _is_a_detectors(path: Path | str) -> str:
    return f"{path} holds a detector's boxes, which are no labels. To crop to them, pass {flag('boxes', path)}."


def _refuse_unread_labels(files: FileNames, nearby: list[str], spare: list[str], has_labels: bool) -> None:
    """A file that may hold a split must not be passed over. Nor must one that may hold labels, unless others do."""
    for name in [*spare, *(name for name in nearby if name.lower().endswith(UNREAD_TABLES))]:
        path = files.root / name
        says_labels = _says_labels(name) and path.suffix != ".txt"  # A labels.txt often lists the classes.
        may_hold_labels = not has_labels and (says_labels or _is_json_of_images(name, files))
        if (exact_split(path.stem) or may_hold_labels) and not is_ours(path):
            cause = f"{path} looks like a label file, of a kind that cannot be read. Save it as CSV."
            raise PartError(f"{no_images_in(path) if name in spare else cause} {_TO_READ_WITHOUT}")


def _is_json_of_images(name: str, files: FileNames) -> bool:
    """Whether it names several of these images, whatever its shape. It may then hold their labels."""
    texts = set(_start_of(files.root / name).split('"')) if name.lower().endswith(JSON) else ()
    return sum(bool(files.candidates(text)) for text in texts if names_image(text)) > 1


def _start_of(path: Path, size: int = 2**20) -> str:
    with path.open("rb") as file:
        return file.read(size).decode(errors="replace")


def _says_labels(name: str) -> bool:
    return bool(_SAYS_LABELS.search(stem_of(name)) or exact_split(stem_of(name)))


def is_ours(path: Path) -> bool:
    return '"format_version"' in _start_of(path, 64)


def _lists_images(sheet: Sheet, files: FileNames) -> bool:
    """Whether most rows name an image. In plain text every line counts, so that prose with a picture is no list."""
    if isinstance(sheet, Annotations):
        return any(map(files.is_image, sheet.values(0)))
    sample = sheet.sample
    image_cells = [[cell for cell in row.cells if files.is_image(cell)] for row in sample]
    are_bare_numbers = all(cell.replace(".", "").isdecimal() for cells in image_cells for cell in cells)
    each_has_a_name = sheet.width > 1 and any(_are_names(sheet.values(column)) for column in range(sheet.width))
    says_images = exact_split(sheet.path.stem) or sheet.column(*PATH_COLUMNS[:-1]) is not None
    if are_bare_numbers and each_has_a_name and not says_images:
        return False  # Those number the classes, beside images such as 1.jpg.
    if sheet.is_list and not any(files.candidates(cell) for cells in image_cells for cell in cells):
        return False
    share_of_lines = len(sheet.rows) / (len(sheet.rows) + sheet.rows_above) if sheet.is_list else 1
    return 2 * share_of_lines * sum(map(bool, image_cells)) >= len(sample)


def _are_names(cells: list[str]) -> bool:
    return len(set(cells)) == len(cells) and not cells[-1].isdecimal()
