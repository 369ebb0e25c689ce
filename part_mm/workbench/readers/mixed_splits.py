"""Class folders for training, beside a val or test folder whose labels are in a table, as Tiny ImageNet has them."""

from collections.abc import Sequence
from pathlib import Path

from ...datasets.catalog import Catalog, Photo
from ...datasets.names import Spellings
from ...datasets.readers.folders import read_folders
from ...datasets.readers.match import Match
from ...datasets.reading import Reading
from ...datasets.survey import Survey
from ...photos.files import relative
from ...utils.errors import PartError, some_of
from ..tables.cells import whole_number
from .class_names import name_the_numbers
from .label_files import LabelFile


def recognise(survey: Survey, files: list[LabelFile], spare: list[str], reading: Reading) -> Match | None:
    """None unless every table is of one kind: for a split without class folders, or from inside a class folder."""
    may_be_flat = [file for file in files if all(entry.split in ("val", "test") for entry in file.entries)]
    if not may_be_flat:
        return None
    try:
        catalog = read_folders(survey, Reading())
    except PartError:
        return None
    in_folders = {relative(catalog.root / photo.path, survey.root) for photo in catalog.photos()}
    tables = [file for file in may_be_flat if _labels_other_images(file, in_folders)]
    others = [file for file in files if not any(file is table for table in tables)]
    class_folders = set(catalog.classes)
    if not tables or "train" not in catalog.splits or len(catalog.classes) < 2:
        return None
    if not all(class_folders & set(file.name.split("/")[:-1]) for file in others):
        return None
    names = some_of([file.name for file in tables])
    reason = f"its training images lie in class folders, and {names} labels the rest"
    return Match(
        reason, lambda level: _read(survey, catalog, tables, others, spare, reading), [file.name for file in files]
    )


def _labels_other_images(file: LabelFile, in_folders: set[str]) -> bool:
    has_labels = any(entry.label for entry in file.entries) or bool(file.columns.spare)
    present = [entry.path for entry in file.entries if entry.exists]
    return has_labels and bool(present) and in_folders.isdisjoint(present) and not file.holds_predictions


def _read(
    survey: Survey,
    catalog: Catalog,
    tables: list[LabelFile],
    others: list[LabelFile],
    spare: list[str],
    reading: Reading,
) -> Catalog:
    spellings = Spellings(catalog.classes)
    labels = {name: label for label, name in enumerate(catalog.classes)}
    for table in tables:
        first = table.entries[0].label or ""
        if spellings.find(first) is None and whole_number(first) is not None:
            catalog.notes += name_the_numbers(survey, [table], spare, reading)
        for entry, name in zip(table.entries, _class_names(table, spellings, reading), strict=True):
            if name:
                photo = Photo(relative(survey.root / entry.path, catalog.root), labels[str(spellings.find(name))])
                catalog.splits.setdefault(str(entry.split), []).append(photo)
                if entry.group:
                    catalog.groups[photo.path] = entry.group
    catalog.splits = {split: list(dict.fromkeys(photos)) for split, photos in catalog.splits.items()}
    used = {photo.path for photo in catalog.photos()}
    if len(used) < len(catalog.photos()):
        raise PartError(f"{tables[0].sheet.path} gives a photograph several labels, and a photograph takes one.")
    catalog.problems = [problem for problem in catalog.problems if problem.path not in used]
    if others:
        catalog.notes.append(
            f"Tables inside the class folders are not used: {some_of([file.name for file in others])}."
        )
    if any(table.columns.boxes for table in tables):
        catalog.notes.append("The tables' boxes are not used, since the training photographs have none.")
    return catalog


def _class_names(table: LabelFile, spellings: Spellings, reading: Reading) -> Sequence[str]:
    """From the column that names the training classes. In a list, numbers such as a box's may follow the name."""
    labels = [entry.label or "" for entry in table.entries]
    candidates = [labels]
    if not reading.label_column:
        candidates += [table.sheet.values(column) for column in table.columns.spare]
        if table.sheet.is_list:
            candidates.append([label.rstrip("0123456789. ").strip() and label.split()[0] for label in labels])
    fitting = [names for names in candidates if any(names) and all(spellings.find(name) for name in names if name)]
    if fitting and (fitting[0] is labels or all(names == fitting[0] for names in fitting)):
        return fitting[0]
    raise _mismatch(table.sheet.path, candidates, spellings)


def _mismatch(path: Path, candidates: list[list[str]], spellings: Spellings) -> PartError:
    nearest = max(candidates, key=lambda names: (sum(bool(spellings.find(name)) for name in names), any(names)))
    if strays := sorted({name for name in nearest if name and not spellings.find(name)}):
        return PartError(f"{path} has classes that the training folders lack: {some_of(strays)}. Add or rename them.")
    return PartError(f"{path}: several columns name the classes. Choose with --label-column.")
