"""Recognises what a data root holds, and reads it."""

import os
from collections import defaultdict
from pathlib import Path

from ..errors import PartError, some_of
from .aircraft import as_aircraft, read_aircraft
from .cars import as_cars, read_cars
from .catalog import IMAGE_SUFFIXES, Catalog, entries, is_clutter
from .cub import read_cub
from .folders import read_folders
from .table import TABLE_SUFFIXES, is_label_table, read_tables

HOW_TO_GET = {
    "cub": "CUB-200-2011 goes in data/CUB_200_2011: `part-mm download cub` fetches it from "
    "https://data.caltech.edu/records/65de6-vp158. For a copy elsewhere, pass --data-root DIR.",
    "cars": "Stanford Cars goes in data/stanford_cars. Its own links are dead: extract a mirror's copy there "
    "(car_ims, the devkit, CSV files or class folders). For a copy elsewhere, pass --data-root DIR.",
    "aircraft": "FGVC-Aircraft goes in data/fgvc-aircraft-2013b: `part-mm download aircraft` fetches it. "
    "For a copy elsewhere, pass --data-root DIR.",
    None: "Pass --data-root DIR: a folder with a subfolder for each class, or a CSV table of paths and labels.",
}
_CUB = ("image_class_labels.txt", "train_test_split.txt")
_AIRCRAFT = ("images_variant_trainval.txt", "images_family_trainval.txt", "images_manufacturer_trainval.txt")
_CARS = ("cars_annos.mat", "cars_train_annos.mat", "anno_train.csv")
# Folders inside a benchmark that get passed for its root.
_INSIDE = ("images", "parts", "attributes", "devkit", "car_devkit", "car_ims", "cars_train", "cars_test")


def read_catalog(data_root: str | Path | None, benchmark: str | None = None, level: str = "variant") -> Catalog:
    """Read any layout. `benchmark` only chooses the advice given when there are no data."""
    advice = HOW_TO_GET.get(benchmark, HOW_TO_GET[None])
    if data_root is None:
        raise PartError(advice)
    root = Path(os.path.abspath(os.path.expanduser(data_root)))
    if not root.exists():
        raise PartError(f"There is no {data_root}. {advice}")
    if root.is_file():
        if root.suffix.lower() not in (*TABLE_SUFFIXES, ".txt"):
            raise PartError(
                f"{root} is neither a folder nor a CSV table. Extract an archive; save a sheet as CSV UTF-8."
            )
        catalog = read_tables([root])
    else:
        catalog = _read_benchmark(root, level) or _read_own(root)
    catalog.splits = {name: catalog.splits[name] for name in ("train", "val", "test") if catalog.splits.get(name)}
    if "train" not in catalog.splits:
        raise PartError(f"Found no labelled training images in {root}. {advice}")
    if level != "variant" and not (catalog.layout == "aircraft" and (catalog.root / "families.txt").exists()):
        raise PartError(f"level={level!r} needs FGVC-Aircraft's official lists, which {root} does not have.")
    return catalog


def _landmarks(root: Path, depth: int) -> dict[str, list[Path]]:
    """Folders and files other than images, down to `depth`, by lower-case name and nearest first."""
    found: dict[str, list[Path]] = defaultdict(list)
    folders = [root]
    for _ in range(depth):
        deeper = []
        for folder in filter(lambda path: os.access(path, os.R_OK), folders):
            for name in sorted(os.listdir(folder)):
                if not is_clutter(name) and not name.lower().endswith(IMAGE_SUFFIXES):
                    found[name.lower()].append(folder / name)
                    deeper += [folder / name] if (folder / name).is_dir() else []
        folders = deeper
    return dict(found)


def _read_benchmark(root: Path, level: str) -> Catalog | None:
    if root.name.lower() in _INSIDE:
        above = root.parent.parent if root.parent.name.lower() in _INSIDE else root.parent
        if root.name.lower() != "images" or any((above / name).exists() for name in (*_CUB, *_AIRCRAFT)):
            root = above
    found = _landmarks(root, 4)
    cub, aircraft = ({path.parent for name in names for path in found.get(name, [])} for names in (_CUB, _AIRCRAFT))
    cars = {found[name][0].parent for name in _CARS if name in found}
    homes = sorted(cub | aircraft) + sorted(cars)[:1]
    if len(homes) > 1 and root not in homes:
        raise PartError(f"{root} holds several data sets ({some_of(homes)}). Pass one of them.")
    home = root if root in homes else next(iter(homes), None)
    if home in cub:
        return read_cub(home)  # type: ignore[arg-type]
    if home in aircraft:
        return read_aircraft(home, level)  # type: ignore[arg-type]
    if cars:
        return read_cars(root, found)
    if "lists" in found and all((found["lists"][0] / name).exists() for name in ("train.txt", "test.txt")):
        raise PartError(f"{root} is the 2010 edition of CUB-200, which has other images. {HOW_TO_GET['cub']}")
    return None


def _read_own(root: Path) -> Catalog:
    folders, files = entries(root)
    if len(folders) == 1 and not files:
        inner = entries(folders[0])
        if any(file.suffix.lower() in TABLE_SUFFIXES for file in inner[1]):
            return _read_own(folders[0])
    tables, unreadable = [], []
    for file in files:
        try:
            tables += [file] if file.suffix.lower() in TABLE_SUFFIXES and is_label_table(file) else []
        except PartError as error:
            unreadable.append((file, error))
    if tables and not any(file.stem.lower() in ("train", "val", "test") for file, _ in unreadable):
        return as_aircraft(read_tables(tables))
    # A table that names no images may be notes beside class folders, unless its name says that it is labels.
    for file, fault in unreadable:
        if len(folders) < 2 or tables or "label" in file.stem.lower():
            raise fault
    return as_cars(read_folders(root))
