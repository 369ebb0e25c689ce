"""Photographs whose labels or splits are declared in files. One mechanism, whatever tool wrote them."""

import re
import unicodedata
from collections import Counter
from dataclasses import replace

from ...datasets.catalog import Catalog, Problem
from ...datasets.names import Spellings, class_key
from ...datasets.readers.benchmarks.aircraft import BANNER
from ...datasets.readers.match import Match
from ...datasets.reading import NONE, Reading
from ...datasets.survey import Survey, exact_split, name_of, split_in, splits_named_by
from ...utils.errors import PartError, counted, flag, some_of
from ..tables.cells import key_of
from ..tables.examples import with_examples
from ..tables.predictions import is_untouched
from ..tables.rows import Row
from ..tables.sheets import Sheet
from ..tables.spellings import commonest_spellings
from . import yolo
from .class_names import name_the_numbers
from .classes import class_of_each_image
from .columns import choose_column, one_to_one, why_not_one_hot
from .entries import Entry, LabelFile, label_file
from .file_names import FileNames
from .label_files import find_label_files
from .merging import each_box, merge_entries
from .paths import folder_of, stem_of, wrapping_folders

_LIKE_A_GROUP = re.compile(
    r"group|burst|shoot|session|specimen|observation|occurrence|seq|event|individual|subject|patient|lesion|site"
    r"|location|station|camera|deployment|video|clip|source|original|parent|batch|.id$"
)


def recognise(survey: Survey, reading: Reading) -> Match | None:
    files, spare = find_label_files(survey, reading)
    if not (reading.table or reading.layout):
        if all(file.columns.labels is None for file in files) and yolo.recognise(survey, reading):
            return None  # They give YOLO's splits.
        files = _those_to_use(files, survey)
    if not files:
        return None
    names = list(dict.fromkeys(file.name for file in files))
    return Match(
        f"{some_of(names)} {'lists' if len(names) == 1 else 'list'} its images",
        lambda level: as_aircraft(_read(survey, files, spare, reading)),
        names,
    )


def _those_to_use(files: list[LabelFile], survey: Survey) -> list[LabelFile]:
    """What a file declares comes before what the folders suggest. The survey notes the files that are not used."""
    class_of = class_of_each_image(survey) if files else {}
    listed = {entry.path for file in files for entry in file.entries if entry.exists}
    in_splits = {entry.path for file in files for entry in file.entries if entry.split}
    used, in_class_folders = [], []
    for file in files:
        paths, labels = {entry.path for entry in file.entries}, {entry.label for entry in file.entries} - {None}
        is_a_side_list = not (file.sheet.header or exact_split(stem_of(file.name)))
        if in_splits and in_splits.isdisjoint(paths) and not labels:
            reason = "it has no column of labels, and lists no photograph of the splits"
        elif is_a_side_list and class_of.get(min(paths)) in file.name.split("/")[:-1]:
            in_class_folders.append(file.name)
            continue
        elif file.columns.boxes and len(labels) == 1 and class_of:
            reason = f"its boxes are all of one class. To crop the photographs to them, pass {flag('boxes', file.name)}"
        elif is_untouched(file.sheet.path) and (paths.isdisjoint(listed) or labels & set(class_of.values())):
            reason = "it is just as `predict` wrote it"
        else:
            _require_one_reading(file, survey, class_of, 2 * len(listed) >= len(survey.images))
            used.append(file)
            continue
        survey.notes.append(f"{file.name} is not used, since {reason}.")
    if in_class_folders:
        survey.notes.append(f"Lists inside the class folders are not used: {some_of(in_class_folders)}.")
    return used


def _require_one_reading(file: LabelFile, survey: Survey, class_of: dict[str, str], most_are_listed: bool) -> None:
    """Where both the file and the folders could give the classes, the user is asked."""
    present = [entry for entry in file.entries if entry.exists]
    in_both = [entry for entry in present if entry.label and entry.path in class_of]
    labels, folders = [entry.label for entry in in_both], [class_of[entry.path] for entry in in_both]
    declares_more = any(entry.split or entry.group for entry in present)
    agrees = one_to_one(labels, folders) and (file.columns.label_is_named or not file.columns.spare)
    overrules_folders = labels != folders and not set(labels).isdisjoint(class_of.values())
    if overrules_folders and file.sheet.column("score") is not None:  # It may hold a model's answers.
        is_settled = False
    elif in_both and len(set(folders)) == 1 < len(set(labels)) and any(map(split_in, class_of.values())):
        is_settled = True  # As pics beside test_pics: those are no classes.
    elif most_are_listed:
        is_settled = file.columns.label_is_named or (bool(present) and agrees) or (declares_more and not in_both)
    else:
        is_settled = declares_more and (agrees or not in_both)
    if class_of and not is_settled:
        raise PartError(
            f"{survey.root} can be read in two ways. "
            f"{flag('table', file.name)} takes the labels from that file, which names "
            f"{len(present):,} of the {len(survey.images):,} images. "
            f"{flag('layout', 'folders')} takes the folders as the classes "
            f"({some_of(sorted(set(class_of.values())))})."
        )


