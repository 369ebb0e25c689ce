"""Turns a data set of photographs into one of boxes."""

from dataclasses import replace
from pathlib import Path

from ....datasets.catalog import Catalog, Problem
from ....datasets.reading import NONE, Reading
from ....photos.boxes import with_box
from ....photos.images import UnreadableImage, image_size
from ....utils.errors import PartError, flag
from ...tables.detections import BoxOutside, Detection
from ...tables.examples import examples_of, with_examples
from ..standards.records import BoxFile
from .matching import match_boxes


def box_path(root: Path, path: str, detection: Detection, source: object) -> str:
    """A file that cannot be opened keeps its own path, under which it is reported later."""
    try:
        return with_box(path, detection.placed_in(image_size(root / path)))
    except UnreadableImage:
        return path
    except BoxOutside as fault:
        raise PartError(
            f"{source}: in {path}, {fault}. Correct it, or take the photographs whole with {flag('boxes', NONE)}."
        ) from None


def cropped_to(catalog: Catalog, box_file: BoxFile, reading: Reading) -> Catalog:
    """Each of a detector's boxes takes the label, the split and the group of its photograph."""
    photographs = {str(catalog.root / photo.path): photo.path for photo in catalog.photos()}
    categories = [name.strip() for name in (reading.box_categories or "").split(",") if name.strip()]
    matched = match_boxes(box_file, photographs, reading.box_threshold, categories)
    boxes, groups, problems = [], {}, list(catalog.problems)
    for path, split, name in examples_of(catalog):
        file = str(catalog.root / path)
        if not matched.detections.get(file):
            problems.append(Problem(path, f"{matched.unexamined.get(file, 'without a box')}; left out"))
        for detection in matched.detections.get(file, []):
            box = box_path(catalog.root, path, detection, box_file.path)
            boxes.append((box, split, name))
            if path in catalog.groups:
                groups[box] = catalog.groups[path]
    if not boxes:
        raise PartError(" ".join([f"No photograph of {catalog.root} has a box.", *matched.notes]))
    notes = [*catalog.notes, *matched.notes, "Each box takes the label of its photograph."]
    used = {name for _, _, name in boxes}
    if gone := [name for name in catalog.classes if name not in used]:  # such as a folder of frames that show nothing
        notes.append(f"These classes have no box, and are left out: {', '.join(gone)}.")
    cropped = replace(catalog, groups=groups, problems=problems, notes=notes, banner=0)
    return with_examples(cropped, dict.fromkeys(boxes), () if gone else catalog.classes)
