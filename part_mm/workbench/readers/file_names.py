"""Finds the file that a table's cell means."""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from urllib.parse import unquote

from ...datasets.survey import Survey, name_of, split_in, splits_named_by
from ...photos.files import relative
from ...utils.errors import PartError, some_of
from ..tables.cells import original_text
from ..tables.sheets import names_image
from .paths import folded, folder_of, stem_of, wrapping_folders
from .standards.label_studio import UPLOAD, linked_file

_NOT_PHOTOGRAPHS = re.compile(r"(?i)(^|/)(masks?|trimaps?|segmentations?|annotations?|thumbnails?|thumbs)/")


class FileNames:
    """A cell may lack its folders or its extension, differ in letter case, or come from another machine."""

    def __init__(self, survey: Survey) -> None:
        self.root, self.images = survey.root, set(survey.images)
        self.folder_names = {folded(name_of(folder)) for folder in survey.folders}
        inner_folders = set(map(name_of, survey.folders)) - wrapping_folders(survey.images)
        self.split_of = splits_named_by(inner_folders)
        self.likely_split_of = {name: split for name in inner_folders if (split := split_in(name))}
        self.by_name: dict[str, list[str]] = defaultdict(list)
        for path in survey.images:
            stem = folded(stem_of(path))
            for key in {folded(name_of(path)), stem, _number(stem)}:
                self.by_name[key].append(path)

    def is_image(self, cell: str) -> bool:
        return names_image(cell) or bool(self.candidates(cell))

    def candidates(self, cell: str) -> list[str]:
        name = _tidy(cell)
        for each in dict.fromkeys((name, unquote(name))):
            *folders, last = folded(each).split("/")
            upload = UPLOAD.search(folded(each))
            for key in last, upload[1] if upload else last, _number(last):  # Spreadsheets drop leading zeros.
                found = self.by_name.get(key, [])
                if _number(last) == last:  # "1" is 1.jpg where there is one, and only otherwise 001.jpg.
                    found = [path for path in found if folded(stem_of(path)) == last] or found
                if found := self._in_folders(found, folders):
                    return found
        return []

    def _in_folders(self, paths: list[str], folders: list[str]) -> list[str]:
        """Those whose folders end as the cell's do. Its first ones may be another machine's, but none of ours."""
        while True:
            ending = "/".join(["", *folders])
            if found := [path for path in paths if folded(f"/{path}").rpartition("/")[0].endswith(ending)]:
                return found
            if not folders or (folders[0] in self.folder_names and len(folders) == 1):
                return []
            folders = folders[1:]

    def find(self, cell: str, table: str, split: str | None, label: str | None) -> str | None:
        """`table` is the table's own path. Among files of one name, it, the split and the label decide."""
        name = _tidy(cell)
        table_folder = folder_of(table)
        if path := self._as_written(name, table_folder):
            return path

        def in_folder(path: str, folder: str | None) -> bool:
            return folded(folder or "") in folded(path).split("/")[:-1]

        paths = [path for path in self.candidates(cell) if self._folders_agree(name, path, table_folder)]
        if split in ("train", "val") and "/" not in name:
            # test/1.jpg is not the 1.jpg of train.csv, even where that one is missing.
            paths = [p for p in paths if _splits_of(p, self.split_of) != {"test"} or in_folder(p, label)]
        tie_breakers: list[Callable[[str], bool]] = [
            lambda path: not _NOT_PHOTOGRAPHS.search(path),
            lambda path: split in _splits_of(path, self.likely_split_of),
            lambda path: path.startswith(f"{table_folder}/"),
            lambda path: in_folder(path, label),
            lambda path: in_folder(path, stem_of(table)),
        ]
        for fits in tie_breakers:
            if len(paths) > 1:
                paths = [path for path in paths if fits(path)] or paths
        if len(paths) > 1:
            raise PartError(f"{cell} in {self.root / table} could be {some_of(paths)}. Give its path from {self.root}.")
        return paths[0] if paths else None

    def _folders_agree(self, name: str, path: str, table_folder: str) -> bool:
        """Cameras repeat their file names, so the cell's folders must end the file's, or the reverse."""
        if "://" in name or UPLOAD.search(name):  # A server's folders say nothing.
            return True
        is_above = table_folder.startswith("..")
        from_table = f"{self.root.name}/{path}" if is_above else path.removeprefix(f"{table_folder}/")
        written, near, whole = (_folders(each) for each in (unquote(name), from_table, (self.root / path).as_posix()))
        return whole.endswith(written) or written.endswith(near)

    def _as_written(self, name: str, table_folder: str) -> str | None:
        """The file at that very path, from the table's folder or from the root."""
        for start in table_folder, "":
            path = os.path.normpath(os.path.join(start, name)).replace(os.sep, "/")
            if path in self.images:
                return path
            is_outside = os.path.isabs(path) or path.startswith("../")
            if is_outside and names_image(path) and os.path.isfile(self.root / path):
                return relative(self.root / path, self.root)
        return None


def _splits_of(path: str, split_of: dict[str, str]) -> set[str]:
    return {split_of[folder] for folder in path.split("/")[:-1] if folder in split_of} or {"train"}


def _folders(path: str) -> str:
    return "".join(f"/{folder}" for folder in folded(path).split("/")[:-1] if folder not in ("", ".", ".."))


def _tidy(cell: str) -> str:
    return linked_file(original_text(cell).replace("\\", "/").removeprefix("./"))


def _number(name: str) -> str:
    """007 and 7.0 as 7. Any other name stays as it is."""
    match = re.fullmatch(r"([0-9]{1,18})([.,]0+)?", name)
    return str(int(match[1])) if match else name
