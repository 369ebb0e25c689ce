"""Opens every image of a catalog, to find what would break training or flatter its score."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ..errors import PartError, some_of
from .catalog import Catalog, Problem
from .copies import find_copies, thumbnail
from .images import UnreadableImage, read_image

TINY_CLASS, MAX_NOTES = 5, 20


@dataclass
class Audit:
    unreadable: list[Problem]
    copies: list[list[str]]  # paths that show the same photograph
    problems: list[Problem]  # all of them, the worst first


def audit(catalog: Catalog) -> Audit:
    listed = [(split, photo) for split, photos in catalog.splits.items() for photo in photos]

    def opened_small(path: str) -> np.ndarray | str:
        try:
            image = read_image(catalog.root / path, at_least=256)
        except UnreadableImage as error:
            return error.reason
        return thumbnail(image)

    with ThreadPoolExecutor() as pool:
        batches = (listed[at : at + 1024] for at in range(0, len(listed), 1024))
        results = (each for batch in batches for each in pool.map(opened_small, [photo.path for _, photo in batch]))
        opened = list(tqdm(results, "Checking images", len(listed), leave=False, disable=None))
    unreadable = [Problem(photo.path, t) for (_, photo), t in zip(listed, opened, strict=True) if isinstance(t, str)]
    readable = [entry for entry, t in zip(listed, opened, strict=True) if not isinstance(t, str)]

    problems, copies = list(unreadable), []
    for members in find_copies(
        [t for t in opened if not isinstance(t, str)], [catalog.root / p.path for _, p in readable]
    ):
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
    return Audit(unreadable, copies, problems + catalog.problems)


def refuse_unreadable(unreadable: list[Problem], root: Path, command: str) -> None:
    if unreadable:
        listing = [f"  {problem.path}: {problem.problem}" for problem in unreadable]
        advice = f"Repair or remove them, or {command} without them by --skip-unreadable."
        raise PartError("\n".join([f"{len(listing):,} images in {root} cannot be used:", *listing, advice]))


def notes_on(problems: list[Problem], rest: str = "`part-mm check --json` lists them") -> list[str]:
    """At most `MAX_NOTES` lines."""
    if len(problems) <= MAX_NOTES:
        return [f"{path}: {problem}" for path, problem in problems]
    return [*notes_on(problems[: MAX_NOTES - 1]), f"{len(problems) - MAX_NOTES + 1:,} more; {rest}"]
