"""Finds files that hold one photograph: saved again, resized, turned, mirrored, cropped or edited.

Thumbnails and embeddings propose a few pairs, so the work stays near linear, and the files settle them. Frames from a
fixed camera are not copies, since some spot differs. Boxes are the workbench's to compare.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ...photos.boxes import split_box
from ...photos.content import digest
from ...utils.extensions import required_extension
from .crops import are_cut_from_one, differing_spots
from .edits import TURNS, at_one_size, compare, turned
from .nearby import blocks, unit

_THUMB = 32  # px
_CLOSE_LOOK = 512  # px
_NEIGHBOURS = 8
_AXES = 8
_FARTHEST_TURNED = 100  # between the 8 x 8 versions of two thumbnails that could match
FARTHEST_EDITED = 0.45  # between grey thumbnails, centred and of length 1. It is a cosine of 0.9
_STANDS_OUT = 0.6  # A crop is tried if its distance is under this share of the eighth neighbour's.


def thumbnail(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, (_THUMB, _THUMB), interpolation=cv2.INTER_AREA)


def find_copies(
    thumbnails: Sequence[np.ndarray],
    paths: Sequence[Path] | None = None,
    embeddings: np.ndarray | None = None,
    may_be_edits: Callable[[int, int], bool] = lambda i, j: True,
) -> list[list[int]]:
    """Groups of indices. Crops and edits need the `paths`. `embeddings` (N,C) find tighter crops than colours do."""
    from scipy.cluster.hierarchy import DisjointSet

    if paths is not None and any(split_box(path)[1] for path in paths):
        return required_extension("copies_of_boxes", "A box")(thumbnails, paths, may_be_edits)
    groups = DisjointSet(range(len(thumbnails)))

    def join_if_same(i: int, j: int, turn: int) -> None:
        if not groups.connected(i, j) and (paths is None or _same_photograph(paths[i], paths[j], turn)):
            groups.merge(i, j)

    first_with: dict[int, int] = {}
    for i, small in enumerate(thumbnails):
        join_if_same(i, first_with.setdefault(hash(small.tobytes()), i), turn=0)
    distinct = list(first_with.values())
    if len(distinct) > 1:
        distinct_thumbnails = [thumbnails[i] for i in distinct]
        for a, b, turn in _close_pairs(distinct_thumbnails):
            join_if_same(distinct[a], distinct[b], turn)
        if paths is not None:
            alike = [(distinct[a], distinct[b], *rest) for a, b, *rest in _alike_in_grey(distinct_thumbnails)]
            _join_edits(groups, alike, paths, may_be_edits)
            proposed = set(_outstanding_pairs(_colours(distinct_thumbnails)))
            if embeddings is not None:
                proposed.update(_outstanding_pairs(unit(embeddings[distinct])))
            for i, j in sorted((distinct[a], distinct[b]) for a, b in proposed):
                is_worth_a_look = not groups.connected(i, j) and not _framed_alike(thumbnails[i], thumbnails[j])
                if is_worth_a_look and are_cut_from_one(paths[i], paths[j]):
                    groups.merge(i, j)
    return sorted(sorted(group) for group in groups.subsets() if len(group) > 1)


def _close_pairs(thumbnails: list[np.ndarray]) -> Iterator[tuple[int, int, int]]:
    """Two indices, and the turn that makes the first look like the second."""
    coarse = np.array([_coarse(np.float32(each)) for each in thumbnails])
    for a, others, turn in _neighbours(coarse, _FARTHEST_TURNED):
        for b in _twins(turned(thumbnails[a], turn), {b: thumbnails[b] for b in others.tolist()}):
            yield a, b, turn


def _coarse(small: Any) -> np.ndarray:
    return cv2.resize(small, (8, 8), interpolation=cv2.INTER_AREA).reshape(8, 8, -1)


def _neighbours(coarse: np.ndarray, farthest_turned: float) -> Iterator[tuple[int, np.ndarray, int]]:
    """Each of the images (N,8,8,C) with its nearest others: as it is, and after each turn that brings one near."""
    from scipy.spatial import KDTree

    count = len(coarse)
    mean = coarse.reshape(count, -1).mean(0)
    centred = coarse.reshape(count, -1) - mean
    axes = np.linalg.eigh(centred.T @ centred)[1][:, -_AXES:]  # those on which these images differ most
    tree = KDTree(centred @ axes)
    for turn in range(TURNS):
        queries = turned(coarse, turn).reshape(count, -1) - mean
        nearest = tree.query(queries @ axes, k=min(1 + _NEIGHBOURS, count), eps=1)[1]
        for a, others in enumerate(nearest):
            others = others[others != a]
            if turn == 0 or np.linalg.norm(centred[others] - queries[a], axis=1).min() < farthest_turned:
                yield a, others, turn


def unit_greys(thumbnails: list[np.ndarray]) -> np.ndarray:
    """(N,32,32,1), each centred and of length 1."""
    greys = np.array([cv2.cvtColor(each, cv2.COLOR_BGR2GRAY).ravel() for each in thumbnails], np.float32)
    return unit(greys - greys.mean(1, keepdims=True)).reshape(-1, _THUMB, _THUMB, 1)


def _alike_in_grey(thumbnails: list[np.ndarray]) -> Iterator[tuple[int, int, int, bool]]:
    """Pairs that differ in little but their tones: two indices, the turn, and whether they stand out of a crowd."""
    greys = unit_greys(thumbnails)
    for a, others, turn in _neighbours(np.array([_coarse(each) for each in greys]), FARTHEST_EDITED / 4):
        gaps = np.linalg.norm((greys[others] - turned(greys[a], turn)).reshape(len(others), -1), axis=1)
        is_in_a_crowd = len(gaps) >= _NEIGHBOURS and gaps.max() < FARTHEST_EDITED
        for b, gap in zip(others.tolist(), gaps, strict=True):
            if gap < FARTHEST_EDITED:
                yield a, b, turn, not is_in_a_crowd or gap < gaps.max() / 3


def _join_edits(groups: Any, alike: list[tuple], paths: Sequence[Path], may_be_edits: Callable) -> None:
    """A local difference is a watermark only if no third image matches. Otherwise it is a fixed camera's subject."""
    marked, tried = [], set()
    for i, j, turn, stands_out in alike:
        if stands_out and (j, i, turn) not in tried and not groups.connected(i, j) and may_be_edits(i, j):
            tried.add((i, j, turn))
            verdict = compare(paths[i], paths[j], turn)
            if verdict == "same":
                groups.merge(i, j)
            elif verdict == "marked":
                marked.append((i, j))
    frames = defaultdict(set)  # for each photograph, those that look like it
    for i, j, *_ in alike:
        frames[groups[i]].add(groups[j])
        frames[groups[j]].add(groups[i])
    alone = [(i, j) for i, j in marked if frames[groups[i]] | frames[groups[j]] == {groups[i], groups[j]}]
    for i, j in alone:
        groups.merge(i, j)


