"""A person's decisions, each on the disk before the page hears that it is made."""

import threading
import unicodedata
from pathlib import Path

from ..datasets.catalog import relative
from ..datasets.content import digest
from ..datasets.decision_table import Decision, append, read_decisions
from ..datasets.names import Spellings
from ..errors import PartError

MAX_NAME = 200


class DecisionLog:
    def __init__(self, file: Path, root: Path) -> None:
        self.file = file
        self.root = root
        self.lock = threading.Lock()
        self.batches: list[list[str]] = []  # the paths of each request, so that one key undoes a whole group

    def standing(self) -> dict[str, Decision]:
        """By path. Read each time, since the user may edit the table meanwhile."""
        return {decision.path: decision for decision in read_decisions(self.file)}

    def labels(self) -> list[str]:
        return [decision.label for decision in self.standing().values() if decision.label]

    def decide(self, action: str, photographs: list[Path], label: str, classes: list[str]) -> str:
        """Returns the label as it was recorded: in the spelling of the class that it means."""
        if action not in ("keep", "label", "exclude") or not photographs:
            raise PartError("A decision is keep, label or exclude, for at least one photograph.")
        label = "" if action == "exclude" else unicodedata.normalize("NFC", " ".join(label.split()))
        if action == "label" and not (label.isprintable() and 0 < len(label) <= MAX_NAME):
            raise PartError(f"A class's name has 1 to {MAX_NAME} printable characters.")
        with self.lock:
            label = Spellings([*self.labels(), *classes]).find(label) or label
            rows = [Decision(action, relative(path, self.root), label, digest(path)) for path in photographs]
            append(self.file, rows)
            self.batches.append([row.path for row in rows])
        return label

    def undo(self) -> list[Path]:
        """The last decision, also one from before a restart."""
        with self.lock:
            if self.batches:
                paths = self.batches[-1]
            elif decisions := read_decisions(self.file):
                paths = [decisions[-1].path]
            else:
                raise PartError("There is nothing to undo.")
            append(self.file, [Decision("undo", path) for path in paths])
            del self.batches[-1:]  # only now that the undo is on the disk
        return [self.root / path for path in paths]