def _read(survey: Survey, files: list[LabelFile], spare: list[str], reading: Reading) -> Catalog:
    notes = _how_they_are_read(files, reading)
    notes += name_the_numbers(survey, files, spare, reading)
    if not reading.layout and (from_folders := _training_folders(survey, files)):
        files = [*files, from_folders]
        notes.append("The training photographs take their classes from their folders.")
    notes += _spell_each_class_one_way(files)
    for file in files:
        if not file.columns.splits and reading.split_column != NONE:
            _split_by_folder(file)
    entry_of = merge_entries(survey, files)
    _label_by_folder(entry_of, files, reading)

    examples = [example for entry in entry_of.values() for example in each_box(survey, entry)]
    labelled = [entry for entry in examples if entry.label]
    if not (reading.group_column or reading.group_level or reading.no_groups):
        _require_groups_of_photographs(files, labelled)

    left_out = [path for path in survey.images if path not in entry_of or not entry_of[path].label]
    if not (reading.table or reading.layout):
        _require_no_unread_split(survey, left_out, labelled)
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
        notes.append(f"{counted(whole, 'photograph is', 'photographs are')} taken whole, for want of a box.")
    if missing := [entry.path for entry in labelled if not entry.exists]:
        notes.append(f"{counted(len(missing), 'row has', 'rows have')} no image, such as {some_of(missing)}.")
    groups = {entry.path: entry.group for entry in labelled if entry.group}
    catalog = Catalog("table", survey.root, [], {}, problems, groups=groups, notes=notes)
    return with_examples(catalog, sorted((entry.path, entry.split or "train", str(entry.label)) for entry in labelled))


def _training_folders(survey: Survey, files: list[LabelFile]) -> LabelFile | None:
    """As one more table, where the others label only val or test photographs, as Tiny ImageNet's does."""
    entries = [entry for file in files for entry in file.entries]
    if any(entry.split in (None, "train") for entry in entries):
        return None
    class_of = class_of_each_image(survey, "train")
    if not class_of or any(entry.path in class_of for entry in entries):
        return None
    spellings = Spellings(class_of.values())
    if strays := sorted({entry.label for entry in entries if entry.label and not spellings.find(entry.label)}):
        raise PartError(f"{files[0].sheet.path} has classes that the training folders lack: {some_of(strays)}.")
    rows = [Row(number, list(pair)) for number, pair in enumerate(class_of.items(), 1)]
    sheet = Sheet(survey.root, ["path", "label"], rows, unit="photograph")
    return label_file("", sheet, "train", FileNames(survey), Reading(label_column="label"))


def _how_they_are_read(files: list[LabelFile], reading: Reading) -> list[str]:
    notes = [f"{file.name}: {file.columns.said}." for file in files[:4] if file.sheet.header]
    if unused := list(dict.fromkeys(repr(file.sheet.heading(c)) for file in files for c in file.columns.spare)):
        notes.append(f"These columns are not used: {some_of(unused, 12)}.")
    for file in files:
        if file.sheet.path.name != name_of(file.name):
            notes.append(f"{file.name} takes its labels from {file.sheet.path.name}.")
        if file.columns.unused_boxes:
            notes.append(f"{file.name} {file.columns.unused_boxes}.")
    if not (reading.group_column or reading.group_level or reading.no_groups):
        likely = (file.sheet.heading(c) for file in files for c in file.columns.spare if _may_hold_groups(file, c))
        for heading in dict.fromkeys(likely):
            notes.append(
                f"The column {heading!r} is not used. If photographs that share its value belong together, pass "
                f"{flag('group-column', heading)}, or the score may be too good."
            )
    return notes


def _may_hold_groups(file: LabelFile, column: int) -> bool:
    """Its heading says so, and its values repeat and part some class."""
    filled = [(e.label, value) for e, value in zip(file.entries, file.sheet.values(column), strict=True) if value]
    repeats = len({value for _, value in filled}) < len(filled)
    parts_a_class = len(set(filled)) > len({label for label, _ in filled})
    return repeats and parts_a_class and bool(_LIKE_A_GROUP.search(key_of(file.sheet.heading(column))))


