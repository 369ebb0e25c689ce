"""Which photographs must stay on one side of a split: copies, and bursts of one specimen."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

BURST_SECONDS = 10
# Two photographs are of one scene when their cosine is high outright, and also once their class's mean is taken away.
# The first alone would join a whole class from a fixed camera, and the second alone two birds on like branches.
SAME_SCENE, SAME_SCENE_WITHIN_CLASS = 0.92, 0.55
_CHUNK = 256


def find_groups(
    labels: np.ndarray,
    copies: Iterable[Sequence[int]],
    declared: Sequence[str | None],
    times: np.ndarray,
    scenes: Sequence[np.ndarray],
) -> tuple[np.ndarray, list[str]]:
    """Each photograph's group (N,), numbered from 0, and the kinds of evidence that joined any.

    Args:
        declared: The table's `group` column. Where it is filled, times and likeness are not consulted.
        times: Of capture, in seconds, or NaN.
        scenes: One or more descriptions (N,C) of the whole scene.
    """
    from scipy.cluster.hierarchy import DisjointSet

    groups = DisjointSet(range(len(labels)))
    kinds_that_joined: list[str] = []

    def join(kind: str, sets: Iterable[Sequence[int] | np.ndarray]) -> None:
        for first, *others in sets:
            for other in others:
                if groups.merge(int(first), int(other)) and kind not in kinds_that_joined:
                    kinds_that_joined.append(kind)

    declared_groups = defaultdict(list)
    undeclared_by_class = defaultdict(list)
    for row, name in enumerate(declared):
        if name is None:
            undeclared_by_class[labels[row]].append(row)
        else:
            declared_groups[name].append(row)

    join("the group column", declared_groups.values())
    join("copies", copies)
    for label in sorted(undeclared_by_class):
        rows = np.array(undeclared_by_class[label])
        join("capture times", _by_time(rows, times))
        join("likeness", (rows[members] for members in _by_likeness([scene[rows] for scene in scenes])))
    roots = [groups[row] for row in range(len(labels))]
    return np.unique(roots, return_inverse=True)[1], kinds_that_joined


def _by_time(rows: np.ndarray, times: np.ndarray) -> list[np.ndarray]:
    timed = rows[~np.isnan(times[rows])]
    if not len(timed):
        return []
    timed = timed[times[timed].argsort()]
    bursts = np.split(timed, np.flatnonzero(np.diff(times[timed]) > BURST_SECONDS) + 1)
    return bursts if len(bursts[0]) < len(rows) else []  # One unbroken run is a conveyor belt, or a stopped clock.


def _by_likeness(scenes: list[np.ndarray]) -> Iterable[np.ndarray]:
    """Sets of one class's photographs, each alike with its first."""

    def unit(x: np.ndarray) -> np.ndarray:
        return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-6)

    outright = np.hstack([unit(scene) for scene in scenes]) / np.float32(len(scenes)) ** 0.5
    within = np.hstack([unit(unit(scene) - unit(scene).mean(0)) for scene in scenes]) / np.float32(len(scenes)) ** 0.5
    group = np.arange(len(outright))
    for start in range(0, len(group), _CHUNK):
        rows = slice(start, start + _CHUNK)
        alike = (outright[rows] @ outright[start:].T > SAME_SCENE) & (
            within[rows] @ within[start:].T > SAME_SCENE_WITHIN_CLASS
        )
        for i in np.flatnonzero(alike.sum(1) > 1):
            if len(linked := np.unique(group[start:][alike[i]])) > 1:
                group[np.isin(group, linked)] = linked[0]
                yield linked
