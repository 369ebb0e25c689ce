"""Finds the reader for a data root, and accounts for what the reading leaves out."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..photos.files import relative
from ..utils.errors import PartError, counted, flag
from ..utils.extensions import extension, needs_workbench
from .catalog import Catalog, Problem
from .groups.declared import with_asked_groups
from .readers import READERS
from .readers.benchmarks import cars
from .readers.match import Match
from .reading import NONE, Reading
from .survey import TABLE_SUFFIXES, Survey

ReadLayout = Callable[[Survey, Reading, str, str], Catalog]  # as `read_layout`
DECISIONS_FILE = "part_mm_decisions.csv"
HOW_TO_GET = {
    "cub": "CUB-200-2011 goes in data/CUB_200_2011: `part-mm download cub` fetches it from "
    "https://data.caltech.edu/records/65de6-vp158. For a copy elsewhere, pass --data-root DIR.",
    "cars": "Stanford Cars goes in data/stanford_cars. Its own links are dead: extract a mirror's copy there "
    "(car_ims, the devkit, CSV files or class folders). For a copy elsewhere, pass --data-root DIR.",
    "aircraft": "FGVC-Aircraft goes in data/fgvc-aircraft-2013b: `part-mm download aircraft` fetches it. "
    "For a copy elsewhere, pass --data-root DIR.",
    None: "The data are a folder with a subfolder for each class, or with a CSV table of paths and labels.",
}
# Folders inside a benchmark that get passed for its root, and the files that show such a root.
_INSIDE = ("images", "parts", "attributes", "devkit", "car_devkit", "car_ims", "cars_train", "cars_test")
_MARKS = ("image_class_labels.txt", "images_variant_trainval.txt", "devkit", "car_devkit", *cars.MARKERS)


def read_catalog(
    data_root: str | Path | None,
    benchmark: str | None = None,
    level: str = "variant",
    reading: Mapping[str, Any] | None = None,
) -> Catalog:
    """Read any layout. `benchmark` only chooses the advice given when there are no data. `reading`: see `Reading`."""
    advice, asked = HOW_TO_GET.get(benchmark, HOW_TO_GET[None]), Reading.of(reading)
    if data_root is None:
        raise PartError(advice if benchmark else f"Pass --data-root DIR. {advice}")
    root = Path(os.path.abspath(os.path.expanduser(data_root)))
    if not root.exists():
        raise PartError(f"There is no {data_root}. {advice}")
    survey = Survey.of(root) if root.is_dir() else None
    is_plain_benchmark = survey is not None and _is_plain_benchmark(survey, asked)
    if not is_plain_benchmark and (read_any_layout := extension("read_any_layout")):
        return read_any_layout(root, survey, asked, level, advice)
    if survey is None:
        raise needs_workbench(f"Reading the file {root}")
    catalog = read_or_look_above(survey, asked, level, advice, read_layout)
    _refuse_what_is_unread(survey, catalog, asked)
    return checked(catalog, root, asked, level, advice)


def _is_plain_benchmark(survey: Survey, asked: Reading) -> bool:
    """Nothing but a benchmark's own lists has a say in it."""
    if asked.as_dict() or (survey.root / DECISIONS_FILE).exists():
        return False
    return any(READERS[name].recognise(survey, asked) for name in ("cub", "cars", "aircraft"))


def _refuse_what_is_unread(survey: Survey, catalog: Catalog, asked: Reading) -> None:
    """Without the workbench, a flag or a table that would change the labels must not be passed over."""
    for name, value in asked.as_dict().items():
        if name not in ("layout", "class_level", "group_level", "no_groups") and value != NONE:
            raise needs_workbench(flag(name.replace("_", "-"), value))
    if asked.decisions != NONE and (survey.root / DECISIONS_FILE).exists():
        raise needs_workbench(f"Applying {DECISIONS_FILE}")
    tables = [path for path in survey.others if path.lower().endswith(TABLE_SUFFIXES) and path != DECISIONS_FILE]
    if tables and catalog.layout == "folders" and not asked.layout:
        remedy = f"If the folders alone give the classes and the splits, pass {flag('layout', 'folders')}."
        raise PartError(f"{needs_workbench(f'Reading {tables[0]}')} {remedy}")


