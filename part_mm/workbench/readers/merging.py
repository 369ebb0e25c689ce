"""Joins several label files: one may give the labels, and others the splits."""

from dataclasses import replace

from ...datasets.survey import Survey, name_of
from ...utils.errors import PartError, flag
from .boxes.cropping import box_path
from .columns import several_labels
from .entries import Entry, LabelFile


def merge_entries(survey: Survey, files: list[LabelFile]) -> dict[str, Entry]:
    """One entry for each photograph, by its path."""
    if not _belong_together(files):
        raise PartError(_choose_one(survey, files))
    entry_of: dict[str, Entry] = {}
    first_file: dict[str, str] = {}  # that names each photograph
    for file in files:
        for entry in file.entries:
            merged = entry_of.setdefault(entry.path, replace(entry, detection=None, boxes=[]))
            first_file.setdefault(entry.path, file.name)
            if entry.detection:
                merged.boxes.append(entry)
            if merged.label and entry.label and merged.label != entry.label and not merged.boxes:
                if first_file[entry.path] == file.name:
                    raise several_labels(entry.place, entry.path, [merged.label, entry.label])
                raise PartError(
                    f"{_choose_one(survey, files)} "
                    f"They disagree: {entry.path} is {merged.label!r} in one and {entry.label!r} in another."
                )
            if merged.split and entry.split and merged.split != entry.split:
                raise PartError(
                    f"{entry.place}: {entry.path} is in both the {merged.split} and the "
                    f"{entry.split} split. Keep it in one, or name the tables to use with --table, with commas between."
                )
            merged.label = merged.label or entry.label
            merged.split = merged.split or entry.split
            merged.group = merged.group or entry.group
    return entry_of


def each_box(survey: Survey, photograph: Entry) -> list[Entry]:
    """An entry for each of its boxes, or itself if it has none. Boxes that all lack a label take the photograph's."""
    have_labels = any(box.label for box in photograph.boxes)
    by_path: dict[str, Entry] = {}
    for box in photograph.boxes:
        assert box.detection is not None
        path = box_path(survey.root, box.path, box.detection, box.place)
        label = box.label if have_labels else photograph.label
        entry = by_path.setdefault(path, replace(photograph, path=path, label=label, detection=box.detection, boxes=[]))
        if path != box.path and entry.label != label:
            raise several_labels(box.place, path, [str(entry.label), str(label)])
    return list(by_path.values()) or [photograph]


def _belong_together(files: list[LabelFile]) -> bool:
    """Files that say nothing of each other must not be mixed."""
    with_split = [file for file in files if any(entry.split for entry in file.entries)]
    without_split = [file for file in files if not any(entry.split for entry in file.entries)]
    in_splits = {entry.path for file in with_split for entry in file.entries}
    listings = {frozenset(entry.path for entry in file.entries) for file in without_split}
    have_one_name = len({name_of(file.name) for file in without_split}) == 1  # as a metadata file in each folder
    meet_the_splits = not in_splits or all(paths & in_splits for paths in listings)
    return (have_one_name or len(listings) <= 1) and meet_the_splits


def _choose_one(survey: Survey, files: list[LabelFile]) -> str:
    of_splits = ",".join(dict.fromkeys(file.name for file in files if file.entries[0].split))
    choices = [of_splits, *(file.name for file in files)]
    flags = [flag("table", name) for name in dict.fromkeys(choices) if name]
    return f"{survey.root} holds several label tables. Choose with {' or '.join(flags[:6])}."
