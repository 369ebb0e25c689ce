"""A person's decisions. Each is on the disk, whole and once, before the page hears that it is made."""

import re
import threading
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ...datasets.layouts import read_catalog
from ...datasets.names import Spellings, class_key, spaced
from ...datasets.reading import NONE, Reading
from ...photos.content import digest
from ...utils.errors import PartError
from ...utils.files import locked
from ..prediction.answer import EMPTY, NOT_SURE, UNKNOWN
from ..tables.decision_table import Decision, append, decisions_path, read_decisions, read_rows
from ..tables.decisions import Decider, Outcome, catalog_of_decisions_alone
from ..tables.spellings import KnownNames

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
    seen: dict[str, str | None]  # each photograph's path, with the id of the decision that the page knew it to have
    label: str = ""
    is_new_class: bool = False


class DecisionLog:
    def __init__(self, data_root: Path, reading: Reading, listed_classes: Collection[str]) -> None:
        """`listed_classes` exist even without a photograph."""
        self.data_root = data_root
        self.reading = reading
        self.listed_classes = listed_classes
        self.read_data()
        self.root = self.decider.root
        file = decisions_path(self.root, reading.decisions)
        if file is None:
            raise PartError("--decisions none leaves nowhere to keep decisions. Leave out --data-root instead.")
        self.file = file
        self._in_this_process = threading.Lock()

    def read_data(self) -> None:
        """As they are now, and without the decisions, so that an exclusion can be taken back."""
        catalog = catalog_of_decisions_alone(self.data_root, self.reading.decisions)
        if catalog is None:
            catalog = read_catalog(self.data_root, reading=self.reading.changed({"decisions": NONE}).as_dict())
        self.decider = Decider(catalog)

    def undone_elsewhere(self) -> set[str]:
        """The photographs outside the data set on which a decision was undone, if they are still as they were."""
        rows = read_rows(self.file)
        undone = {row.path for row in rows if row.action == "undo"} - self.decider.placements.keys()
        return {row.path for row in rows if row.path in undone and row.digest == digest(self.root / row.path) != ""}

    def outcome(self) -> Outcome:
        """Read each time, since the user may edit the table, or move a file, meanwhile."""
        return self.decider.outcome(read_rows(self.file))

    def dropped(self, outcome: Outcome) -> set[str]:
        """The photographs that decisions put in a class which --drop leaves out."""
        names = KnownNames(self.reading.drop or ())
        return {path for path in outcome.latest if names.matches(outcome.label_of(path) or "")}

    def classes(self, outcome: Outcome) -> list[str]:
        """Those that a photograph can be given without making a new one."""
        in_use = dict.fromkeys([*self.decider.classes, *(placement.label for placement in outcome.after.values())])
        spellings = Spellings(in_use)
        return [*in_use, *(name for name in self.listed_classes if not spellings.find(name))]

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
                content, copies = digest(self.root / path), str(self.decider.copies(path))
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
            has_it_already = request.action == "label" and all(outcome.label_of(path) == label for path in request.seen)
            return self._respelt(label, name) if has_it_already else label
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

    def _respelt(self, label: str, typed: str) -> str:
        """Other capitals for a photograph's own class correct that class's name."""
        if spaced(typed) == spaced(unicodedata.normalize("NFC", label)):
            return label
        if label in self.decider.classes:
            raise PartError(
                f"The class is {label!r} already. To make it {typed!r}, rename it in your folders or table."
            )
        return typed

    def _example_of(self, label: str, outcome: Outcome) -> str:
        of_class = (path for path, placed in outcome.before.items() if label and placed.label == label)
        path = next((path for path in of_class if path not in outcome.latest), None)
        return digest(self.root / path) if path else ""
