"""`--taxonomy`: reads the table, and finds the narrowest rank at which an answer is sure enough."""

import re
import sys
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...datasets.names import class_key
from ...formats.taxonomy import Taxonomy
from ...utils.errors import PartError, some_of
from ..tables.cells import key_of
from ..tables.rows import Row
from ..tables.spellings import KnownNames, commonest_spellings
from .name_tables import REMARKS, class_column, read_name_table

SURE_ENOUGH = 0.9
# Narrowest first. It orders two ranks only where the table's content cannot.
_USUAL_RANKS = (
    *("subgenus", "genus", "tribe", "subfamily", "family", "order", "class", "phylum", "kingdom"),
    *("model", "make"),
)
# Headings of ids, and of the kind of row, as in eBird's and Darwin Core's tables.
_IS_NO_RANK = re.compile(r"(?i:[\W_]id|report.?as|rank|status)$|[a-z]I[dD]$")
_OTHER_NAME = re.compile(r"name|synonym|alias|code|^(species|scientific|latin|common|english)$")


class Taxon(NamedTuple):
    rank: str
    name: str
    score: float  # the sum over its classes


class WiderRanks:
    def __init__(self, taxonomy: Taxonomy, classes: Sequence[str]) -> None:
        self.ranks = taxonomy.ranks
        # For each rank: its taxa, and the index of each class's taxon.
        self.taxa = [np.unique(taxonomy.taxa_at(rank, classes), return_inverse=True) for rank in range(len(self.ranks))]

    def narrowest(self, scores: np.ndarray, least_score: float) -> Taxon | None:
        """From the classes' scores (K,)."""
        for rank, (names, taxon_of_class) in zip(self.ranks, self.taxa, strict=True):
            sums = np.bincount(taxon_of_class, scores)
            if sums.max() >= least_score:
                return Taxon(rank, str(names[sums.argmax()]), min(1.0, float(sums.max())))
        return None


def taxonomy_for(recognizer: Any, asked: str | Path | Taxonomy | None, encoding: str | None = None) -> Taxonomy | None:
    """By default the model's own, and for "none" none. `recognizer` may be an export's."""
    if asked is None:
        return recognizer.card.taxonomy
    if isinstance(asked, Taxonomy):
        return asked
    return None if asked == "none" else read_taxonomy(asked, recognizer.classes, encoding)


def read_taxonomy(path: str | Path, classes: Sequence[str], encoding: str | None = None) -> Taxonomy:
    """Rows of other classes are passed over, so a published taxonomy serves as it is."""
    path = Path(path)
    known = KnownNames(classes)
    rows = read_name_table(path, known, encoding)
    rows_of_class: dict[str, list[Row]] = {name: [] for name in classes}
    if rows and len(rows[0].cells) > 1:
        of_classes = class_column(rows, known)
        for row in rows:
            for name in known.matches(row.cells[of_classes]):
                rows_of_class[name].append(row)
    if not any(rows_of_class.values()):
        raise PartError(
            f"{path} needs a column with the model's classes, such as {classes[0]!r}, and one for each wider rank."
        )
    header = _header(path, rows, min(row.line for found in rows_of_class.values() for row in found))
    _require_every_class(path, rows_of_class, [row.cells[of_classes] for row in rows])

    columns = [c for c, heading in enumerate(header) if c != of_classes and key_of(heading) not in REMARKS]
    of_names = [column for column in columns if _holds_other_names(header[column])]
    is_ebirds = {"speciescode", "category"} <= set(map(key_of, header))  # Its category is the kind of row.
    of_ranks = [c for c in columns if c not in of_names and not (is_ebirds and key_of(header[c]) == "category")]
    taxa = _taxa_by_rank(path, header, rows_of_class, of_ranks)
    ranks = sorted(taxa, key=lambda c: (-len(set(taxa[c].values())), _usual_place(header[c]), abs(c - of_classes)))
    for narrower, wider in pairwise(ranks):
        _require_nesting(path, taxa[narrower], taxa[wider], header[narrower], header[wider])
    if unused := [repr(header[column]) for column in columns if column not in (*ranks, *of_names)]:
        why = "A rank's column names a wider group for every class, and nests with the others"
        print(f"Note: in {path}, these columns are not used: {some_of(unused, 8)}. {why}.", file=sys.stderr)
    return Taxonomy(
        class_rank="species" if is_ebirds else header[of_classes].lower() or "class",
        ranks=[header[column].lower().replace("order1", "order") for column in ranks],  # eBird's, until 2022
        taxa={name: [taxa[column][name] for column in ranks] for name in classes},
        other_names={header[column]: _names_in(rows_of_class, column) for column in of_names},
    )


