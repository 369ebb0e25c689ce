"""A data set in YOLO's layout: beside each photograph, or in labels/, a text file with its labelled boxes."""

import re
from pathlib import Path

from ...datasets.catalog import Catalog, Problem
from ...datasets.readers.match import Match
from ...datasets.reading import Reading
from ...datasets.survey import Survey, split_in, splits_named_by
from ...photos.files import natural
from ...utils.errors import PartError, flag
from ..tables.examples import with_examples
from ..tables.sheets import read_sheets
from .boxes.cropping import box_path
from .boxes.matching import match_boxes
from .classes import class_of_each_image
from .file_names import FileNames
from .paths import folded, stem_of
from .standards.records import BoxFile
from .standards.yolo import is_yolo_text, read_yolo, settings_in


def recognise(survey: Survey, reading: Reading) -> Match | None:
    if reading.boxes is not None:
        return None
    stems = {folded(stem_of(path)) for path in survey.images}
    files = [survey.root / path for path in survey.others if path.endswith(".txt") and folded(stem_of(path)) in stems]
    if not files or not all(map(is_yolo_text, files[:20])):
        return None
    declares_classes = len(settings_in(survey.root).get("names", ())) > 1
    if not reading.layout and not declares_classes and class_of_each_image(survey):
        note = f"The boxes in its text files are not used. To crop to them, pass {flag('boxes', survey.root)}."
        survey.notes += [] if note in survey.notes else [note]
        return None
    return Match(
        "it has YOLO's text files",
        lambda level: read_labelled_boxes(survey, read_yolo(survey.root, files, finds_names=not reading.names)),
    )


def read_labelled_boxes(survey: Survey, box_file: BoxFile) -> Catalog:
    if not box_file.holds_labels:
        raise PartError(
            f"The boxes in {box_file.path} are a detector's, or of one class, so they are no labels. Put the "
            f"photographs into class folders, or name a table of labels, and pass {flag('boxes', box_file.path)}."
        )
    photographs = {str(survey.root / path): path for path in survey.images}
    matched = match_boxes(box_file, photographs, categories=sorted(box_file.categories))
    split_of = _splits(survey, matched.notes)

    examples, problems = [], []
    for file, path in photographs.items():
        if path not in split_of or not matched.detections.get(file):
            problems.append(Problem(path, f"{'without a box' if path in split_of else 'in no list'}; left out"))
            continue
        for detection in matched.detections[file]:
            examples.append((box_path(survey.root, path, detection, box_file.path), split_of[path], detection.category))
    catalog = Catalog("yolo", survey.root, [], {}, problems, notes=matched.notes)
    used = {detection.category for detections in matched.detections.values() for detection in detections}
    return with_examples(catalog, dict.fromkeys(examples), sorted(used, key=natural))  # Two boxes may round alike.


def _splits(survey: Survey, notes: list[str]) -> dict[str, str]:
    """By path: from the lists, or else from the folders. Beside a list for training, the rest is in no split."""
    declared = _declared_splits(survey.root)
    lists = {}
    for path in survey.others:
        split = declared.get(f"/{path}/") or split_in(stem_of(path))
        if split and path.endswith(".txt") and path.count("/") < 3 and not is_yolo_text(survey.root / path):
            lists[path] = split
    if "val" in lists.values():  # Lists for train and for val say more than their union.
        lists = {path: split for path, split in lists.items() if stem_of(path).lower() != "trainval"} or lists

    split_of: dict[str, str] = {}
    files = FileNames(survey)
    for name, split in lists.items():
        for sheet in read_sheets(survey.root / name, files.is_image):
            notes.append(f"{name} lists the {split} split.")
            for row in sheet.rows:
                image = files.find(row.cells[0], name, split, None) if files.is_image(row.cells[0]) else ""
                if image is None:
                    raise PartError(f"{sheet.place(row)}: there is no {row.cells[0]} in {survey.root}.")
                if image and split_of.setdefault(image, split) != split:
                    raise PartError(
                        f"{sheet.place(row)}: {image} is in the {split_of[image]} split too. Keep it in one."
                    )

    has_training_list = "train" in split_of.values()
    of_folder = splits_named_by(step for folder in survey.folders for step in folder.split("/"))
    for path in survey.images:
        named = [declared[folder] for folder in sorted(declared, key=len, reverse=True) if folder in f"/{path}"]
        by_folder = next(filter(None, [*named, *map(of_folder.get, path.split("/")[:-1])]), "train")
        if by_folder != "train" or not has_training_list:
            split_of.setdefault(path, by_folder)
    return split_of


def _declared_splits(root: Path) -> dict[str, str]:
    """The split of each folder or list that data.yaml names, as /PATH/. One that is also train's stays train."""
    settings, declared = settings_in(root), dict[str, str]()
    for split in "train", "val", "test":
        places = settings.get(split) or []
        for place in places if isinstance(places, list) else [places]:
            steps = [step for step in re.split(r"[/\\]", str(place)) if step not in ("", ".", "..")]
            declared.setdefault("/".join(["", *steps, ""]), split)
    return declared
