"""Names the files that may say something about the photographs, and that a reading has not used."""

import re
from contextlib import suppress
from pathlib import Path

from ...datasets.catalog import Problem
from ...datasets.survey import Survey, name_of, split_in, stem_of
from ...photos.files import is_clutter
from ...utils.errors import PartError, flag
from ..tables.rows import require_table_size
from ..tables.sheets import SUFFIXES, Sheet
from .file_names import FileNames
from .label_files import UNREAD_TABLES, files_nearby, is_ours, lists_images
from .standards import read_file

_SAYS_NOTHING = re.compile(
    r"(?i)read.?me|licen[cs]e|copyright|citation|changelog|requirements|notice|sources?$|^~\$|^datapackage$|^deployments$"
)
_HOLDS_LISTS = re.compile(r"(?i)meta(data)?|splits?|lists?|image_?sets|annotations?")
_SAYS_SPLITS = re.compile(r"(?i)split|label|annot|meta|group")
_MOST_ABOVE = 40


def unused_beside(survey: Survey, accounted_for: str) -> list[Problem]:
    """`accounted_for` is all that the reading has said, which names each file that it used or passed over."""
    unused = []
    for path in files_nearby(survey):
        may_hold_data = path.lower().endswith((*SUFFIXES, *UNREAD_TABLES)) and not _SAYS_NOTHING.search(stem_of(path))
        if may_hold_data and name_of(path) not in accounted_for and not is_ours(survey.root / path):
            of_names = f"If it gives names for the classes' ids, pass {flag('names', path)}"
            unused.append(Problem(path, f"not used. {of_names}. If it has groups or splits, save it as a table"))
    return unused


def lists_above(survey: Survey) -> list[Problem]:
    """Lists of these very images one level up, as when the root that was given is a data set's images/."""
    candidates = _files_above(survey.root)
    if not candidates:
        return []
    names = FileNames(survey)
    found = []
    for path in candidates:
        with suppress(PartError, OSError):
            require_table_size(path)
            sheets = read_file(path, names.is_image)
            if isinstance(sheets, list) and any(_lists_these(sheet, names) for sheet in sheets):
                advice = f"it lists these images, and is not used. For its splits and labels, pass {survey.root.parent}"
                found.append(Problem(f"../{path.relative_to(survey.root.parent).as_posix()}", advice))
    return found


def _lists_these(sheet: Sheet, names: FileNames) -> bool:
    sample = sheet.sample
    present = sum(any(map(names.candidates, row.cells)) for row in sample)
    return lists_images(sheet, names) and 2 * present >= len(sample)


def _files_above(root: Path) -> list[Path]:
    """Those whose name speaks of splits or labels, beside the root or in a folder of lists beside it."""
    try:
        beside = sorted(path for path in root.parent.iterdir() if path != root and not is_clutter(path.name))
        inside = [
            file for path in beside if _HOLDS_LISTS.fullmatch(path.name) and path.is_dir() for file in path.iterdir()
        ]
    except OSError:
        return []
    tables = [path for path in [*beside, *sorted(inside)] if path.suffix.lower() in SUFFIXES]
    return [path for path in tables if split_in(path.stem) or _SAYS_SPLITS.search(path.stem)][:_MOST_ABOVE]
