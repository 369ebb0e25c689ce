"""Photographs whose labels or splits are declared in files. One mechanism, whatever tool wrote them."""

import re
import unicodedata
from collections import defaultdict

from ...errors import PartError, some_of
from ...formats.outputs import looks_edited
from ..catalog import Catalog, Photo, Problem, natural
from ..reading import NONE, Reading, flag
from ..survey import Survey, exact_split, folded, name_of, split_in, stem_of
from .aircraft import as_aircraft
from .class_names import by_number, find_names
from .columns import one_to_one, several_labels
from .folders import CONTAINER, read_folders
from .label_files import Entry, LabelFile, find_label_files, require_label_column
from .match import Match
from .sheets import whole_number


def recognise(survey: Survey, reading: Reading) -> Match | None:
    files, spare, notes = find_label_files(survey, reading)
    if not (reading.table or reading.layout):
        files = [file for file in files if _stands_over_the_folders(file, files, survey, reading, notes)]
    survey.notes += notes
    if not files:
        return None
    names = list(dict.fromkeys(file.name for file in files))
    return Match(
        f"{some_of(names)} {'lists' if len(names) == 1 else 'list'} its images",
        lambda level: as_aircraft(_read(survey, files, spare, reading)),
    )


def _class_folders(survey: Survey) -> dict[str, str]:
    """Each image's class, if the folders alone would give a reading."""
    try:
        catalog = read_folders(survey, Reading())
    except PartError:
        return {}
    top = "" if catalog.root == survey.root else catalog.root.relative_to(survey.root).as_posix() + "/"
    return {top + path: catalog.classes[label] for path, label in catalog.photos()} if len(catalog.classes) > 1 else {}


def _stands_over_the_folders(
    file: LabelFile, files: list[LabelFile], survey: Survey, reading: Reading, notes: list[str]
) -> bool:
    """What a file declares comes before what the folders suggest. Where it may be something else, the user is asked."""
    here = [entry for entry in file.entries if entry.exists]
    if file.holds_predictions and not here:
        notes.append(f"{file.name} is not used, since it holds predictions for other photographs.")
        return False
    covered = len({entry.path for each in files for entry in each.entries if entry.exists})
    sure = file.columns.label_is_named and not file.holds_predictions and 2 * covered >= len(survey.images)
    if sure or not (folders := _class_folders(survey)):
        return True
    pairs = [(entry.label, folders[entry.path]) for entry in here if entry.label and entry.path in folders]
    in_one_folder = len({folder for _, folder in pairs}) == 1 < len({label for label, _ in pairs})
    if in_one_folder and any(map(split_in, folders.values())) and not file.holds_predictions:
        return True  # As pics beside test_pics: the folders are splits.
    agrees = (
        not pairs
        or (one_to_one(*zip(*pairs, strict=True)) and not file.holds_predictions)
        or all(a == b for a, b in pairs)
    )
    if file.holds_predictions and not {label for label, _ in pairs} & set(folders.values()):
        return True  # The folders are not these classes.
    corrected = re.search("(?i)label|correct", stem_of(file.name)) or looks_edited(file.sheet.path)
    if file.holds_predictions and (agrees or not corrected):
        notes.append(f"{file.name} is not used, since it holds predictions.")
        return False
    declares = any(entry.split or entry.group for entry in file.entries)
    if here and agrees and not file.columns.spare and (2 * covered >= len(survey.images) or declares):
        return True
    if here and not pairs and declares:
        return True
    raise PartError(
        f"{survey.root} can be read in two ways. "
        f"{flag('table', file.name)} takes the labels from that file, which names "
        f"{len(here):,} of the {len(survey.images):,} images. "
        f"{flag('layout', 'folders')} takes the folders as the classes "
        f"({some_of(sorted(set(folders.values())))})."
    )


