"""Photographs whose labels or splits are declared in files. One mechanism, whatever tool wrote them."""

import re
import unicodedata
from collections import defaultdict

from ...datasets.catalog import Catalog, Photo, Problem
from ...datasets.names import Spellings, class_key, commonest_spellings
from ...datasets.readers.benchmarks.aircraft import as_aircraft
from ...datasets.readers.folders import CONTAINER, class_of_each_image
from ...datasets.readers.match import Match
from ...datasets.reading import NONE, Reading
from ...datasets.survey import Survey, exact_split, name_of, split_in, stem_of
from ...photos.files import natural
from ...utils.errors import PartError, flag, some_of
from ..tables.predictions import looks_edited
from . import mixed_splits, yolo
from .class_names import name_the_numbers
from .columns import one_to_one, unused_group_columns
from .label_files import Entry, LabelFile, find_label_files, require_label_column
from .merging import each_box, merge_entries


def recognise(survey: Survey, reading: Reading) -> Match | None:
    search = find_label_files(survey, reading)
    survey.notes += search.notes
    files = search.label_files
    are_bare_lists = all(file.columns.labels is None for file in files)
    if are_bare_lists and not (reading.table or reading.layout) and yolo.recognise(survey, reading):
        return None  # They give YOLO's splits.
    if not reading.layout and (match := mixed_splits.recognise(survey, files, search.spare, reading)):
        return match
    if not (reading.table or reading.layout):
        files = _those_over_the_folders(files, survey)
    if not files:
        return None
    names = list(dict.fromkeys(file.name for file in files))
    return Match(
        f"{some_of(names)} {'lists' if len(names) == 1 else 'list'} its images",
        lambda level: as_aircraft(_read(survey, files, search.spare, reading)),
        names,
    )


def _those_over_the_folders(files: list[LabelFile], survey: Survey) -> list[LabelFile]:
    """What a file declares comes before what the folders suggest. The survey notes the files that are not used."""
    listed = {entry.path for file in files for entry in file.entries if entry.exists}
    most_are_listed = 2 * len(listed) >= len(survey.images)
    used = []
    for file in files:
        if reason := _reason_to_pass_over(file, survey, most_are_listed):
            survey.notes.append(f"{file.name} is not used, since {reason}.")
        else:
            used.append(file)
    return used


def _reason_to_pass_over(file: LabelFile, survey: Survey, most_are_listed: bool) -> str | None:
    """None if the file is used. Where both it and the folders could be meant, the user is asked."""
    present = [entry for entry in file.entries if entry.exists]
    if file.holds_predictions and not present:
        return "it holds predictions for other photographs"
    if file.columns.label_is_named and not file.holds_predictions and most_are_listed:
        is_of_one_kind = file.columns.boxes and len({entry.label for entry in file.entries if entry.label}) == 1
        if is_of_one_kind and class_of_each_image(survey):
            return f"its boxes are all of one class. To crop the photographs to them, pass {flag('boxes', file.name)}"
        return None
    folder_of = class_of_each_image(survey)
    if not folder_of:
        return None

    in_both = [entry for entry in present if entry.label and entry.path in folder_of]
    labels = [entry.label for entry in in_both]
    folders = [folder_of[entry.path] for entry in in_both]
    if file.holds_predictions:
        if not set(labels) & set(folder_of.values()):  # The folders are not these classes.
            return None
        is_corrected = re.search("(?i)label|correct", stem_of(file.name)) or looks_edited(file.sheet.path)
        if labels == folders or not is_corrected:
            return "it holds predictions"
    else:
        in_one_folder = len(set(folders)) == 1 and len(set(labels)) > 1
        if in_one_folder and any(map(split_in, folder_of.values())):  # As pics beside test_pics: they are splits.
            return None
        declares_more = any(entry.split or entry.group for entry in file.entries)
        agrees = one_to_one(labels, folders)
        if present and agrees and not file.columns.spare and (most_are_listed or declares_more):
            return None
        if present and not in_both and declares_more:
            return None
    raise PartError(
        f"{survey.root} can be read in two ways. "
        f"{flag('table', file.name)} takes the labels from that file, which names "
        f"{len(present):,} of the {len(survey.images):,} images. "
        f"{flag('layout', 'folders')} takes the folders as the classes "
        f"({some_of(sorted(set(folder_of.values())))})."
    )


def _read(survey: Survey, files: list[LabelFile], spare: list[str], reading: Reading) -> Catalog:
    files = _without_trainval(files)
    notes = _how_they_are_read(files, reading)
    notes += name_the_numbers(survey, files, spare, reading)
    notes += _spell_each_class_one_way(files)
    for file in files:
        if not file.columns.splits and reading.split_column != NONE:
            _split_by_folder(file)
    entry_of = merge_entries(survey, files)
    _label_by_folder(entry_of, files)

    examples = [example for entry in entry_of.values() for example in each_box(survey, entry)]
    labelled = [entry for entry in examples if entry.label]
    classes = sorted({str(entry.label) for entry in labelled}, key=natural)
    labels = {name: label for label, name in enumerate(classes)}
    splits = defaultdict(list)
    for entry in sorted(labelled, key=lambda entry: entry.path):
        splits[entry.split or "train"].append(Photo(entry.path, labels[str(entry.label)]))

    left_out = [path for path in survey.images if path not in entry_of or not entry_of[path].label]
    if not (reading.table or reading.layout):
        _require_no_unread_split(survey, left_out, classes, set(splits))
    problems = [problem for file in files for problem in file.problems]
    explained = {problem.path for problem in problems}
    problems += [
        Problem(path, "without a label; left out" if path in entry_of else "not in the label table; left out")
        for path in left_out
        if path not in explained
    ]
    unlabelled_boxes = [entry.path for entry in examples if entry.detection and not entry.label]
    problems += [Problem(path, "a box without a label; left out") for path in unlabelled_boxes]
    if not labelled and problems:
        raise PartError(f"{files[0].sheet.path} labels no photograph. {problems[0].path}: {problems[0].problem}.")
    if 0 < (whole := sum(not entry.detection for entry in labelled)) < len(labelled):
        notes.append(f"{whole:,} photographs have a label and no box, and are taken whole.")
    if missing := [entry.path for entry in labelled if not entry.exists]:
        notes.append(f"{len(missing):,} rows have no image, such as {some_of(missing)}.")
    groups = {entry.path: entry.group for entry in labelled if entry.group}
    return Catalog("table", survey.root, classes, dict(splits), problems, groups=groups, notes=notes)