def _require_groups_of_photographs(files: list[LabelFile], entries: list[Entry]) -> None:
    """A column headed `group` may as well hold groups of classes, such as Blackbirds and Cormorants."""
    grouped = [entry for entry in entries if entry.group]
    groups_of_class = Counter(label for label, _ in {(entry.label, entry.group or entry.path) for entry in entries})
    holds_whole_classes = 2 * list(groups_of_class.values()).count(1) > len(groups_of_class)
    for file in files if holds_whole_classes and len(grouped) > len(groups_of_class) else ():
        if key_of(heading := file.columns.group_heading).startswith("group"):
            raise PartError(
                f"{file.sheet.path}: most classes have one value in {heading!r}, such as {grouped[0].group!r}. If it "
                f"names a specimen or a shoot, whose photographs cannot score each other, pass "
                f"{flag('group-column', heading)}. If it names a kind of class, pass {flag('group-column', NONE)}."
            )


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
    paths = [entry.path for entry in file.entries]
    above = wrapping_folders(paths)
    folders = [next((name for name in p.split("/")[:-1] if split_in(name) and name not in above), "") for p in paths]
    named = [(folder, entry) for folder, entry in zip(folders, file.entries, strict=True) if folder]
    are_classes = all(class_key(name) == class_key(e.label or name_of(folder_of(e.path))) for name, e in named)
    if are_classes and (file.columns.labels or len(named) < len(folders)):
        return
    split_of = splits_named_by(folders if all(folders) else filter(exact_split, folders))
    of_file = file.entries[0].split  # train.csv may list the images of train/ and of val/.
    if of_file is None or (of_file == "train" and "train" in split_of.values()):
        for folder, entry in named:
            entry.split = split_of.get(folder, entry.split)


def _label_by_folder(entry_of: dict[str, Entry], files: list[LabelFile], reading: Reading) -> None:
    """Files that list paths alone take their labels from the class folders."""
    known_labels = {entry.label for entry in entry_of.values() if entry.label}
    bare_lists = [file for file in files if file.columns.labels is None]
    unlabelled = [entry_of[e.path] for file in bare_lists for e in file.entries if not entry_of[e.path].label]
    folders = [unicodedata.normalize("NFC", name_of(folder_of(entry.path))) for entry in unlabelled]
    look_like_classes = len(set(folders)) > 1 and all(folders) and not all(map(split_in, folders))
    may_have_labels = not reading.label_column and any(file.columns.spare for file in bare_lists)
    if set(folders) <= known_labels if known_labels else look_like_classes and not may_have_labels:
        for entry, folder in zip(unlabelled, folders, strict=True):
            entry.label = folder
        return
    for file in bare_lists:
        if any(entry.split != "test" and not entry_of[entry.path].label for entry in file.entries):
            if file.columns.spare:
                more = f", or {flag('label-column', NONE)} for the folders" if look_like_classes else ""
                more += f"{why_not_one_hot(file.sheet, file.columns.spare)}. The table gives {file.columns.said}"
                raise choose_column(file.sheet, "label", file.columns.spare, more)
            if not known_labels or any(entry.split for entry in file.entries):
                raise PartError(
                    f"{file.sheet.path} lists images without labels, and they are not in class folders. "
                    "Add a label column."
                )


def _require_no_unread_split(survey: Survey, left_out: list[str], labelled: list[Entry]) -> None:
    spellings = Spellings({str(entry.label) for entry in labelled})
    splits = {entry.split or "train" for entry in labelled}
    for path in left_out:
        *above, folder = ["", *path.split("/")[:-1]]
        split = next((split for name in above if (split := split_in(name))), None)
        if split and split not in splits and spellings.find(folder):
            raise PartError(
                f"{survey.root / path} lies in a class folder of a {split} split, which no label file lists. "
                f"Add it to the table, read the folders with {flag('layout', 'folders')}, "
                f"or leave it out with {flag('layout', 'table')}."
            )


def as_aircraft(catalog: Catalog) -> Catalog:
    """Give label tables the official order and splits if they are Aircraft's, and otherwise leave them."""
    if len(catalog.classes) != 100 or "test" not in catalog.splits:
        return catalog
    from mmpretrain.datasets.categories import FGVCAIRCRAFT_CATEGORIES  # here, since it brings torch

    if sorted(catalog.classes) != sorted(FGVCAIRCRAFT_CATEGORIES):
        return catalog
    catalog = catalog.with_classes(FGVCAIRCRAFT_CATEGORIES)
    trainval = [*catalog.splits.get("train", []), *catalog.splits.get("val", [])]
    return replace(catalog, layout="aircraft", splits=dict(train=trainval, test=catalog.splits["test"]), banner=BANNER)
