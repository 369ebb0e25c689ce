"""Whether one file is an edit of another: compressed hard, made grey, brightened, or marked in one place."""

from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from ...photos.images import UnreadableImage, read_image
from .crops import differing_spots

TURNS = 8  # four quarter turns, each with and without a mirror
_SIDE = 192  # px, at which the blocks of a hard compression have vanished
_TOLERANCE = 20  # grey levels
_GAINS = 0.6, 1.6
_LARGEST_MARK = 0.15  # of the photograph
_GAP_IN_A_MARK = 13  # px, as between its words


def turned(images: np.ndarray, turn: int) -> np.ndarray:
    """One of the `TURNS` of images (...,H,W,C)."""
    if turn >= 4:
        images = np.flip(images, -2)
    return np.ascontiguousarray(np.rot90(images, turn % 4, (-3, -2)))


def at_one_size(first: Path, second: Path, turn: int, side: int) -> list[np.ndarray]:
    """Both within `side` px, the first after its `turn`. Empty if either cannot be read."""
    try:
        images = [turned(read_image(first, side), turn), read_image(second, side)]
    except UnreadableImage:
        return []
    shape = np.minimum(images[0].shape[:2], images[1].shape[:2])
    size = np.maximum(1, shape[::-1] * min(1, side / shape.max())).astype(int).tolist()
    return [cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in images]


def compare(first: Path, second: Path, turn: int) -> Literal["same", "marked", "other"]:
    """Once their tones are matched. A mark is small, and lies in one place or is all lighter or all darker."""
    images = at_one_size(first, second, turn, _SIDE)
    if not images:
        return "other"
    if any(np.ptp(image, axis=2).max() <= 2 for image in images):
        images = [_grey(image) for image in images]
    darker, brighter = sorted(images, key=np.mean)
    matched = _in_the_tones_of(brighter, darker)
    in_colour = differing_spots(matched, brighter, _TOLERANCE)
    if not in_colour.any():
        return "same"

    # A GIF's few colours leave spots too, which grey hides. A thing that has moved leaves two, of opposite signs.
    spots = differing_spots(_grey(matched), _grey(brighter), _TOLERANCE)
    signs = np.sign(cv2.GaussianBlur(_grey(matched)[..., 0] - _grey(brighter)[..., 0].astype(float), (0, 0), 1.5))
    gap = np.ones((_GAP_IN_A_MARK, _GAP_IN_A_MARK), np.uint8)
    marks = cv2.morphologyEx(spots.astype(np.uint8), cv2.MORPH_CLOSE, gap)
    is_one_mark = cv2.connectedComponents(marks)[0] <= 2 or len(np.unique(signs[spots])) == 1
    return "marked" if is_one_mark and (in_colour | (marks > 0)).mean() <= _LARGEST_MARK else "other"


def _grey(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)[..., None].repeat(3, 2)


def _in_the_tones_of(target: np.ndarray, image: np.ndarray) -> np.ndarray:
    """By one gain and one offset for all channels, so that a thing of another colour still differs."""
    x, y = (each[::3, ::3].ravel().astype(float) for each in (image, target))
    is_used = y < 250  # not burnt out
    gain, offset = 1.0, 0.0
    for _ in range(2):  # The second time without a mark's pixels.
        if is_used.sum() < 2 or not x[is_used].std():
            break
        gain = np.clip(y[is_used].std() / x[is_used].std(), *_GAINS)
        offset = y[is_used].mean() - gain * x[is_used].mean()
        is_used &= np.abs(gain * x + offset - y) < _TOLERANCE
    return (gain * image + offset).clip(0, 255).astype(np.uint8)
