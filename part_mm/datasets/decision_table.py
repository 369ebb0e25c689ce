"""The table of a person's decisions about photographs. It only grows, and the photographs stay as they are."""

import csv
import io
import os
from collections import defaultdict
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from ..errors import PartError
from ..files import replacing
from .reading import NONE
from .spreadsheet import key_of, original_text, split_text, spreadsheet_text
from .text import read_text

DECISIONS_FORMAT = 1
DECISIONS_FILE = "part_mm_decisions.csv"
COLUMNS = ("format_version", "time", "action", "path", "label", "digest")
ACTIONS = ("keep", "label", "exclude", "undo")  # `undo` takes back the path's last decision


class Decision(NamedTuple):
    action: str
    path: str  # from the data root. A new photograph may lie outside it
    label: str = ""
    digest: str = ""


def decisions_path(root: Path, asked: str | None) -> Path | None:
    """Where the table lies, given --decisions."""
    if asked == NONE:
        return None
    return Path(asked).absolute() if asked else root / DECISIONS_FILE


def append(path: Path, decisions: list[Decision]) -> None:
    """In one write, and on the disk before it returns."""
    existing = path.read_bytes() if path.exists() else b""
    if existing and not existing.startswith(",".join(COLUMNS).encode()):  # A spreadsheet has saved it in its own way.
        _rewrite(path)
        existing = path.read_bytes()

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    if not existing:
        writer.writerow(COLUMNS)
    elif not existing.endswith(b"\n"):
        text.write("\n")
    now = datetime.now().astimezone().isoformat(timespec="seconds")
    for decision in decisions:
        writer.writerow([DECISIONS_FORMAT, now, *map(spreadsheet_text, decision)])

    try:
        with path.open("ab") as file:
            file.write(text.getvalue().encode(errors="surrogateescape"))
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise PartError(f"Cannot write {path}: {error.strerror}. Name another place with --decisions FILE.") from None


def read_decisions(path: Path) -> list[Decision]:
    """Those that have not been undone, oldest first."""
    if not path.exists():
        return []
    standing: dict[int, Decision] = {}  # by line
    lines_of_path: dict[str, list[int]] = defaultdict(list)
    for line, row in _rows(path).items():
        decision = _parse(row, f"{path}, line {line}")
        if decision.action != "undo":
            standing[line] = decision
            lines_of_path[decision.path].append(line)
        elif lines_of_path[decision.path]:
            del standing[lines_of_path[decision.path].pop()]
    return list(standing.values())


def _parse(row: dict[str, str], place: str) -> Decision:
    version = row.get("format_version", "").replace(",", ".") or "1"  # A spreadsheet may save 1 as 1,00.
    if not version.replace(".", "", 1).isdecimal() or float(version) > DECISIONS_FORMAT:
        raise PartError(f"{place}: format {version} is from a newer part_mm. Upgrade part_mm.")
    action, path, label, digest = (original_text(row.get(name, "")) for name in Decision._fields)
    action = action.lower()
    if action not in ACTIONS or not path or (action == "label" and not label):
        raise PartError(
            f"{place}: a row needs a path, one of {', '.join(ACTIONS)}, and for label a class. Correct or delete it."
        )
    return Decision(action, path.replace("\\", "/"), label, digest)


def _rewrite(path: Path) -> None:
    """Put the table back into our own form, so that rows can be appended."""
    rows = [[row.get(name, "") for name in COLUMNS] for row in _rows(path).values()]
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([COLUMNS, *rows])


def _rows(path: Path) -> dict[int, dict[str, str]]:
    """Each row under the header, by its line, as a cell for each of our columns that the table has."""
    text = read_text(path)
    column_names = {key_of(name): name for name in COLUMNS}
    for separator in ",;\t|":
        rows = split_text(path, text, separator)
        for position, header in enumerate(rows):
            columns = [column_names.get(key_of(cell)) for cell in header.cells]
            if "action" in columns and "path" in columns:
                return {
                    row.line: {name: cell for name, cell in zip(columns, row.cells, strict=False) if name}
                    for row in rows[position + 1 :]
                    if row.cells != header.cells
                }
    if text.strip():
        raise PartError(f"{path} is not a table of decisions: it lacks the columns {', '.join(COLUMNS)}.")
    return {}