def _read(survey: Survey, files: list[LabelFile], spare: list[str], reading: Reading) -> Catalog:
    # Lists for train and val say more than their union.
    stems = {stem_of(file.name).lower() for file in files}
    if {"train", "val"} <= set(map(exact_split, stems - {"trainval"})):
        files = [file for file in files if stem_of(file.name).lower() != "trainval"]
    notes = [f"{file.name}: {file.columns.said}." for file in files[:4] if file.sheet.header]
    notes += [
        f"{file.name} is read as {file.sheet.encoding}. If names look wrong, pass --encoding."
        for file in files
        if not file.sheet.encoding.startswith(("utf", "ascii")) and not reading.encoding
    ]
    notes += _name_the_numbers(survey, files, spare, reading)
    for file in files:
        if not file.columns.splits and reading.split_column != NONE:
            _split_by_folder(file)
    merged = _merged(survey, files)
    _label_by_folder(survey, merged, files)

    entries = [entry for entry in merged.values() if entry.label]
    classes = sorted({str(entry.label) for entry in entries}, key=natural)
    spellings: dict[str, str] = {}
    for name in classes:
        if (other := spellings.setdefault(" ".join(name.casefold().split()), name)) != name:
            raise PartError(
                f"The labels {other!r} and {name!r} in {files[0].sheet.path} differ only in letter case or spacing. "
                "Spell one class one way."
            )
    labels, splits = {name: label for label, name in enumerate(classes)}, defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry.path):
        splits[entry.split or "train"].append(Photo(entry.path, labels[str(entry.label)]))
    left = [path for path in survey.images if path not in merged or not merged[path].label]
    _require_no_unread_split(survey, left, classes, splits, reading)
    problems = [
        Problem(path, "without a label; left out" if path in merged else "not in the label table; left out")
        for path in left
    ]
    problems += [problem for file in files for problem in file.problems]
    if missing := [entry.path for entry in entries if not entry.exists]:
        notes.append(f"{len(missing):,} rows have no image, such as {some_of(missing)}.")
    groups = {entry.path: entry.group for entry in entries if entry.group}
    return Catalog("table", survey.root, classes, dict(splits), problems, groups=groups, notes=notes)


def _name_the_numbers(survey: Survey, files: list[LabelFile], spare: list[str], reading: Reading) -> list[str]:
    def number(label: str | None) -> int | None:
        return whole_number(label or "")

    numbered = [
        f
        for f in files
        if any(e.label for e in f.entries) and all(number(e.label) is not None for e in f.entries if e.label)
    ]
    ids = {number(entry.label) or 0 for file in numbered for entry in file.entries if entry.label}
    if not ids:
        if reading.names not in (None, NONE):
            raise PartError("--names cannot act, since the labels are not numbers.")
        return []
    own = next((file for file in numbered if file.sheet.names), None) if not reading.names else None
    found = (
        (by_number(own.sheet.names or [], ids, own.sheet.path), own.name)
        if own
        else find_names(survey, spare, ids, reading.names, reading.encoding)
    )
    if not found and not reading.names and any(file.columns.by_place for file in numbered):
        by_place = {int(key): name for file in numbered for key, name in (file.columns.by_place or {}).items()}
        found = (by_place, "the folders' or files' names") if by_place.keys() >= ids else None
    for entry in (entry for file in numbered for entry in file.entries if entry.label):
        if found:
            entry.label = unicodedata.normalize("NFC", found[0][number(entry.label) or 0])
        elif digits := re.fullmatch(r"([0-9]+)([.,]0+)?", str(entry.label)):
            entry.label = digits[1]  # 7.0 is 7, and 007 keeps its zeros.
        else:
            entry.label = str(number(entry.label))
    return [f"The classes are named by {found[1]}."] if found else []


