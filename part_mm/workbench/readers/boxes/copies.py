"""Finds the boxes that are copies of each other, which they are only where their photographs are."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path

import numpy as np

from ....datasets.groups.copies import FARTHEST_EDITED, find_copies, thumbnail, unit_greys
from ....datasets.groups.edits import TURNS, turned
from ....photos.boxes import file_of
from ....photos.images import read_image
from ....utils.threads import each_read


def copies_of_boxes(
    thumbnails: Sequence[np.ndarray], paths: Sequence[Path], may_be_edits: Callable[[int, int], bool]
) -> list[list[int]]:
    """Before a fixed camera, a thing that has not moved looks the same in many photographs, and is no copy."""
    rows_of_file = defaultdict(list)
    for row, path in enumerate(paths):
        rows_of_file[Path(file_of(path))].append(row)
    files, rows = list(rows_of_file), list(rows_of_file.values())
    wholes = list(each_read(files, lambda file: thumbnail(read_image(file, at_least=256))))

    def may_be_edited_files(i: int, j: int) -> bool:
        return any(may_be_edits(a, b) for a, b in product(rows[i], rows[j]))

    copied = find_copies(wholes, files, may_be_edits=may_be_edited_files)
    return sorted(same for members in copied for same in _same_boxes([rows[i] for i in members], thumbnails))


def _same_boxes(photographs: list[list[int]], thumbnails: Sequence[np.ndarray]) -> list[list[int]]:
    """Matches the boxes of a photograph's copies one to one, so that no group has two boxes of one file."""
    from scipy.optimize import linear_sum_assignment

    groups = [[row] for row in photographs[0]]
    for rows in photographs[1:]:
        known = unit_greys([thumbnails[group[0]] for group in groups])
        new = unit_greys([thumbnails[row] for row in rows]).reshape(len(rows), -1)
        cosines = np.max([new @ turned(known, turn).reshape(len(known), -1).T for turn in range(TURNS)], axis=0)
        partner_of = dict(zip(*linear_sum_assignment(cosines, maximize=True), strict=True))
        for i, row in enumerate(rows):
            if i in partner_of and cosines[i, partner_of[i]] > 1 - FARTHEST_EDITED**2 / 2:
                groups[partner_of[i]].append(row)
            else:
                groups.append([row])
    return [sorted(group) for group in groups if len(group) > 1]
