"""The table of a person's decisions about photographs. It only grows, and the photographs stay as they are."""

import csv
import hashlib
import shutil
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from ...datasets.layouts import DECISIONS_FILE
from ...datasets.reading import NONE
from ...utils.errors import PartError
from ...utils.files import replacing
from ...utils.text import decode_text
from ...utils.versions import DECISIONS_FORMAT
from .cells import key_of, original_text, spreadsheet_text
from .rows import FENCE, Row, best_separator, raw_rows

COLUMNS = ("format_version", "time", "action", "path", "label", "digest", "id", "copies", "class_example")
ACTIONS = ("keep", "label", "exclude", "undo")


class Decision(NamedTuple):
    """One row. Format 1 lacks `id`, `copies` and `class_example`."""

    action: str
    path: str  # from the data root. A new photograph may lie outside it
    label: str = ""
    digest: str = ""
    id: str = ""  # shared by the rows of one action. An undo has that of the action which it takes back
    copies: str = ""  # how many other files of the data set had the same content
    class_example: str = ""  # the digest of a photograph of that class, which shows what it is renamed to
    time: str = ""


def decisions_path(root: Path, asked: str | None) -> Path | None:
    """Where the table lies, given --decisions."""
    if asked == NONE:
        return None
    return Path(asked).absolute() if asked else root / DECISIONS_FILE


def read_decisions(path: Path) -> list[Decision]:
    """Those that have not been undone, oldest first."""
    return standing(read_rows(path))


def read_rows(path: Path) -> list[Decision]:
    """All of them, each with an id unless it is an undo of format 1."""
    return [decision for _, decision in _Table.read(path).decisions()]


def standing(rows: list[Decision]) -> list[Decision]:
    undone = {(row.id, row.path) for row in rows if row.action == "undo"}
    decisions: dict[int, Decision] = {}
    indices_of_path: dict[str, list[int]] = defaultdict(list)
    for index, row in enumerate(rows):
        if row.action != "undo" and (row.id, row.path) not in undone:
            decisions[index] = row
            indices_of_path[row.path].append(index)
        elif row.action == "undo" and not row.id and indices_of_path[row.path]:  # It means that path's last decision.
            del decisions[indices_of_path[row.path].pop()]
    return list(decisions.values())


def append(path: Path, decisions: list[Decision]) -> None:
    """All of the rows or none: a new table, with the user's own columns and separator, takes the old one's place."""
    table = _Table.read(path)
    for row, decision in list(table.decisions()):  # so that a row keeps its id when the user edits it
        table.set(row, "id", decision.id)
    now = datetime.now().astimezone().isoformat(timespec="seconds")
    for decision in decisions:
        table.rows.append([])
        for name, cell in {**decision._asdict(), "format_version": str(DECISIONS_FORMAT.version), "time": now}.items():
            table.set(table.rows[-1], name, spreadsheet_text(cell))
    try:
        table.write()
    except (PartError, OSError) as error:
        raise PartError(f"The decision is not saved. {error} --decisions FILE names another place.") from None


@dataclass
class _Table:
    """The file, cell for cell."""

    path: Path
    rows: list[list[str]]
    header_index: int
    columns: dict[str, int]  # where each of ours is
    separator: str = ","
    encoding: str = "utf-8"  # to write it in

    @classmethod
    def read(cls, path: Path) -> "_Table":
        text, encoding = decode_text(path) if path.exists() else ("", "utf-8")
        if not text.strip():
            return cls(path, [list(COLUMNS)], 0, {name: column for column, name in enumerate(COLUMNS)})
        with path.open("rb") as file:
            is_plain = encoding == "utf-8" and file.read(3) != "\N{BOM}".encode()
        separator = best_separator(path, text, lambda rows: _header_of(rows) is not None)
        rows = raw_rows(path, text, separator)  # A label that we wrote is a class, even if it is NA.
        header = _header_of(rows)
        if header is None:
            raise PartError(f"{path} is not a table of decisions: it lacks the columns action and path.")
        # A spreadsheet takes a file for UTF-8 only by its byte-order mark.
        return cls(path, [row.cells for row in rows], *header, separator, "utf-8" if is_plain else "utf-8-sig")

    def decisions(self) -> Iterator[tuple[list[str], Decision]]:
        """Each row under the header, with its meaning. Like rows of one moment, without an id, are one action."""
        header = self.rows[self.header_index]
        previous = Decision("", "")
        for index, cells in enumerate(self.rows[self.header_index + 1 :], self.header_index + 2):
            if not any(map(str.strip, cells)) or cells == header[: len(cells)] or cells[0].startswith(FENCE):
                continue
            row = {name: cells[column].strip() for name, column in self.columns.items() if column < len(cells)}
            decision = _parse(row, f"{self.path}, line {index}")
            if not decision.id and decision.action != "undo":
                moment = decision.time, decision.action, decision.label
                goes_on = decision.time and moment == (previous.time, previous.action, previous.label)
                made_up = "d" + hashlib.sha256(ascii((index, decision)).encode()).hexdigest()[:12]
                decision = decision._replace(id=previous.id if goes_on and decision.path != previous.path else made_up)
            previous = decision
            yield cells, decision

    def set(self, cells: list[str], name: str, value: str) -> None:
        if name not in self.columns:
            self.columns[name] = max(map(len, self.rows))
            self.set(self.rows[self.header_index], name, name)
        cells += [""] * (self.columns[name] + 1 - len(cells))
        cells[self.columns[name]] = value

    def write(self) -> None:
        target = self.path.resolve()
        width = len(self.rows[self.header_index])
        with replacing(target) as partial:
            with partial.open("w", encoding=self.encoding, errors="backslashreplace", newline="") as file:
                writer = csv.writer(file, delimiter=self.separator, lineterminator="\n")
                writer.writerows(cells + [""] * (width - len(cells)) if cells else cells for cells in self.rows)
            if target.exists():
                shutil.copymode(target, partial)


def _header_of(rows: list[Row]) -> tuple[int, dict[str, int]] | None:
    """The header's index, and where each of our columns is."""
    names = {key_of(name): name for name in COLUMNS}
    for index, row in enumerate(rows[:50]):
        columns = {names[key_of(cell)]: column for column, cell in enumerate(row.cells) if key_of(cell) in names}
        if "action" in columns and "path" in columns:
            return index, columns
    return None


def _parse(row: dict[str, str], place: str) -> Decision:
    version = row.get("format_version", "").replace(",", ".") or "1"  # A spreadsheet may save 1 as 1,00.
    if not version.replace(".", "", 1).isdecimal() or float(version) > DECISIONS_FORMAT.version:
        raise PartError(f"{place}: format {version} is from a newer part_mm. Upgrade part_mm.")
    decision = Decision(*(original_text(row.get(name, "")) for name in Decision._fields))
    action = decision.action.lower()
    if action not in ACTIONS or not decision.path or (action == "label" and not decision.label):
        raise PartError(
            f"{place}: a row needs a path, one of {', '.join(ACTIONS)}, and for label a class. Correct or delete it."
        )
    return decision._replace(action=action, path=decision.path.replace("\\", "/"))
