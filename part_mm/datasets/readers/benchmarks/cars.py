"""Stanford Cars, in the layouts that its mirrors have. All give the official labels."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from ....photos.files import IMAGE_SUFFIXES, files_under, relative
from ....utils.errors import PartError
from ....utils.text import read_text
from ...catalog import Catalog, Photo
from ...reading import Reading
from ...survey import Survey
from ..match import Match

NUM_CLASSES = 196
MARKERS = ("cars_annos.mat", "cars_train_annos.mat", "anno_train.csv")  # Each mirror has one of these files.
Listing = dict[str, list[tuple[str, Any]]]  # split -> (file name, class id from 1)
Landmarks = dict[str, list[Path]]  # lower-case name -> the files and folders that have it


def official_classes() -> list[str]:
    from mmpretrain.datasets.categories import STANFORDCARS_CATEGORIES  # here, since it brings torch

    return list(STANFORDCARS_CATEGORIES)


def recognise(survey: Survey, reading: Reading) -> Match | None:
    marker = next((name for name in MARKERS if name in survey.landmarks), None)
    return Match(f"it has {marker}", lambda level: read_cars(survey.root, survey.landmarks)) if marker else None


def read_cars(root: Path, found: Landmarks) -> Catalog:
    """Of the annotation files that were found, use those whose images are there too."""
    catalogs, errors = [], []
    for marker, read, folders in (
        ("cars_annos.mat", _whole_listing, ("car_ims",)),
        ("cars_train_annos.mat", _devkit_listing, ("cars_{}", "{}")),
        ("anno_train.csv", _csv_listing, ("cars_{}", "{}")),
    ):
        if marker in found:
            try:
                catalogs.append(_locate(root, found, read(found), folders))
            except PartError as error:
                errors.append(error)
    best = min(catalogs, key=lambda catalog: len(catalog.missing()), default=None)
    if best is None or (errors and len(best.missing()) == len(best.photos())):
        raise errors[0]
    return best


def as_cars(catalog: Catalog) -> Catalog:
    """Give class folders the official names and order if they are Cars', and otherwise leave them."""
    if len(catalog.classes) != NUM_CLASSES:
        return catalog
    official = {_letters(name): label for label, name in enumerate(official_classes())}
    official["ramc"] = official[_letters("Ram C/V Cargo Van Minivan 2012")]  # the slash taken for a folder
    labels = [official.get(_letters(name), -1) for name in catalog.classes]
    if sorted(labels) != list(range(NUM_CLASSES)) or "test" not in catalog.splits:
        return catalog
    splits = {name: [Photo(p.path, labels[p.label]) for p in photos] for name, photos in catalog.splits.items()}
    return replace(catalog, layout="cars", classes=official_classes(), splits=splits)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _annotations(path: Path, *fields: str) -> list[tuple] | None:
    """The given fields of each record, or None if the file lacks one of them."""
    from scipy.io import loadmat

    try:
        records = loadmat(path, squeeze_me=True)["annotations"].reshape(-1)
    except Exception as error:
        raise PartError(f"{path} is damaged, or is not an annotation file of Stanford Cars.") from error
    return records[list(fields)].tolist() if set(fields) <= set(records.dtype.names or ()) else None


def _whole_listing(found: Landmarks) -> Listing:
    path = found["cars_annos.mat"][0]
    records = _annotations(path, "relative_im_path", "class", "test")
    if records is None:
        raise PartError(f"{path} lacks the paths, classes or split of the official cars_annos.mat.")
    return {
        split: [(Path(name).name, label) for name, label, test in records if test == is_test]
        for is_test, split in enumerate(("train", "test"))
    }


def _devkit_listing(found: Landmarks) -> Listing:
    listing = {}
    for split, wanted in ("train", "cars_train_annos.mat"), ("test", "cars_test_annos_withlabels.mat"):
        # Judged by its fields: mirrors give the labelled test file the unlabelled one's name.
        names = [name for name in found if name.startswith(f"cars_{split}_annos") and name.endswith(".mat")]
        labelled = (_annotations(path, "fname", "class") for name in names for path in found[name])
        if (records := next(filter(None, labelled), None)) is None:
            folder = found["cars_train_annos.mat"][0].parent
            raise PartError(f"The {split} images of Cars have no labels. Get {wanted} and put it in {folder}.")
        listing[split] = records
    return listing


def _csv_listing(found: Landmarks) -> Listing:
    listing = {}
    for split in "train", "test":
        path = found["anno_train.csv"][0].with_name(f"anno_{split}.csv")
        listing[split] = _csv_records(found.get(path.name, [path])[0])
    return listing


def _csv_records(path: Path) -> list[tuple[str, str]]:
    """Without a header, the file name is the first of six columns, and the class the last."""
    rows = [[cell.strip(' "') for cell in re.split(r"[,;\t]", line)] for line in read_text(path).splitlines()]
    rows = [row for row in rows if any(row)]
    name, label = 0, 5
    for number, row in enumerate(rows[:5]):  # A title may stand above the header.
        headings = [cell.lower().replace(" ", "_") for cell in row]
        labels = [column for column, heading in enumerate(headings) if heading in ("label", "class", "class_id")]
        if labels:
            name = headings.index("image_name") if "image_name" in headings else 0
            label, rows = labels[0], rows[number + 1 :]
            break
    if short := [row for row in rows if len(row) <= max(name, label)]:
        raise PartError(f"{path} has a row without a file name and a class: {','.join(short[0])}")
    return [(row[name], row[label].removesuffix(".0")) for row in rows]


def _locate(root: Path, found: Landmarks, listing: Listing, folders: tuple[str, ...]) -> Catalog:
    splits: dict[str, list[Photo]] = {}
    for split, records in listing.items():
        names = [pattern.format(split) for pattern in folders]
        folder = next((found[name][0] for name in names if name in found), root / names[0])
        files = files_under(folder) if folder.is_dir() else ()
        paths = {path.name.lower(): path for path in files if path.suffix.lower() in IMAGE_SUFFIXES}
        splits[split] = []
        for name, label in records:
            if not (str(label).isdecimal() and 1 <= int(label) <= NUM_CLASSES):
                raise PartError(f"The {split} image {name} has class {label!r}; those of Cars run from 1 to 196.")
            splits[split].append(Photo(relative(paths.get(name.lower(), folder / name), root), int(label) - 1))
    return Catalog("cars", root, official_classes(), splits)
