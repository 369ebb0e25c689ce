"""`--only`: the classes that can occur, everywhere or at each site."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import TypeAlias

from ...datasets.names import class_key
from ...utils.errors import PartError, some_of
from ..tables.cells import id_of, key_of, truth_of
from ..tables.rows import Row
from ..tables.spellings import KnownNames
from .name_tables import REMARKS, class_column, read_name_table

ChecklistSource: TypeAlias = str | os.PathLike | Iterable[str] | Mapping[str, Iterable[str]]
Lists: TypeAlias = dict[str | None, list[str]]  # names by site. None is everywhere

_SITE_HEADINGS = ("site", "sites", "siteid", "sitename", "folder", "location", "station", "camera", "deployment")
_CLASS_HEADINGS = (
    *("class", "classes", "classname", "label", "labels", "name", "species", "speciesname"),
    *("commonname", "scientificname", "taxon", "checklist"),
)


class _ListedNames(KnownNames):
    """A list and a model may differ in naming a form of a class in brackets, as eBird's "Mallard (Northern)" does."""

    def __init__(self, known: KnownNames) -> None:
        pairs = [*known.other_names, *((name, name) for name in known.classes)]
        super().__init__(known.classes, [*known.other_names, *((_without_form(other), name) for other, name in pairs)])
        self.as_they_are = known

    def matches(self, name: str) -> list[str]:
        """One form never allows another."""
        return super().matches(name) or self.as_they_are.matches(_without_form(name))


def _without_form(name: str) -> str:
    return re.sub(r"(?<=\S)[\s_]*\([^()]*\)\s*$", "", name)


@dataclass
class Checklist:
    source: str  # for messages
    classes_by_site: dict[str | None, list[str]]  # by `_site_key`, or under None for everywhere
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, given: ChecklistSource, known: KnownNames, encoding: str | None = None) -> "Checklist":
        """From a file, from names, or from names by site."""
        known = _ListedNames(known)
        if isinstance(given, str | os.PathLike):
            source, lists = os.fspath(given), _read_lists(Path(given), known, encoding)
        elif isinstance(given, Mapping):
            source, lists = "The checklist", {str(site): _names(names) for site, names in given.items()}
        else:
            source, lists = "The checklist", {None: _names(given)}

        checklist = cls(source, {})
        strangers: dict[str, None] = {}
        for site, names in lists.items():
            classes = sorted({name for listed in names for name in known.matches(listed)})
            lacking = [name for name in names if not known.matches(name)]
            _refuse_slips(source, lacking, classes, known)
            if not classes:
                where = "" if site is None else f" for the site {site!r}"
                raise PartError(f"{source} names none of the model's classes{where}: {_with_nearest(lacking, known)}.")
            checklist.classes_by_site.setdefault(None if site is None else _site_key(site), []).extend(classes)
            strangers.update(dict.fromkeys(lacking))
        if strangers:
            described = _with_nearest(list(strangers), known)
            checklist.notes.append(f"{source} names what the model lacks, and so can never answer: {described}.")
        return checklist

    def classes_at(self, site: str | None) -> list[str]:
        if None in self.classes_by_site:
            return self.classes_by_site[None]
        if site is None:
            raise PartError(f"{self.source} has a list for each site, and only a file in a folder has a site.")
        if _site_key(site) not in self.classes_by_site:
            raise PartError(
                f"{self.source} has no list for the site {site!r}. It has {some_of(list(self.classes_by_site), 8)}. "
                "Add one, or say with --site-level which folders are the sites."
            )
        return self.classes_by_site[_site_key(site)]

    def check_sites(self, sites: Collection[str | None]) -> list[str]:
        """Refuses a site without a list. Returns a note on lists without a site, since one may be misspelt."""
        for site in sites:
            self.classes_at(site)
        present = {_site_key(site) for site in sites if site is not None}
        unused = [repr(site) for site in self.classes_by_site if site is not None and site not in present]
        return [f"{self.source} has lists for sites without a photograph: {some_of(unused, 8)}."] if unused else []


def _names(given: Iterable[str]) -> list[str]:
    is_a_list = isinstance(given, Iterable) and not isinstance(given, str) and not hasattr(type(given), "columns")
    names = list(given) if is_a_list else []
    if not is_a_list or not all(isinstance(name, str) for name in names):
        raise PartError("A checklist is a file, a list of the classes' names as text, or a dict of such lists by site.")
    return names


def _site_key(site: str) -> str:
    """A spreadsheet saves the folder 007 as 7."""
    return class_key(id_of(site.strip("/\\")))