def _split_by_folder(file: LabelFile) -> None:
    """The first folder of each path that names a split, unless those folders are the classes."""
    folders = [next((name for name in entry.path.split("/")[:-1] if split_in(name)), "") for entry in file.entries]
    found = {split_in(name) for name in folders if name}
    labels = [folded(entry.label or "") for entry in file.entries]
    if any(folded(name) == label for name, label in zip(folders, labels, strict=True) if name) and not all(folders):
        return
    named = file.entries[0].split
    if (named is None and (len(found) > 1 or any(map(exact_split, folders)))) or (
        named == "train" and "train" in found
    ):
        for entry, name in zip(file.entries, folders, strict=True):
            entry.split = split_in(name) or entry.split


def _merged(survey: Survey, files: list[LabelFile]) -> dict[str, Entry]:
    """One file may give the labels and others the splits. Files that say nothing of each other must not be mixed."""
    whole = [file for file in files if not any(entry.split for entry in file.entries)]
    by_split = {entry.path for file in files if file not in whole for entry in file.entries}
    sets = [{entry.path for entry in file.entries} for file in whole]
    same_name = len({name_of(file.name) for file in whole}) == 1  # as a metadata file in each folder
    flags = [flag("table", name) for name in dict.fromkeys(file.name for file in files)]
    choice = f"{survey.root} holds several label tables. Choose with {' or '.join(flags[:6])}."
    if (not same_name and any(each != sets[0] for each in sets)) or (
        by_split and any(not each & by_split for each in sets)
    ):
        raise PartError(choice)
    merged: dict[str, Entry] = {}
    source: dict[str, LabelFile] = {}
    for file in files:
        for entry in file.entries:
            known = merged.setdefault(entry.path, entry)
            if known.label and entry.label and known.label != entry.label:
                if source[entry.path].name != file.name:
                    raise PartError(
                        f"{choice} They disagree: {entry.path} is {known.label!r} in one and {entry.label!r} in "
                        "another."
                    )
                raise several_labels(file.sheet, entry.line, entry.path, [known.label, entry.label])
            if known.split and entry.split and known.split != entry.split:
                raise PartError(
                    f"{file.sheet.path}, line {entry.line}: {entry.path} is in both the {known.split} and the "
                    f"{entry.split} split. Keep it in one."
                )
            source.setdefault(entry.path, file)
            known.label, known.split, known.group = (
                known.label or entry.label,
                known.split or entry.split,
                known.group or entry.group,
            )
    return merged


def _label_by_folder(survey: Survey, merged: dict[str, Entry], files: list[LabelFile]) -> None:
    """Files that list paths alone, over class folders."""
    known = {entry.label for entry in merged.values() if entry.label}
    bare = [
        merged[e.path]
        for file in files
        if file.columns.labels is None
        for e in file.entries
        if not merged[e.path].label
    ]
    names = [unicodedata.normalize("NFC", name_of(entry.path.rpartition("/")[0])) for entry in bare]
    usable = (
        set(names) <= known
        if known
        else len(set(names)) > 1
        and not any(not n or CONTAINER.fullmatch(n) for n in names)
        and not all(map(split_in, names))
    )
    for file in files if not usable else ():
        if (
            any(entry.split != "test" and not merged[entry.path].label for entry in file.entries)
            and file.columns.labels is None
        ):
            require_label_column(file)
            if not known or any(entry.split for entry in file.entries):
                raise PartError(
                    f"{file.sheet.path} lists images without labels, and they are not in class folders. "
                    "Add a label column."
                )
    for entry, name in zip(bare, names, strict=True) if usable else ():
        entry.label = name


def _require_no_unread_split(
    survey: Survey, left: list[str], classes: list[str], splits: dict, reading: Reading
) -> None:
    known = set(map(folded, classes))
    for path in left if not (reading.table or reading.layout) else ():
        *above, folder = ["", *path.split("/")[:-1]]
        if (
            folded(folder) in known
            and (split := next(filter(None, map(split_in, above)), None))
            and split not in splits
        ):
            raise PartError(
                f"{survey.root / path} lies in a class folder of a {split} split, which no label file lists. "
                "Add it to the table, "
                f"read the folders with {flag('layout', 'folders')}, or leave it out with {flag('layout', 'table')}."
            )
