"""A person's decisions. Each is on the disk, whole and once, before the page hears that it is made."""

import os
import re
import threading
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ...datasets.catalog import Catalog
from ...datasets.names import KnownNames, Spellings, class_key
from ...photos.boxes import file_of
from ...photos.content import digest
from ...photos.files import is_present
from ...utils.errors import PartError
from ...utils.files import locked, stamp
from ..prediction.answer import EMPTY, NOT_SURE, UNKNOWN
from ..tables.decision_table import Decision, append, read_decisions, read_rows
from ..tables.decisions import Decider, Outcome

MAX_NAME = 200
_ID = re.compile(r"[a-z][a-z0-9-]{5,39}")  # It starts with a letter, so a spreadsheet leaves it as text.


class NewClass(PartError):
    """No class has the name, and the request did not say that it is a new one."""

    def __init__(self, name: str, nearest: str | None) -> None:
        super().__init__(f"There is no class {name!r}." + (f" Did you mean {nearest!r}?" if nearest else ""))
        self.name = name
        self.nearest = nearest


@dataclass
class Request:
    id: str  # chosen by the page, so that a request which comes twice counts once
    action: str
    label: str
    seen: Mapping[str, str | None]  # each photograph's path, with the id of the decision that the page knew it to have
    is_new_class: bool = False


class DecisionLog:
    def __init__(self, file: Path, catalog: Catalog, named_classes: Collection[str]) -> None:
        """`catalog` is the data set before any decision. `named_classes` exist even without a photograph."""
        in_the_data = Spellings(catalog.classes)
        self.named_classes = [name for name in named_classes if not in_the_data.find(name)]
        self.file = file
        self.root = catalog.root
        self.decider = Decider(catalog)
        self._in_this_process = threading.Lock()

    @property
    def revision(self) -> str:
        """It changes with the table, whoever writes it."""
        return str(stamp(self.file) or "")

    def has(self, path: str) -> bool:
        return path in self.decider.placements and is_present(self.root / path)

    def outcome(self) -> Outcome:
        """Read each time, since the user may edit the table, or move a file, meanwhile."""
        return self.decider.outcome(read_rows(self.file))

    def classes(self, outcome: Outcome) -> list[str]:
        """Those that a photograph can be given without making a new one."""
        labels = (placement.label for placement in outcome.after.values())
        return list(dict.fromkeys([*self.decider.classes, *self.named_classes, *labels]))

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Another server may work on the same table."""
        with self._in_this_process, ExitStack() as held:
            try:
                lock_file = self.file.with_name(f".{self.file.name}.lock")
                held.enter_context(locked(lock_file, f"Another server is writing {self.file}.", seconds=10))
            except PartError as error:
                raise PartError(f"The decision is not saved. {error} --decisions FILE names another place.") from None
            yield

    def decide(self, request: Request) -> list[Decision]:
        """Returns the rows as they are recorded, with the label in the spelling of the class that it means."""
        if request.action not in ("keep", "label", "exclude") or not request.seen or not _ID.fullmatch(request.id):
            raise PartError("A decision has an id, and is keep, label or exclude, for at least one photograph.")
        with self._alone():
            rows = read_rows(self.file)
            if earlier := [row for row in rows if row.id == request.id and row.action != "undo"]:
                return earlier
            outcome = self.decider.outcome(rows)
            self._require_as_seen(request, outcome)
            label = "" if request.action == "exclude" else self._class_for(request, outcome)
            example = self._example_of(label, outcome)
            decisions = []
            for path in request.seen:
                content, copies = digest(self.root / path), str(self.copies(path))
                decisions.append(Decision(request.action, path, label, content, request.id, copies, example))
            append(self.file, decisions)
        return decisions

    def undo(self, action_id: str, paths: Collection[str] | None = None) -> list[Decision]:
        """Take back one action, for all of its photographs or for some, and return those rows."""
        with self._alone():
            decisions = [decision for decision in read_decisions(self.file) if decision.id == action_id]
            if paths is not None:
                decisions = [decision for decision in decisions if decision.path in paths]
            if not decisions:
                raise PartError("That decision is undone already, or was never saved. Nothing has changed.")
            append(self.file, [Decision("undo", decision.path, id=action_id) for decision in decisions])
        return decisions

    def _require_as_seen(self, request: Request, outcome: Outcome) -> None:
        for path, seen in request.seen.items():
            if not digest(self.root / path):
                raise PartError(f"{path} has been moved or deleted, so nothing is saved.")
            latest = outcome.latest.get(path)
            if (latest.id if latest else None) != seen:
                raise PartError(f"The decision on {path} has changed since it was shown, so nothing is saved.")

    def _class_for(self, request: Request, outcome: Outcome) -> str:
        name = unicodedata.normalize("NFC", " ".join(request.label.split()))
        if not (name.isprintable() and 0 < len(name) <= MAX_NAME):
            raise PartError(f"A class's name has 1 to {MAX_NAME} printable characters.")
        classes = self.classes(outcome)
        if label := Spellings(classes).find(name):
            return label
        if class_key(name) in (UNKNOWN, NOT_SURE, EMPTY):
            raise PartError(
                f"{name!r} is an answer of the model's, and cannot be a class. If you do not know the class, skip the "
                "photograph or leave it out."
            )
        if not request.is_new_class:
            raise NewClass(name, KnownNames(classes).nearest(name, only_slips=True))
        if all(path in outcome.before and outcome.before[path].split != "train" for path in request.seen):
            raise PartError(
                f"{name!r} would have only test or val photographs, so no model could learn it. Label a training or a "
                "new photograph with it first."
            )
        return name

    def _example_of(self, label: str, outcome: Outcome) -> str:
        paths = (
            path for path, placed in outcome.before.items() if placed.label == label and path not in outcome.latest
        )
        path = next(paths, None) if label else None
        return digest(self.root / path) if path else ""

    @cached_property
    def _paths_by_size(self) -> dict[int | None, list[str]]:
        by_size = defaultdict(list)
        for path in self.decider.placements:
            by_size[self._size_of(path)].append(path)
        return dict(by_size)

    def _size_of(self, path: str) -> int | None:
        try:
            return os.path.getsize(file_of(self.root / path))
        except OSError:
            return None

    def copies(self, path: str) -> int:
        """How many other files of the data set have its content."""
        content = digest(self.root / path)
        of_its_size = self._paths_by_size.get(self._size_of(path), [])
        return sum(other != path and digest(self.root / other) == content for other in of_its_size)