def _without_trainval(files: list[LabelFile]) -> list[LabelFile]:
    """Lists for train and for val say more than their union."""
    others = [file for file in files if stem_of(file.name).lower() != "trainval"]
    has_both = {"train", "val"} <= {exact_split(stem_of(file.name)) for file in others}
    return others if has_both else files


def _how_they_are_read(files: list[LabelFile], reading: Reading) -> list[str]:
    notes = [f"{file.name}: {file.columns.said}." for file in files[:4] if file.sheet.header]
    if unused := list(dict.fromkeys(repr(file.sheet.heading(c)) for file in files for c in file.columns.unused)):
        notes.append(f"These columns are not used: {some_of(unused, 12)}.")
    for file in files:
        if file.sheet.path.name != name_of(file.name):
            notes.append(f"{file.name} takes its labels from {file.sheet.path.name}.")
        if file.columns.unused_boxes:
            notes.append(f"{file.name} {file.columns.unused_boxes}.")
    if not (reading.group_column or reading.group_level or reading.no_groups):
        for heading in dict.fromkeys(h for file in files for h in unused_group_columns(file.sheet, file.columns)):
            notes.append(
                f"The column {heading!r} is not used. If photographs that share its value belong together, pass "
                f"{flag('group-column', heading)}, or the score may be too good."
            )
    return notes


def _spell_each_class_one_way(files: list[LabelFile]) -> list[str]:
    """In place. Returns a note on the spellings that gave way."""
    entries = [entry for file in files for entry in file.entries if entry.label]
    commonest = commonest_spellings(str(entry.label) for entry in entries)
    for entry in entries:
        entry.label = commonest[str(entry.label)]
    changed = [f"{name!r} is {usual!r}" for name, usual in commonest.items() if name != usual]
    return [f"Each class takes its commonest spelling: {some_of(changed, 5)}."] if changed else []


def _split_by_folder(file: LabelFile) -> None:
    """The first folder of each path that names a split gives it, unless those folders are the classes."""
    folders = [next((name for name in entry.path.split("/")[:-1] if split_in(name)), "") for entry in file.entries]
    is_a_class = any(
        folder and class_key(folder) == class_key(entry.label or "")
        for folder, entry in zip(folders, file.entries, strict=True)
    )
    if is_a_class and not all(folders):
        return
    folder_splits = {split_in(folder) for folder in folders if folder}
    file_split = file.entries[0].split
    if file_split is None:
        folders_decide = len(folder_splits) > 1 or any(map(exact_split, folders))
    else:  # train.csv may list the images of train/ and of val/.
        folders_decide = file_split == "train" and "train" in folder_splits
    if folders_decide:
        for entry, folder in zip(file.entries, folders, strict=True):
            entry.split = split_in(folder) or entry.split


def _label_by_folder(entry_of: dict[str, Entry], files: list[LabelFile]) -> None:
    """Files that list paths alone take their labels from the class folders."""
    known_labels = {entry.label for entry in entry_of.values() if entry.label}
    bare_lists = [file for file in files if file.columns.labels is None]
    unlabelled = [entry_of[e.path] for file in bare_lists for e in file.entries if not entry_of[e.path].label]
    folders = [unicodedata.normalize("NFC", name_of(entry.path.rpartition("/")[0])) for entry in unlabelled]
    are_classes = set(folders) <= known_labels if known_labels else _look_like_classes(folders)
    if are_classes:
        for entry, folder in zip(unlabelled, folders, strict=True):
            entry.label = folder
        return
    for file in bare_lists:
        if any(entry.split != "test" and not entry_of[entry.path].label for entry in file.entries):
            require_label_column(file)
            if not known_labels or any(entry.split for entry in file.entries):
                raise PartError(
                    f"{file.sheet.path} lists images without labels, and they are not in class folders. "
                    "Add a label column."
                )


def _look_like_classes(folders: list[str]) -> bool:
    if len(set(folders)) < 2 or all(map(split_in, folders)):
        return False
    return all(folder and not CONTAINER.fullmatch(folder) for folder in folders)


def _require_no_unread_split(survey: Survey, left_out: list[str], classes: list[str], splits: set[str]) -> None:
    spellings = Spellings(classes)
    for path in left_out:
        *above, folder = ["", *path.split("/")[:-1]]
        split = next((split for name in above if (split := split_in(name))), None)
        if split and split not in splits and spellings.find(folder):
            raise PartError(
                f"{survey.root / path} lies in a class folder of a {split} split, which no label file lists. "
                f"Add it to the table, read the folders with {flag('layout', 'folders')}, "
                f"or leave it out with {flag('layout', 'table')}."
            )
