"""Reads every layout: the plugin's own, and tables, boxes, names files and decisions."""

import os
from dataclasses import replace
from pathlib import Path

from ...datasets.catalog import Catalog
from ...datasets.layouts import checked, read_layout, read_or_look_above
from ...datasets.readers import READERS, Reader
from ...datasets.reading import NONE, Reading
from ...datasets.survey import TABLE_SUFFIXES, Survey
from ...utils.errors import PartError
from ..tables.decisions import apply_decisions, catalog_of_decisions_alone
from . import flowers, one_each, table, yolo
from .boxes.cropping import cropped_to
from .boxes.files import read_box_file
from .class_names import with_asked_names
from .classes import spelt_twice, without_dropped, without_unlabelled
from .standards.records import BoxFile
from .unused_files import among_class_folders, unused_tables

READERS.setdefault("flowers", Reader(flowers.recognise))
READERS.setdefault("one-each", Reader(one_each.recognise))
READERS.setdefault("table", Reader(table.recognise, 1))
READERS.setdefault("yolo", Reader(yolo.recognise, 2))


def read_any_layout(given: Path, survey: Survey | None, asked: Reading, level: str, advice: str) -> Catalog:
    """`survey` is None where the data root is a file."""
    if survey is None:
        if given.suffix.lower() not in TABLE_SUFFIXES or asked.table:
            raise PartError(
                f"{given} is neither a folder nor the one label table. Extract an archive, and pass its folder."
            )
        survey, asked = Survey.of(given.parent), replace(asked, table=given.name)
    if (unlabelled := catalog_of_decisions_alone(survey.root, asked.decisions)) is not None:
        catalog = apply_decisions(unlabelled, asked.decisions)
        if not catalog.splits:
            raise PartError(f"Found no labelled images in {survey.root}. {advice}")
        return without_dropped(catalog, asked.drop)
    box_file = _box_file(survey.root, asked)
    try:
        if box_file is None:
            catalog = read_or_look_above(survey, asked, level, advice, _read)
        else:
            catalog = _read_with_boxes(survey, replace(asked, boxes=str(box_file.path)), box_file, level, advice)
    except PartError as error:  # A file that was passed over may be the cause.
        raise PartError("\n".join([str(error), *survey.notes])) from None
    catalog.warnings += spelt_twice(catalog)
    catalog = apply_decisions(checked(catalog, given, asked, level, advice), asked.decisions)
    return without_dropped(catalog, asked.drop)


def _box_file(root: Path, asked: Reading) -> BoxFile | None:
    if asked.boxes is None or asked.boxes == NONE:
        if asked.box_threshold is not None or asked.box_categories:
            raise PartError("--box-threshold and --box-categories choose among a detector's boxes. Pass --boxes FILE.")
        return None
    path = root / asked.boxes if (root / asked.boxes).exists() else Path(asked.boxes)
    return read_box_file(Path(os.path.abspath(path)), asked.encoding, finds_names=not asked.names)


def _read_with_boxes(survey: Survey, asked: Reading, box_file: BoxFile, level: str, advice: str) -> Catalog:
    """Labelled boxes are the data set. A detector's boxes crop the photographs that something else labels."""
    names_another_table = asked.table and not str(box_file.path).endswith(asked.table)
    has_other_labels = names_another_table or asked.layout not in (None, "table", "yolo") or asked.box_categories
    if has_other_labels or not box_file.holds_labels:
        return cropped_to(read_or_look_above(survey, asked, level, advice, _read), box_file, asked)
    if asked.box_threshold is not None:
        raise PartError(f"--box-threshold cannot act, since the boxes in {box_file.path} have no confidence.")
    if box_file.path.is_dir():
        catalog = yolo.read_labelled_boxes(survey, box_file)
        catalog.problems += survey.problems
        return with_asked_names(catalog, survey, asked)
    return _read(survey, replace(asked, table=asked.boxes), level, advice)


def _read(survey: Survey, asked: Reading, level: str, advice: str) -> Catalog:
    catalog = read_layout(survey, asked, level, advice)
    if catalog.layout == "folders":
        catalog.problems += among_class_folders(survey, catalog)
    catalog = with_asked_names(catalog, survey, asked)
    if catalog.layout in ("table", "folders"):
        catalog.warnings += unused_tables(survey, catalog, asked)
        catalog = without_unlabelled(catalog, asked)
    return catalog
