"""The last step of reading: a person's decisions relabel, add and exclude photographs."""

import os
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ...datasets.catalog import Catalog
from ...datasets.names import Spellings
from ...photos.boxes import file_of
from ...photos.content import digest, digests
from ...photos.files import files_under
from ...utils.errors import counted, some_of
from ...utils.files import stamp
from .cells import whole_number
from .decision_table import Decision, decisions_path, read_rows, standing
from .examples import examples_of, with_examples


class Placement(NamedTuple):
    split: str
    label: str


@dataclass
class Outcome:
    """What the decisions make of a data set."""

    before: dict[str, Placement]  # by path
    after: dict[str, Placement]
    latest: dict[str, Decision]  # by the path that each one's photograph has now
    lapsed: list[str]  # the paths of those whose photograph is gone or changed
    taken_back: list[str]  # the paths on which a decision was undone, the last first

    def label_of(self, path: str) -> str | None:
        return self.after[path].label if path in self.after else None

    @property
    def changed(self) -> list[str]:
        return [path for path in self.latest if self.before.get(path) != self.after.get(path)]


def apply_decisions(catalog: Catalog, asked: str | None) -> Catalog:
    """`asked` is --decisions."""
    table = decisions_path(catalog.root, asked)
    rows = read_rows(table) if table else []
    if table is None or not standing(rows):
        return catalog
    outcome = Decider(catalog).outcome(rows)
    before, after = outcome.before, outcome.after
    relabelled = sum(path in before and path in after for path in outcome.changed)
    added = len(after.keys() - before.keys())
    excluded = len(before.keys() - after.keys())

    notes = [*catalog.notes, f"{table.name}: {relabelled:,} relabelled, {added:,} added, {excluded:,} excluded."]
    if lapsed := outcome.lapsed:
        lapse = counted(len(lapsed), "decision has lapsed, as its file is", "decisions have lapsed, as their files are")
        notes.append(f"{lapse} gone or changed: {some_of(lapsed)}.")
    problems = [problem for problem in catalog.problems if problem.path not in after]
    held_out = sum(path in before and before[path].split != "train" for path in outcome.changed)
    catalog = replace(catalog, problems=problems, notes=notes, decided_held_out=held_out)
    used = {placement.label for placement in after.values()}
    examples = [(path, split, label) for path, (split, label) in after.items()]
    return with_examples(catalog, examples, [name for name in catalog.classes if name in used])


def catalog_of_decisions_alone(root: Path, asked: str | None) -> Catalog | None:
    """An empty one, if `root` holds nothing but the table of decisions: so it is for a model that began from names."""
    table = decisions_path(root, asked)
    if not root.is_dir() or any(path != table for path in files_under(root)):
        return None
    return Catalog("decisions", root, [], {}, reason="it holds only your decisions", given=root)


class Decider:
    """Applies decisions to a data set that was read without them."""

    def __init__(self, catalog: Catalog) -> None:
        self.root = catalog.root
        self.classes = catalog.classes
        self.placements = {path: Placement(split, label) for path, split, label in examples_of(catalog)}

    @cached_property
    def _paths_by_digest(self) -> dict[str, list[str]]:
        """It reads every file, so it is made only if a file or a class has moved."""
        paths = defaultdict(list)
        for path, content in zip(self.placements, digests(self.root / each for each in self.placements), strict=True):
            paths[content].append(path)
        return dict(paths)

    @cached_property
    def _paths_by_size(self) -> dict[int | None, list[str]]:
        paths = defaultdict(list)
        for path in self.placements:
            paths[self._size_of(path)].append(path)
        return dict(paths)

    def _size_of(self, path: str) -> int | None:
        found = stamp(file_of(self.root / path))
        return found.size if found else None

    def copies(self, path: str) -> int:
        """How many other files of the data set have its content."""
        content = digest(self.root / path)
        of_its_size = self._paths_by_size.get(self._size_of(path), [])
        return sum(other != path and digest(self.root / other) == content for other in of_its_size)

    def outcome(self, rows: list[Decision]) -> Outcome:
        """From all the rows of a table."""
        taken_back = [row.path for row in reversed(rows) if row.action == "undo"]
        outcome = Outcome(self.placements, dict(self.placements), {}, [], taken_back)
        spellings = Spellings(self.classes)
        labelled_by_hand = {row.path for row in rows if row.action == "label"}  # A `keep` outlasts that label's undo.
        lapsed: dict[str, bool] = {}
        respelt: dict[str, str] = {}  # by a class's first spelling
        for decision in standing(rows):
            path = self._present_path(decision)
            lapsed[decision.path] = path is None
            if path is None:
                continue
            if decision.action == "exclude":
                outcome.latest[path] = decision
                outcome.after.pop(path, None)
                continue
            if decision.action == "label":
                label = self._meant_class(decision, spellings) or decision.label
                if outcome.label_of(path) == label and label not in self.classes:
                    respelt[label] = decision.label  # To give a photograph its own class again can only mean that.
            elif path in self.placements and decision.label:
                # `keep` never makes a class, and does not hold against a later move to another folder.
                meant = self._meant_class(decision, spellings) if path == decision.path else None
                label = meant or self.placements[path].label
            elif path in labelled_by_hand and decision.label:
                label = self._meant_class(decision, spellings) or decision.label
            else:
                continue
            spellings.add(label)
            outcome.latest[path] = decision
            outcome.after[path] = Placement(self.placements[path].split if path in self.placements else "train", label)
        for path, (split, label) in outcome.after.items():
            if label in respelt:
                outcome.after[path] = Placement(split, respelt[label])
        outcome.lapsed = [path for path, has_lapsed in lapsed.items() if has_lapsed]
        return outcome

    def _meant_class(self, decision: Decision, spellings: Spellings) -> str | None:
        """A person may have typed the label, or renamed its class since."""
        if known := spellings.find(decision.label):
            return known
        paths = self._paths_by_digest.get(decision.class_example, []) if decision.class_example else []
        labels = {self.placements[path].label for path in paths}
        return labels.pop() if len(labels) == 1 else None

    def _present_path(self, decision: Decision) -> str | None:
        """A decision follows its photograph's content: it moves with a renamed file, and lapses with a replaced one."""
        recorded = decision.digest.lower()
        current = digest(self.root / decision.path)
        if current and recorded in ("", current):
            return decision.path
        candidates = self._paths_by_digest.get(recorded, []) if recorded else []
        copies = whole_number(decision.copies)
        if copies is not None and len(candidates) <= copies:  # What is left are its copies, and not the file itself.
            return None
        if len(candidates) > 1:
            candidates = [path for path in candidates if Path(path).name == Path(decision.path).name]
        if len(candidates) != 1:
            return None
        if copies is None and decision.action == "exclude" and not self._has_moved(decision, candidates[0]):
            return None
        return candidates[0]

    def _has_moved(self, decision: Decision, candidate: str) -> bool:
        """For a row that does not count its copies. Renaming a file renews its ctime; renaming its folder does not."""
        old, new = self.root / file_of(decision.path), self.root / file_of(candidate)
        if not old.parent.exists():
            return old.name == new.name
        try:
            return os.stat(new).st_ctime > datetime.fromisoformat(decision.time).timestamp() + 1
        except (OSError, ValueError):
            return False