def _taxa_by_rank(
    path: Path, header: list[str], rows_of_class: dict[str, list[Row]], columns: list[int]
) -> dict[int, dict[str, str]]:
    """Each class's taxon, in each column that is a rank. Under a usual heading, a gap or a conflict is a mistake."""
    taxa: dict[int, dict[str, str]] = {}
    for column in sorted(columns, key=lambda column: _usual_place(header[column])):
        cells = [row.cells[column] for rows in rows_of_class.values() for row in rows]
        has_words = any(re.search(r"[^\W\d]", cell) for cell in cells) or key_of(header[column]) == "model"
        if not has_words or _IS_NO_RANK.search(header[column]):
            continue
        if _usual_place(header[column]) < len(_USUAL_RANKS):
            taxa[column] = _taxa_in(path, rows_of_class, column, header[column])
        elif all(cells):
            found = _taxa_in(path, rows_of_class, column, header[column])
            joins_classes = 1 < len(set(found.values())) < len(found)
            if joins_classes and all(_nest(found, other) for other in taxa.values()):
                taxa[column] = found
    return taxa


def _nest(one: dict[str, str], other: dict[str, str]) -> bool:
    pairs = {(one[name], other[name]) for name in one}
    return len(pairs) in (len(set(one.values())), len(set(other.values())))


def _header(path: Path, rows: list[Row], first_class_line: int) -> list[str]:
    """The first of the fullest rows above the classes. A title fills fewer cells."""
    header = max((row for row in rows if row.line < first_class_line), key=lambda row: row.filled, default=None)
    if header is None or header.filled < 2:
        raise PartError(f"{path} needs a header that names its columns, such as species, genus, family.")
    keys = [key_of(cell) for cell in header.cells if cell]
    if repeated := [key for key in keys if keys.count(key) > 1]:
        raise PartError(f"{path} has two columns named {repeated[0]!r}. Rename one.")
    return header.cells


def _require_every_class(path: Path, rows_of_class: dict[str, list[Row]], listed: list[str]) -> None:
    if absent := [name for name, rows in rows_of_class.items() if not rows]:
        nearest = KnownNames(filter(None, listed)).nearest(absent[0])
        raise PartError(
            f"{path} has no row for {some_of(list(map(repr, absent)))}. The nearest to the first is {nearest!r}. "
            "Every class needs one."
        )


def _usual_place(heading: str) -> int:
    key = re.sub(r"(com|sci)?name$|1$", "", key_of(heading))
    return _USUAL_RANKS.index(key) if key in _USUAL_RANKS else len(_USUAL_RANKS)


def _holds_other_names(heading: str) -> bool:
    return _usual_place(heading) == len(_USUAL_RANKS) and _OTHER_NAME.search(key_of(heading)) is not None


def _names_in(rows_of_class: dict[str, list[Row]], column: int) -> dict[str, str]:
    return {name: rows[0].cells[column] for name, rows in rows_of_class.items() if rows[0].cells[column]}


def _taxa_in(path: Path, rows_of_class: dict[str, list[Row]], column: int, heading: str) -> dict[str, str]:
    """By class. A taxon takes its commonest spelling."""
    taxa = {}
    for name, (first, *others) in rows_of_class.items():
        taxon = first.cells[column]
        if not taxon:
            raise PartError(f"{path}, line {first.line}: {name!r} has no {heading}. Fill it in, or delete the column.")
        for row in others:
            if class_key(row.cells[column]) != class_key(taxon):
                raise PartError(
                    f"{path}: {name!r} is under the {heading} {taxon!r} in line {first.line}, and under "
                    f"{row.cells[column]!r} in line {row.line}. Keep one."
                )
        taxa[name] = taxon
    commonest = commonest_spellings(taxa.values())
    return {name: commonest[taxon] for name, taxon in taxa.items()}


def _require_nesting(path: Path, narrower: dict[str, str], wider: dict[str, str], rank: str, wider_rank: str) -> None:
    above: dict[str, str] = {}
    for name, taxon in narrower.items():
        if above.setdefault(taxon, wider[name]) != wider[name]:
            raise PartError(
                f"{path}: the {rank} {taxon!r} is under the {wider_rank} {above[taxon]!r}, and under {wider[name]!r}. "
                "Each rank must lie within the next. Correct that, or delete a column that is no rank."
            )
