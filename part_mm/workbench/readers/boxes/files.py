"""Reads the file that --boxes names: a detector's, a labelling tool's, or a plain table."""

import re
import sys
from pathlib import Path

from ....photos.files import files_under
from ....utils.errors import PartError, some_of
from ...tables.cells import key_of, original_text
from ...tables.detections import Detection
from ...tables.sheets import PATH_COLUMNS, Sheet, names_image
from ..standards import read_file
from ..standards.camtrap_dp import media_table
from ..standards.label_studio import UPLOAD
from ..standards.records import Annotations, BoxFile
from ..standards.yolo import is_yolo_text, read_yolo
from .columns import find_box_columns

_CATEGORY_COLUMNS = (
    *("detection_category", "detection_class", "detection_label", "box_category"),
    *("category", "category_name", "class_name", "name", "class", "label", "species", "category_id", "class_id"),
)
_PLACE_COLUMNS = ("site", "location", "station", "camera", "deployment")
# A column that sounds like one of these must not be passed over. By the heading to give it.
_SOUNDS_LIKE = {"box_confidence": "conf|prob|score|certain", "box_category": "categ|class|cls|label|type"}


def read_box_file(path: Path, encoding: str | None = None, finds_names: bool = True) -> BoxFile:
    """Without `finds_names`, YOLO's classes stay numbers."""
    if not path.exists():
        raise PartError(f"--boxes {path} does not exist.")
    if path.is_dir():
        return read_yolo(path, [file for file in files_under(path) if is_yolo_text(file)], finds_names)
    if is_yolo_text(path):
        return read_yolo(path.parent, [path], finds_names)
    found = read_file(media_table(path), encoding=encoding)
    if isinstance(found, BoxFile):
        return found
    if len(found) != 1:
        raise PartError(
            f"{path} is neither the JSON of MegaDetector, SpeciesNet, COCO or Label Studio, nor one table with a "
            "photograph's file name in each row."
        )
    return _from_annotations(path, found[0]) if isinstance(found[0], Annotations) else _from_table(found[0])


def _from_annotations(path: Path, sheet: Annotations) -> BoxFile:
    box_file = BoxFile(path, sheet.kind, {}, names_lack_extensions=not any(map(names_image, sheet.values(0))))
    links: dict[str, str] = {}
    for annotation, label in zip(sheet.annotations, sheet.values(1), strict=True):
        upload = UPLOAD.search(annotation.file)
        name = upload[1] if upload else annotation.file
        if links.setdefault(name, annotation.file) != annotation.file:
            raise PartError(f"{path} has two uploads called {name}, so their boxes cannot be told apart.")
        is_unseen = not (label or annotation.box or sheet.omits_only_the_empty)
        _add(box_file, name, annotation.box, label, annotation.left_out or ("it has no label" if is_unseen else ""))
        if annotation.left_out:
            box_file.left_out.append(f"x {annotation.left_out}")
    return box_file


def _add(box_file: BoxFile, name: str, box: Detection | None, label: str, fault: str) -> None:
    """A photograph that shows something, and has no box that can be used, must not be called empty."""
    detections = box_file.detections.setdefault(name, [])
    if box and not fault:
        detections.append(box._replace(category=sys.intern(box.category or label)))
        box_file.failures.pop(name, None)
    elif not detections and (fault or label.lower() not in ("", "empty", "blank", "empty (no box)")):
        box_file.failures[name] = fault or f"it has the label {label!r} without a box"


def _from_table(sheet: Sheet) -> BoxFile:
    others = [row for row in sheet.rows if not any(map(names_image, row.cells))]  # such as a total or a note
    sheet.rows = [row for row in sheet.rows if any(map(names_image, row.cells))]
    boxes = find_box_columns(sheet)
    if boxes is None:
        raise PartError(
            f"{sheet.path} has no columns for a box. Head them box_x, box_y, box_width and box_height, or xmin, ymin, "
            f"xmax and ymax. It has {some_of(sheet.header or ['no headings'], 12)}."
        )
    path = _path_column(sheet)
    category = sheet.column(*(name for name in _CATEGORY_COLUMNS if sheet.column(name) != path))
    used = {path, sheet.folder_column(path), category, boxes.confidence_column, *boxes.used}
    unused = [column for column in range(len(sheet.header)) if column not in used and any(sheet.values(column))]
    for (heading, pattern), column in zip(_SOUNDS_LIKE.items(), (boxes.confidence_column, category), strict=True):
        alike = [sheet.header[c] for c in unused if re.search(pattern, key_of(sheet.header[c]))]
        if alike and column is None and not sheet.is_from_predict:
            raise PartError(
                f"{sheet.path}: the column {alike[0]!r} may say which boxes to keep. If it is the detector's, head it "
                f"{heading}. If not, delete it."
            )

    box_file = BoxFile(sheet.path, "", {}, lists_every_photograph=False)
    box_file.left_out = ["in a row that names no image"] * len(others)
    place, error = sheet.column(*_PLACE_COLUMNS), sheet.column("error")
    place_of: dict[str, str] = {}
    for row, name, box in zip(sheet.rows, sheet.paths(path), boxes.detections(), strict=True):
        if box and box.confidence is None and boxes.confidence_column is not None and not sheet.is_from_predict:
            raise PartError(f"{sheet.place(row)}: the box has no confidence. Write 1 for one that a person drew.")
        if place_of.setdefault(name, row.cell(place)) != row.cell(place):
            raise PartError(f"{sheet.place(row)}: {name} is the name of a file at two sites. Give each its folder.")
        _add(box_file, original_text(name), box, original_text(row.cell(category)), row.cell(error))
        box_file.lists_every_photograph |= box is None
    box_file.kind = f"a table with {boxes}"
    for role, column in ("its confidence", boxes.confidence_column), ("its category", category):
        box_file.kind += "" if column is None else f", {role} from {sheet.heading(column)!r}"
    if unused:
        box_file.kind += f". Not used: {some_of([repr(sheet.heading(column)) for column in unused], 12)}"
    return box_file


def _path_column(sheet: Sheet) -> int:
    with_images = [column for column in range(len(sheet.header)) if any(map(names_image, sheet.values(column)[:200]))]
    headed = [column for name in PATH_COLUMNS if (column := sheet.column(name)) in with_images]
    if not headed and len(with_images) != 1:
        raise PartError(f"{sheet.path}: cannot tell which column names the photographs. Head it path.")
    return [*headed, *with_images][0]
