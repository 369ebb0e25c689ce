"""Turns a data set of photographs into one of boxes."""

from dataclasses import replace
from pathlib import Path

from ....datasets.catalog import Catalog, Photo, Problem
from ....datasets.reading import NONE, Reading
from ....photos.boxes import with_box
from ....photos.images import UnreadableImage, image_size
from ....utils.errors import PartError, flag
from ...tables.detections import BoxOutside, Detection
from ..classes import renamed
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
    splits, groups, problems = {}, {}, list(catalog.problems)
    for split, photos in catalog.splits.items():
        boxes = []
        for path, label in photos:
            file = str(catalog.root / path)
            if not matched.detections.get(file):
                problems.append(Problem(path, f"{matched.unexamined.get(file, 'without a box')}; left out"))
            for detection in matched.detections.get(file, []):
                boxes.append(Photo(box_path(catalog.root, path, detection, box_file.path), label))
                if path in catalog.groups:
                    groups[boxes[-1].path] = catalog.groups[path]
        if boxes:
            splits[split] = list(dict.fromkeys(boxes))
    if not splits:
        raise PartError(" ".join([f"No photograph of {catalog.root} has a box.", *matched.notes]))
    notes = [*catalog.notes, *matched.notes, "Each box takes the label of its photograph."]
    cropped = replace(catalog, splits=splits, groups=groups, problems=problems, notes=notes, banner=0)
    return _without_empty_classes(cropped)


def _without_empty_classes(catalog: Catalog) -> Catalog:
    """Such as a folder of frames that show nothing."""
    used = {catalog.classes[photo.label] for photo in catalog.photos()}
    if not (gone := [name for name in catalog.classes if name not in used]):
        return catalog
    catalog.notes.append(f"These classes have no box, and are left out: {', '.join(gone)}.")
    return renamed(catalog, {name: name for name in used})
