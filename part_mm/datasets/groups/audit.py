"""Opens every image of a catalog, to find what would break training or flatter its score."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ...utils.errors import PartError, counted, some_of
from ..catalog import Catalog, Problem
from .evidence import group_photographs, must_not_be_scored
from .looks import look_at

TINY_CLASS, MAX_NOTES = 5, 20


@dataclass
class Audit:
    unreadable: list[Problem]
    copies: list[list[str]]  # paths that show the same photograph
    problems: list[Problem]  # all of them, the worst first
    groups: dict[str, int] = field(default_factory=dict)  # by path

    def with_training(self, catalog: Catalog) -> list[str]:
        """The paths of the val and test photographs that must not be scored, by a model that learns from `catalog`."""
        if catalog.is_official:
            return []
        listed = [
            (split, path) for split, photos in catalog.splits.items() for path, _ in photos if path in self.groups
        ]
        is_learned = np.array([split == "train" for split, _ in listed], bool)
        is_seen = must_not_be_scored(np.array([self.groups[path] for _, path in listed]), is_learned)
        return sorted(listed[row][1] for row in np.flatnonzero(is_seen & ~is_learned))


def audit(catalog: Catalog) -> Audit:
    listed = [(split, photo) for split, photos in catalog.splits.items() for photo in photos]
    looks = look_at([catalog.root / photo.path for _, photo in listed], catalog.banner)
    unreadable = [Problem(listed[index][1].path, reason) for index, reason in sorted(looks.unreadable.items())]
    readable = looks.readable(listed)
    photos = [photo for _, photo in readable]
    grouped = group_photographs(catalog, photos, looks)
    groups = dict(zip((photo.path for photo in photos), grouped.numbers.tolist(), strict=True))

    problems, copies = list(unreadable), []
    for members in grouped.copies:
        group = [readable[i] for i in members]
        copies.append([photo.path for _, photo in group])
        splits = list(dict.fromkeys(split for split, _ in group))
        names = list(dict.fromkeys(repr(catalog.classes[photo.label]) for _, photo in group))
        faults = []
        if len(splits) > 1:
            faults.append(f"across splits ({', '.join(splits)})")
        if len(names) > 1:
            faults.append(f"under different labels ({some_of(names)})")
        first, *others = copies[-1]
        problems += [Problem(path, f"duplicate of {first} {' and '.join(faults)}".strip()) for path in others]

    counts = Counter(photo.label for split, photo in readable if split == "train")
    for label, name in enumerate(catalog.classes if "train" in catalog.splits else ()):
        if counts[label] < TINY_CLASS:
            problems.append(Problem(name, f"a tiny class: {counts[label]} to train on, where {TINY_CLASS} is few"))
    found = Audit(unreadable, copies, problems, groups)
    named = {path for path, _ in problems}  # as a duplicate
    reason = "shares a burst, a group or its content with a training photograph, so it will not be scored"
    found.problems += [Problem(path, reason) for path in found.with_training(catalog) if path not in named]
    found.problems += catalog.problems
    return found


def refuse_unreadable(unreadable: list[Problem], root: Path, command: str) -> None:
    if unreadable:
        listing = [f"  {problem.path}: {problem.problem}" for problem in unreadable]
        advice = f"Repair or remove them, or {command} without them by --skip-unreadable."
        raise PartError("\n".join([f"{counted(len(listing), 'image')} in {root} cannot be used:", *listing, advice]))


def notes_on(problems: list[Problem], rest: str = "`part-mm check --json` lists them") -> list[str]:
    """At most `MAX_NOTES` lines."""
    if len(problems) <= MAX_NOTES:
        return [f"{path}: {problem}" for path, problem in problems]
    return [*notes_on(problems[: MAX_NOTES - 1]), f"{len(problems) - MAX_NOTES + 1:,} more; {rest}"]
