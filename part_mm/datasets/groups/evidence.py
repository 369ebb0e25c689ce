"""Which photographs belong together, and so must stay on one side of every split."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...photos.boxes import split_box
from ...photos.content import digest
from ..catalog import Catalog, Photo
from .copies import find_copies
from .looks import Looks

BURST_GAP = 10  # seconds between two frames
LONGEST_BURST = 120  # seconds. A longer run is a conveyor belt or a time-lapse, which shows many specimens
MOST_FRAMES_A_SECOND = 30  # More mean a stopped clock.
PHOTOGRAPH_MORE = (
    "Photograph other specimens of each class, at other times and places. "
    "If every photograph shows another specimen already, pass --no-groups."
)


Sets = Iterable[Sequence[int] | np.ndarray]  # of rows. They may overlap


class Connected(NamedTuple):
    numbers: np.ndarray  # (N,): each row's group, from 0
    evidence: list[str]  # the kinds that joined any rows, in words


class Groups(NamedTuple):
    numbers: np.ndarray
    evidence: list[str]
    originals: np.ndarray  # (N,): the same by copies, and by the boxes of one photograph, alone
    copies: list[list[int]]


def group_photographs(
    catalog: Catalog, photos: Sequence[Photo], looks: Looks, alike: Sets = (), embeddings: np.ndarray | None = None
) -> Groups:
    """The one rule for groups. Each kind of evidence adds to the others. The photographs must be readable.

    `alike` and `embeddings` come from a network. They form folds, hold-outs and intervals, and never leave a
    photograph out of a score.
    """
    paths = [catalog.root / photo.path for photo in photos]
    labels = np.array([photo.label for photo in photos], int)

    def may_be_edits(i: int, j: int) -> bool:
        """Frames that differ a little, and have two labels or two times, are two photographs."""
        return bool(labels[i] == labels[j] and not abs(looks.times[i] - looks.times[j]) > 0)

    copies = find_copies(looks.thumbnails, paths, embeddings, may_be_edits)
    of_one_original: dict[str, Sets] = {"their photograph": _of_one_photograph(paths), "copies": copies}
    evidence = {"what the data declare": _declared(catalog, photos), **of_one_original}
    if not catalog.no_groups:
        evidence["capture times"] = list(bursts(labels, looks.times))
        evidence["likeness"] = alike
    numbers, kinds = connect(len(photos), evidence)
    return Groups(numbers, kinds, connect(len(photos), of_one_original).numbers, copies)


def must_not_be_scored(groups: np.ndarray, is_learned: np.ndarray) -> np.ndarray:
    """The one rule for scores: for each photograph, whether any of its group was learned from."""
    return np.isin(groups, groups[is_learned])


def connect(count: int, evidence: Mapping[str, Sets]) -> Connected:
    from scipy.cluster.hierarchy import DisjointSet

    groups = DisjointSet(range(count))
    kinds: list[str] = []
    for kind, sets in evidence.items():
        for first, *others in sets:
            for other in others:
                if groups.merge(int(first), int(other)) and kind not in kinds:
                    kinds.append(kind)
    return Connected(np.unique([groups[row] for row in range(count)], return_inverse=True)[1], kinds)


def _declared(catalog: Catalog, photos: Sequence[Photo]) -> Iterable[list[int]]:
    rows_by_name = defaultdict(list)
    for row, photo in enumerate(photos):
        if photo.path in catalog.groups:
            rows_by_name[catalog.groups[photo.path]].append(row)
    return rows_by_name.values()


def _of_one_photograph(paths: Sequence[Path]) -> Iterable[list[int]]:
    """A file that is listed twice, or its boxes. Those go by its content, so that a copy's boxes are among them."""
    files_and_boxes = [split_box(path) for path in paths]
    has_boxes = any(box for _, box in files_and_boxes)
    rows_by_photograph = defaultdict(list)
    for row, (file, _) in enumerate(files_and_boxes):
        rows_by_photograph[(has_boxes and digest(file)) or file].append(row)
    return rows_by_photograph.values()


def bursts(labels: np.ndarray, times: np.ndarray) -> Iterator[np.ndarray]:
    """Runs of photographs in time, whatever their labels. A run that is too long may still hold bursts of a class."""
    for run in _runs(np.flatnonzero(~np.isnan(times)), times):
        if _is_burst(times[run]):
            yield run
        elif np.ptp(times[run]) > LONGEST_BURST:
            for label in np.unique(labels[run]):
                yield from (short for short in _runs(run[labels[run] == label], times) if _is_burst(times[short]))


def _runs(rows: np.ndarray, times: np.ndarray) -> list[np.ndarray]:
    if not len(rows):
        return []
    rows = rows[times[rows].argsort(kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(times[rows]) > BURST_GAP) + 1)


def _is_burst(times: np.ndarray) -> bool:
    seconds = np.ptp(times)
    return bool(seconds <= LONGEST_BURST and len(times) <= MOST_FRAMES_A_SECOND * (seconds + 1))
