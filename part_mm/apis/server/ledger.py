"""A person's decisions, each on the disk before the page hears that it is made."""

import threading
import unicodedata
from pathlib import Path

from ...datasets import decision_table as decisions
from ...datasets.catalog import relative
from ...datasets.content import digest
from ...datasets.decision_table import Decision
from ...datasets.names import class_key
from ...errors import PartError

MAX_NAME = 200


class Ledger:
    def __init__(self, file: Path, root: Path) -> None:
        self.file, self.root, self.lock = file, root, threading.Lock()
        self.batches: list[list[str]] = []  # the paths of each request, so that one key undoes a whole group

    def standing(self) -> dict[str, Decision]:
        """By path. Read each time, since the user may edit the table meanwhile."""
        return {decision.path: decision for decision in decisions.read_decisions(self.file)}

    def decide(self, action: str, photographs: list[Path], label: str, classes: list[str]) -> str:
        """Returns the label as it was recorded: in the spelling of the class that it means."""
        if action not in ("keep", "label", "exclude") or not photographs:
            raise PartError("A decision is keep, label or exclude, for at least one photograph.")
        label = unicodedata.normalize("NFC", " ".join(label.split())) if action != "exclude" else ""
        if action == "label" and not (label.isprintable() and 0 < len(label) <= MAX_NAME):
            raise PartError(f"A class's name has 1 to {MAX_NAME} printable characters.")
        with self.lock:
            known = [*classes, *(decision.label for decision in self.standing().values() if decision.label)]
            if label not in known:
                label = next((name for name in known if class_key(name) == class_key(label)), label)
            rows = [Decision(action, relative(path, self.root), label, digest(path)) for path in photographs]
            decisions.append(self.file, rows)
            self.batches.append([row.path for row in rows])
        return label

    def undo(self) -> list[Path]:
        """The last decision, also one from before a restart."""
        with self.lock:
            paths = self.batches[-1] if self.batches else [d.path for d in decisions.read_decisions(self.file)[-1:]]
            if not paths:
                raise PartError("There is nothing to undo.")
            decisions.append(self.file, [Decision("undo", path) for path in paths])
            self.batches[-1:] = []
        return [self.root / path for path in paths]