def checked(catalog: Catalog, given: Path, asked: Reading, level: str, advice: str) -> Catalog:
    """The last step of every reading. `given` is the data root as the user named it."""
    catalog.given = given
    catalog.splits = {name: catalog.splits[name] for name in ("train", "val", "test") if catalog.splits.get(name)}
    if not catalog.splits:
        raise PartError(f"Found no labelled images in {given}. {advice}")
    if level != "variant" and not (catalog.layout == "aircraft" and (catalog.root / "families.txt").exists()):
        raise PartError(f"level={level!r} needs FGVC-Aircraft's official lists, which {given} does not have.")
    return with_asked_groups(catalog, asked)


def read_or_look_above(survey: Survey, asked: Reading, level: str, advice: str, read: ReadLayout) -> Catalog:
    above = None if asked.table else _benchmark_above(survey, asked, level, read)
    return above or read(survey, asked, level, advice)


def read_layout(survey: Survey, asked: Reading, level: str, advice: str) -> Catalog:
    name, match = _match(survey, asked, advice)
    if idle_flags := asked.idle_flags(name):
        raise PartError(f"{idle_flags[0]} cannot act, since {survey.root} is read as {name}: {match.reason}.")
    catalog = match.read(level)
    catalog.reason = "the flags say so" if asked.layout or asked.table else match.reason
    catalog.notes += survey.notes
    catalog.label_files = list(match.files)
    if name not in ("table", "yolo", "folders"):  # Those account for the images themselves.
        listed, top = {photo.path for photo in catalog.photos()}, relative(survey.root, catalog.root)
        unlisted = (path if top == "." else relative(survey.root / path, catalog.root) for path in survey.images)
        why = "not in the data set's lists; left out"
        catalog.problems += [Problem(path, why) for path in unlisted if path not in listed]
    for path, problem in survey.problems:
        catalog.problems.append(Problem(relative(survey.root / path, catalog.root), problem))
    return catalog


def _match(survey: Survey, asked: Reading, advice: str) -> tuple[str, Match]:
    layout = asked.layout
    if not layout and asked.table:
        layout = "table"
    elif not layout and asked.class_level:
        layout = "folders"
    if layout is not None and layout not in READERS:
        raise PartError(f"--layout {layout} is not one of {', '.join(READERS)}.")
    if not layout and _is_cub_2010(survey):
        raise PartError(f"{survey.root} is the 2010 edition of CUB-200, which has other images. {HOW_TO_GET['cub']}")
    for rank in sorted({reader.rank for reader in READERS.values()}):
        readers = {name: reader for name, reader in READERS.items() if reader.rank == rank and layout in (None, name)}
        matches = {name: match for name, reader in readers.items() if (match := reader.recognise(survey, asked))}
        if len(matches) > 1:
            choices = "; ".join(f"{flag('layout', name)}, as {match.reason}" for name, match in matches.items())
            raise PartError(f"{survey.root} holds several data sets. Pass one of them, or choose: {choices}.")
        if matches:
            return matches.popitem()
    found = f"It has {counted(len(survey.images), 'image')} and {counted(len(survey.others), 'other file')}."
    if survey.images and not layout:
        advice += f" If each file is one class's picture, and has its name, pass {flag('layout', 'one-each')}."
    raise PartError(
        f"Found no labelled images in {survey.root}{f' with --layout {layout}' if layout else ''}. {found} {advice}"
    )


def _is_cub_2010(survey: Survey) -> bool:
    if "lists" not in survey.landmarks or not any(name.startswith("001.") for name in survey.landmarks):
        return False
    return all((survey.landmarks["lists"][0] / name).exists() for name in ("train.txt", "test.txt"))


def _benchmark_above(survey: Survey, asked: Reading, level: str, read: ReadLayout) -> Catalog | None:
    """For a root one level too low. A folder of the user's own images beside a benchmark is not that."""
    root = survey.root
    above = root.parent.parent if root.parent.name.lower() in _INSIDE else root.parent
    is_inside = root.name.lower() in _INSIDE and any((above / name).exists() for name in _MARKS)
    if not is_inside or asked.layout in ("folders", "table"):
        return None
    catalog = read(Survey.of(above), asked, level, HOW_TO_GET[None])
    inside = relative(root, catalog.root) + "/"
    return catalog if not survey.images or any(photo.path.startswith(inside) for photo in catalog.photos()) else None
