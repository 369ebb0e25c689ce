"""Names the files that may say something about the photographs, and that a reading has not used."""

import re
from pathlib import PurePosixPath

from ...datasets.catalog import Catalog, Problem
from ...datasets.reading import Reading
from ...datasets.survey import TABLE_SUFFIXES, Survey, exact_split, name_of
from ...photos.files import relative
from ...utils.errors import flag
from .label_files import UNREAD_TABLES, files_nearby, is_ours
from .paths import folder_of, stem_of

_SAYS_NOTHING = re.compile(
    r"(?i)read.?me|licen[cs]e|copyright|citation|changelog|requirements|notice|sources?$|^~\$|^datapackage$|^deployments$"
)


def among_class_folders(survey: Survey, catalog: Catalog) -> list[Problem]:
    """Other files among the images, and empty folders beside the classes."""
    top = relative(catalog.root, survey.root)
    class_folders = {PurePosixPath(top, folder).as_posix() for folder in {folder_of(p) for p, _ in catalog.photos()}}
    found = [(path, "not an image") for path in survey.others if folder_of(path) in class_folders]
    not_empty = {path for path, _ in survey.problems}
    for folder in set(map(folder_of, survey.images)):
        not_empty.update([folder, *map(str, PurePosixPath(folder).parents)])
    above_classes = set(map(folder_of, class_folders))
    empty = [folder for folder in survey.folders if folder_of(folder) in above_classes and folder not in not_empty]
    found += [(folder, "a class folder with no images") for folder in empty]
    return [Problem(path.removeprefix(f"{top}/"), f"{why}; left out") for path, why in found]


def unused_tables(survey: Survey, catalog: Catalog, reading: Reading) -> list[Problem]:
    """Those that the reading names nowhere. Where the user chose the layout or the table, only splits count."""
    reported = [path for path, _ in catalog.problems if path.lower().endswith(TABLE_SUFFIXES)]
    said = " ".join([*catalog.label_files, *catalog.notes, *reported, reading.boxes or "", reading.decisions or ""])
    unused = []
    for path in files_nearby(survey):
        is_a_table = path.lower().endswith((*TABLE_SUFFIXES, *UNREAD_TABLES))
        may_hold_data = is_a_table and not _SAYS_NOTHING.search(stem_of(path))
        if not may_hold_data or name_of(path) in said or is_ours(survey.root / path):
            continue
        if exact_split(stem_of(path)):
            advice = f"To read that split, pass {flag('table', ','.join(filter(None, (reading.table, path))))}"
            unused.append(Problem(path, f"not used. {advice}"))
        elif not (reading.layout or reading.table) and path.count("/") < 3:
            of_names = f"If it gives names for the classes' ids, pass {flag('names', path)}"
            unused.append(Problem(path, f"not used. {of_names}. If it has groups or splits, save it as a table"))
    return unused
