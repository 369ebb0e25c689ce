"""Which photographs show one scene, as the frames of a burst do, by the cosine similarity of their embeddings."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...datasets.groups.nearby import blocks, unit

# Two photographs are of one scene when their cosine is high, both as they are and centred on their class's mean.
# The first alone would join a whole class from a fixed camera, and the second alone two birds on like branches.
_ALIKE, _ALIKE_CENTRED = 0.92, 0.55
# Two shoots of one thing often reach those. The next frame of a burst reaches these, or the last one alone.
_NEXT, _NEXT_CENTRED, _SAME = 0.95, 0.8, 0.98


class Scenes(NamedTuple):
    """One backbone's description of each photograph's whole scene."""

    vectors: np.ndarray  # (N,C)
    burst_cosine: float | None = None  # the least mean cosine within a burst, where it is known for this backbone


def alike_sets(scenes: Sequence[Scenes], labels: np.ndarray) -> Iterator[np.ndarray]:
    """Sets of rows that show one scene. Sets may overlap."""
    if not (scenes and len(labels)):
        return
    vectors = _joined(scenes)
    for rows in _blocks_of_a_class(vectors, labels):
        yield from _apart_from_their_class(vectors, rows)
    for rows in _whatever_their_labels([each for each in scenes if each.burst_cosine]):
        if len(set(labels[rows])) < len(rows):  # One picture each of several classes shows look-alikes, not a burst.
            yield rows


def have_next_frames(scenes: Sequence[Scenes], labels: np.ndarray, is_learned: np.ndarray) -> np.ndarray:
    """For each row that is not learned, whether a learned one is all but the same."""
    found = np.zeros(len(labels), bool)
    if scenes and len(labels):
        vectors = _joined(scenes)
        is_fixed_camera = _all_look_alike(vectors, _ALIKE)
        for rows in _blocks_of_a_class(vectors, labels):
            cosines, centred = _cosines(vectors[rows])
            are_next = (cosines > _NEXT) & (centred > _NEXT_CENTRED)
            if not is_fixed_camera:
                are_next |= cosines > _SAME
            found[rows] = (are_next & is_learned[rows]).any(1)
    return found[~is_learned]


def _whatever_their_labels(scenes: Sequence[Scenes]) -> Iterator[np.ndarray]:
    """This finds a burst that is most of its class, and one whose frames have several labels."""
    if not scenes:
        return
    vectors = _joined(scenes)
    least_cosine = float(np.mean([each.burst_cosine or 0 for each in scenes]))
    if not _all_look_alike(vectors, least_cosine):
        for rows in blocks(vectors, np.arange(len(vectors))):
            yield from _clusters(vectors, rows, least_cosine)


def _blocks_of_a_class(vectors: np.ndarray, labels: np.ndarray) -> Iterator[np.ndarray]:
    by_class = labels.argsort(kind="stable")
    for of_class in np.split(by_class, np.flatnonzero(np.diff(labels[by_class])) + 1):
        yield from blocks(vectors, of_class)


def _joined(scenes: Sequence[Scenes]) -> np.ndarray:
    """Side by side, so that the product of two rows is their mean cosine."""
    joined = np.hstack([unit(each.vectors) for each in scenes])
    joined /= np.float32(len(scenes)) ** 0.5
    return joined


def _all_look_alike(vectors: np.ndarray, least_cosine: float) -> bool:
    """As from a fixed camera: the whole data set is as alike as a burst."""
    mean_cosine = np.square(vectors.mean(0)).sum()
    return bool(mean_cosine > least_cosine)


def _clusters(vectors: np.ndarray, rows: np.ndarray, least_cosine: float) -> Iterator[np.ndarray]:
    """By average linkage, so that a chain of near neighbours does not join photographs that are far apart."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    if len(rows) < 2:
        return
    distances = np.maximum(1 - vectors[rows] @ vectors[rows].T, 0)
    tree = linkage(squareform(distances, checks=False), "average")
    yield from _sets_of(rows, fcluster(tree, 1 - least_cosine, "distance"))


def _apart_from_their_class(vectors: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Of one class's photographs, those that differ from its mean in the same way.

    This follows a camera that moves, and works with any backbone and with a fixed camera too.
    """
    from scipy.sparse.csgraph import connected_components

    cosines, centred = _cosines(vectors[rows])
    are_alike = (cosines > _ALIKE) & (centred > _ALIKE_CENTRED)
    yield from _sets_of(rows, connected_components(are_alike, directed=False)[1])


def _cosines(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Between each two (N,N): as they are, and centred."""
    centred = unit(vectors - vectors.mean(0))
    return vectors @ vectors.T, centred @ centred.T


def _sets_of(rows: np.ndarray, numbers: np.ndarray) -> Iterator[np.ndarray]:
    for number in np.flatnonzero(np.bincount(numbers) > 1):
        yield rows[numbers == number]
