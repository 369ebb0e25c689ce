"""The last step of reading: a person's decisions relabel, add and exclude photographs."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..errors import some_of
from .catalog import Catalog, Photo, natural
from .content import digest, digests
from .decision_table import Decision, decisions_path, read_decisions
from .names import Spellings


class Placement(NamedTuple):
    split: str
    label: str


@dataclass
class MatchedDecisions:
    by_path: dict[str, Decision]  # under the path that each one's photograph has now
    lapsed: list[str]  # the paths of those whose photograph is gone or changed


def apply_decisions(catalog: Catalog, asked: str | None) -> Catalog:
    """`asked` is --decisions."""
    table = decisions_path(catalog.root, asked)
    decisions = read_decisions(table) if table else []
    if table is None or not decisions:
        return catalog
    matched = _match_to_files(decisions, catalog)

    before = _placements(catalog)
    after = _decided(before, matched.by_path, catalog.classes)
    relabelled = sum(path in before and before[path] != after[path] for path in after)
    added = len(after.keys() - before.keys())
    excluded = len(before.keys() - after.keys())

    notes = [*catalog.notes, f"{table.name}: {relabelled:,} relabelled, {added:,} added, {excluded:,} excluded."]
    if lapsed := matched.lapsed:
        notes.append(f"{len(lapsed):,} decisions have lapsed, as their files are gone or changed: {some_of(lapsed)}.")
    problems = [problem for problem in catalog.problems if problem.path not in after]
    return replace(_with_placements(catalog, after), problems=problems, notes=notes)


def _match_to_files(decisions: list[Decision], catalog: Catalog) -> MatchedDecisions:
    """A decision follows its photograph's content: it moves with a renamed file, and lapses with a replaced one."""
    # A `keep` without a label changes nothing, so an earlier decision on that path still counts.
    latest = {decision.path: decision for decision in decisions if decision.action != "keep" or decision.label}
    matched = MatchedDecisions({}, [])
    path_by_digest = None  # It reads every file, so it is made only if one has moved.
    for path, decision in latest.items():
        recorded = decision.digest.lower()
        current = digest(catalog.root / path)
        if current and recorded in ("", current):
            matched.by_path[path] = decision
            continue
        if path_by_digest is None:
            paths = [photo.path for photo in catalog.photos()]
            path_by_digest = dict(zip(digests(catalog.root / each for each in paths), paths, strict=True))
        if recorded and recorded in path_by_digest:
            matched.by_path[path_by_digest[recorded]] = decision
        else:
            matched.lapsed.append(path)
    return matched


def _placements(catalog: Catalog) -> dict[str, Placement]:
    return {
        photo.path: Placement(split, catalog.classes[photo.label])
        for split, photos in catalog.splits.items()
        for photo in photos
    }


def _decided(before: dict[str, Placement], decisions: dict[str, Decision], classes: list[str]) -> dict[str, Placement]:
    placements = dict(before)
    spellings = Spellings(classes)
    for path, decision in decisions.items():
        if decision.action == "exclude":
            placements.pop(path, None)
        elif decision.action == "label" or path in placements:
            label = spellings.find(decision.label) or decision.label  # A person may have typed it.
            spellings.add(label)
            split = placements[path].split if path in placements else "train"
            placements[path] = Placement(split, label)
    return placements


def _with_placements(catalog: Catalog, placements: dict[str, Placement]) -> Catalog:
    """Classes keep their order. One without photographs goes, and new ones come last."""
    used = {placement.label for placement in placements.values()}
    classes = [name for name in catalog.classes if name in used]
    classes += sorted(used - set(classes), key=natural)
    labels = {name: label for label, name in enumerate(classes)}
    splits = defaultdict(list)
    for path, placement in placements.items():
        splits[placement.split].append(Photo(path, labels[placement.label]))
    return replace(catalog, classes=classes, splits=dict(splits))
