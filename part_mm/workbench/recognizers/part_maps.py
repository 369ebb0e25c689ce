"""Where a model's parts lie in one photograph. Shapes: P parts, H x W cells, C channels."""

from typing import NamedTuple

import numpy as np

from ...photos.images import resize
from ..overlays import outline
from .outlines import cleaned, part_box


class PartMap(NamedTuple):
    labels: np.ndarray  # uint8, of the image's size: 0 for the background, or a part from 1
    scores: np.ndarray  # (P+1,H,W) over the model's view; the highest at a cell wins it
    descriptors: np.ndarray | None  # (P,C), of length 1: how each part looks. None where parts have no identity


def as_competing(scores: np.ndarray) -> np.ndarray:
    """`part_scores`, with the object's score turned into one that beats every part's just where it is negative."""
    objectness, parts = scores[0], scores[1:]
    background = parts.max(0) - cleaned(objectness.astype(np.float32))
    return np.concatenate([background[None], parts])


def crop_part(image: np.ndarray, labels: np.ndarray, part: int, side: int = 200) -> np.ndarray | None:
    """A square picture of one part, outlined, or None if it is not in view."""
    box = part_box(labels, part)
    if box is None:
        return None
    left, top, right, bottom = box
    mask = resize((labels[top:bottom, left:right] == part).astype(np.float32), side, side) > 0.5
    return outline(resize(image[top:bottom, left:right], side, side), mask, side / 160)
