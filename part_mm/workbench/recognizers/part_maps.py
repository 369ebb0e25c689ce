"""Where a model's parts lie in one photograph: from a grid of scores to a map whose edges follow the object.

Shapes: P parts, H x W cells, C channels.
"""

from typing import NamedTuple

import cv2
import numpy as np

from ...photos.images import resize
from ..overlays import outline

WORKING_SIDE = 448
_MARGIN = 4  # pixels left round the edge, where a beak's tip and a crown lie
_RIM, _ODDS = 1.0, 2  # cells from the edge, and how much likelier in the background a colour must be
_SURE = 0.3  # the score from which a cell is the object's: a perch scores a little above 0
_SPECK, _HOLE = 0.06, 0.01  # of the largest piece of the object, and of the grid
_ENCLOSED = 0.4  # of the object: the largest hole that is filled, where the object surrounds it


class PartMap(NamedTuple):
    labels: np.ndarray  # uint8, of the image's size: 0 for the background, or a part from 1
    scores: np.ndarray  # (P+1,H,W) over the model's view; the highest at a cell wins it
    descriptors: np.ndarray | None  # (P,C), of length 1: how each part looks. None where parts have no identity


def cleaned(objects: np.ndarray) -> np.ndarray:
    """The object's scores (H,W), with stray specks taken off and small holes filled."""
    objects = objects - _SURE
    for sign, connectivity in (1, 8), (-1, 4):
        mask = np.uint8(sign * objects > 0)
        count, pieces, stats, _ = cv2.connectedComponentsWithStats(mask, connectivity=connectivity)
        areas = stats[:, cv2.CC_STAT_AREA]
        if count > 1:
            small = areas < (_SPECK * areas[1:].max() if sign > 0 else _HOLE * objects.size)
            if sign < 0:  # A plain patch within the object scores as background does.
                rim = np.concatenate([pieces[0], pieces[-1], pieces[:, 0], pieces[:, -1]])
                small |= (areas < _ENCLOSED * areas[0]) & ~np.isin(np.arange(count), rim)
            objects[small[pieces] & (pieces > 0)] = -0.5 * sign
    return objects


def trimmed(on_object: np.ndarray, image: np.ndarray, cell: float) -> np.ndarray:
    """A cell that the object only touches scores as object. Take off that rim where it has the background's colours."""
    from scipy.ndimage import gaussian_filter

    inside, outside = (cv2.distanceTransform(np.uint8(mask), cv2.DIST_L2, 3) / cell for mask in (on_object, ~on_object))
    core, ring = inside > _RIM, (outside > 0) & (outside < 2)
    if not (core.any() and ring.any()):
        return on_object
    bins = (cv2.GaussianBlur(image, (0, 0), 0.7) // 12).astype(int) @ (22 * 22, 22, 1)
    shares = [
        gaussian_filter((np.bincount(bins[where], minlength=22**3) / where.sum()).reshape(22, 22, 22), 0.6).ravel()
        for where in (core, ring)
    ]
    like_background = (shares[1] > _ODDS * shares[0] + 1e-4).astype(np.float32)[bins]
    kept = cv2.GaussianBlur(np.float32(on_object) * np.maximum(core, 1 - like_background), (0, 0), 1.5) > 0.4
    return on_object & (cv2.distanceTransform(np.uint8(~kept), cv2.DIST_L2, 3) <= _MARGIN)


def part_map(scores: np.ndarray, image: np.ndarray) -> np.ndarray:
    """From `part_scores` (P+1,H,W) of the whole image: uint8 of the image's size, 0 for background or a part from 1."""
    height, width = image.shape[:2]
    size = [max(1, round(side * WORKING_SIDE / max(height, width))) for side in (width, height)]
    scores = scores.astype(np.float32)
    grids = cleaned(scores[0]), *scores[1:]
    objects, *cosines = (cv2.resize(grid, size, interpolation=cv2.INTER_LINEAR) for grid in grids)
    small = cv2.resize(image, size, interpolation=cv2.INTER_AREA if width > size[0] else cv2.INTER_LINEAR)
    on_object = trimmed(objects > 0, small, (size[0] * size[1] / scores[0].size) ** 0.5)
    labels = ((1 + np.argmax(cosines, 0)) * on_object).astype(np.uint8)
    return cv2.resize(labels, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)


def as_competing(scores: np.ndarray) -> np.ndarray:
    """`part_scores`, with the object's score turned into one that beats every part's just where it is negative."""
    objectness, parts = scores[0], scores[1:]
    background = parts.max(0) - cleaned(objectness.astype(np.float32))
    return np.concatenate([background[None], parts])


def crop_part(image: np.ndarray, labels: np.ndarray, part: int, side: int = 200) -> np.ndarray | None:
    """A square picture round the part's largest piece, outlined, or None if the part is not in view."""
    count, _, stats, _ = cv2.connectedComponentsWithStats(np.uint8(labels == part))
    if count < 2:
        return None
    x, y, width, height, _ = stats[1 + stats[1:, cv2.CC_STAT_AREA].argmax()].tolist()
    extent = min(max(round(1.3 * max(width, height)), min(labels.shape) // 7, 1), *labels.shape)
    left = np.clip(x + (width - extent) // 2, 0, labels.shape[1] - extent)
    top = np.clip(y + (height - extent) // 2, 0, labels.shape[0] - extent)
    square = np.s_[top : top + extent, left : left + extent]
    mask = resize((labels[square] == part).astype(np.float32), side, side) > 0.5
    return outline(resize(image[square], side, side), mask, side / 160)
