"""The flags that name the groups in any layout, and a note on folders that look like groups and are not used."""

from collections import defaultdict
from dataclasses import replace

from ...utils.errors import PartError, counted, flag, some_of
from ..catalog import Catalog
from ..reading import Reading


def with_asked_groups(catalog: Catalog, asked: Reading) -> Catalog:
    given = [name for name in ("group_column", "group_level", "no_groups") if name in asked.as_dict()]
    if len(given) > 1:
        raise PartError(f"Choose one of {' and '.join('--' + name.replace('_', '-') for name in given)}.")
    paths = [photo.path for photo in catalog.photos()]
    if asked.no_groups:
        note = "Each photograph is taken to show another specimen, unless it is a copy."
        return replace(catalog, groups={}, no_groups=True, notes=[*catalog.notes, note])
    if asked.group_level is not None:
        groups = {path: _folder_above(path, asked.group_level) for path in paths}
        names = sorted(set(groups.values()))
        note = f"{counted(len(names), 'group')}, from the folders {some_of(names)}."
        return replace(catalog, groups=groups, notes=[*catalog.notes, note])
    if not (catalog.groups or catalog.is_benchmark or asked.group_column):
        return replace(catalog, notes=[*catalog.notes, *_note_on_folders(catalog)])
    return catalog


def _folder_above(path: str, level: int) -> str:
    folders = path.split("/")[:-1]
    if not 1 <= level <= len(folders):
        raise PartError(f"{path} has no folder at {flag('group-level', level)}. The folder that holds it is level 1.")
    return folders[-level]


def _note_on_folders(catalog: Catalog) -> list[str]:
    """A level of folders that parts the training photographs of most classes may be their sites or specimens."""
    photos = catalog.splits.get("train", [])
    depth = min((photo.path.count("/") for photo in photos), default=0)
    for level in range(1, depth + 1):
        folders_of_class = defaultdict(set)
        for photo in photos:
            folders_of_class[photo.label].add(_folder_above(photo.path, level))
        parted = [folders for folders in folders_of_class.values() if len(folders) > 1]
        if 2 * len(parted) > len(folders_of_class) and sum(map(len, parted)) < len(photos):
            return [
                f"The folders {some_of(sorted(parted[0]))} are not used as groups. If each holds one specimen, shoot "
                f"or site, pass {flag('group-level', level)}, or the score may be too good."
            ]
    return []