def _twins(small: np.ndarray, neighbours: dict[int, np.ndarray]) -> Iterator[int]:
    gaps = {index: cv2.norm(small, other, cv2.NORM_L1) / small.size for index, other in neighbours.items()}
    # In a crowd of like frames, only a twin that is far nearer than the rest is a copy.
    limit = min(4, max(gaps.values()) / 3) if len(gaps) >= _NEIGHBOURS else 4
    for index, gap in gaps.items():
        if gap < limit and cv2.absdiff(small, neighbours[index]).mean(2).max() < 32:
            yield index


def _framed_alike(a: np.ndarray, b: np.ndarray) -> bool:
    """Nine tenths of two thumbnails agree in place, as from a fixed camera. A crop would have moved more."""
    return bool((cv2.absdiff(a, b).max(2) <= 6).mean() > 0.9)


def _colours(thumbnails: list[np.ndarray]) -> np.ndarray:
    """Each one's histogram of colours, as a vector of length 1. A crop changes it little, and a turn not at all."""
    histograms = [cv2.calcHist([each], [0, 1, 2], None, [8, 8, 8], [0, 256] * 3).ravel() for each in thumbnails]
    return unit(np.sqrt(histograms))


def _outstanding_pairs(vectors: np.ndarray) -> Iterator[tuple[int, int]]:
    """Each vector of length 1 with its two nearest, where those are much nearer than the crowd."""
    for rows in blocks(vectors, np.arange(len(vectors))):
        distances = 1 - vectors[rows] @ vectors[rows].T
        np.fill_diagonal(distances, np.inf)
        for row, to_others in zip(rows.tolist(), distances, strict=True):
            nearest = to_others.argsort()[: min(_NEIGHBOURS, len(rows) - 1)]
            limit = _STANDS_OUT * to_others[nearest[-1]] if len(nearest) == _NEIGHBOURS else np.inf
            for other in nearest[:2]:
                if to_others[other] < limit:
                    yield min(row, int(rows[other])), max(row, int(rows[other]))


def _same_photograph(first: Path, second: Path, turn: int) -> bool:
    if digest(first) == digest(second):
        return True
    images = at_one_size(first, second, turn, _CLOSE_LOOK)
    return bool(images) and not differing_spots(images[0], images[1]).any()