def _refuse_slips(source: str, lacking: list[str], listed: list[str], known: KnownNames) -> None:
    """A misspelt class would be ruled out in silence."""
    for name in lacking:
        nearest = known.nearest(name, only_slips=True)
        if nearest and nearest not in listed:
            raise PartError(
                f"{source} names {name!r}, which the model lacks. The nearest is {nearest!r}. Correct the spelling "
                "or, if it is another class, delete it."
            )


def _with_nearest(names: list[str], known: KnownNames, limit: int = 8) -> str:
    described = [f"{name!r} (nearest: {known.nearest(name)!r})" for name in names[:limit]]
    return some_of([*described, *names[limit:]], limit) or "it is empty"


def _read_lists(path: Path, known: KnownNames, encoding: str | None) -> Lists:
    header, rows = _under_the_header(read_name_table(path, known, encoding), known)
    if not rows:
        return {None: []}
    headings = [key_of(cell) for cell in header]
    sites = [column for column, heading in enumerate(headings) if heading in _SITE_HEADINGS]
    classes = class_column(rows, known, besides=sites)
    remarks = [column for column, heading in enumerate(headings) if heading and heading in REMARKS]
    others = [column for column in range(len(rows[0].cells)) if column != classes and column not in remarks]

    names = [row.cells[classes] for row in rows if row.cells[classes]]
    if not others:
        return {None: names}
    if sites:
        _refuse_negations(path, header, rows, [column for column in others if column not in sites])
        return _from_pairs(path, rows, sites[0], classes)
    marks = [truth_of(row.cells[column]) for row, column in product(rows, others) if row.cells[column]]
    if header and 2 * marks.count(None) <= len(marks):  # So a stray mark is named.
        return _from_ticks(path, header, rows, classes, others, known)
    if header and headings[classes] in _CLASS_HEADINGS:
        if len(set(names)) == len(names) and all(headings[c] in (*_CLASS_HEADINGS, "") for c in others):
            return {None: names}
    elif header and all(any(known.matches(row.cells[column]) for row in rows) for column in others):
        return {header[c]: [row.cells[c] for row in rows if row.cells[c]] for c in sorted([classes, *others])}
    raise PartError(
        f"{path} has several columns, and none is headed site. Write one class on each line, or head two columns "
        "site and class."
    )


def _under_the_header(rows: list[Row], known: KnownNames) -> tuple[list[str], list[Row]]:
    """The header, or nothing if there is none, and the rows of data."""
    first_class = next((i for i, row in enumerate(rows) if any(map(known.matches, row.cells))), len(rows))
    headings = (*_SITE_HEADINGS, *_CLASS_HEADINGS)
    headed = [i for i in range(first_class) if any(key_of(cell) in headings for cell in rows[i].cells)]
    full = [i for i in range(first_class) if rows[i].filled == len(rows[i].cells) > 1]
    if not headed and not full:
        return [], rows
    top = headed[-1] if headed else full[0]
    return rows[top].cells, [row for row in rows[top + 1 :] if row.cells != rows[top].cells]


def _refuse_negations(path: Path, header: list[str], rows: list[Row], columns: list[int]) -> None:
    """A further column of yes and no, or with a count of 0, may say that a row's class does not occur."""
    for column in columns:
        cells = {row.cells[column].lower() for row in rows}
        holds_ticks = all(truth_of(cell) is not None for cell in cells)
        for row in rows:
            cell = row.cells[column]
            if (truth_of(cell) is False and (cell or holds_ticks)) or cell.lower() == "absent":
                raise PartError(
                    f"{path}, line {row.line}: {header[column]!r} is {cell!r}, which may mean that the class does not "
                    "occur there. Delete the rows of such classes, and then that column."
                )


def _from_pairs(path: Path, rows: list[Row], sites: int, classes: int) -> Lists:
    lists: Lists = defaultdict(list)
    for row in rows:
        if not (row.cells[sites] and row.cells[classes]):
            raise PartError(f"{path}, line {row.line}: a row needs a site and a class. Fill or delete it.")
        lists[row.cells[sites]].append(row.cells[classes])
    return dict(lists)


def _from_ticks(
    path: Path, header: list[str], rows: list[Row], classes: int, sites: list[int], known: KnownNames
) -> Lists:
    """A row for each class, and a column for each site."""
    for row, site in product(rows, sites):
        if truth_of(row.cells[site]) is None and known.matches(row.cells[classes]):  # Totals are no marks.
            raise PartError(f"{path}, line {row.line}: {header[site]!r} is {row.cells[site]!r}. Write x, or nothing.")
    return {header[site]: [row.cells[classes] for row in rows if truth_of(row.cells[site])] for site in sites}
