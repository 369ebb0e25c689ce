"""A box in a photograph. In a data set it has a path of its own, such as `site/1.jpg#xywh=10,20,300,200`.

That is the W3C's form for a region of an image. Whatever takes a photograph's path takes a box's too.
"""

import os
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

# On every side, as a share of the box's longer side. Stored models have learned from crops with this margin.
MARGIN = 0.15
_FRAGMENT = re.compile(r"#xywh=(\d+),(\d+),(\d+),(\d+)$")


class Box(NamedTuple):
    """In pixels of the upright photograph, from its top-left corner."""

    x: int
    y: int
    width: int
    height: int


class Size(NamedTuple):
    """Of an upright photograph."""

    width: int
    height: int
    orientation: int = 1  # the EXIF tag by which it was turned


def crop_with_margin(image: np.ndarray, box: Box) -> np.ndarray:
    """A copy, so that the whole photograph need not be kept."""
    margin = round(MARGIN * max(box.width, box.height))
    rows = slice(max(0, box.y - margin), box.y + box.height + margin)
    columns = slice(max(0, box.x - margin), box.x + box.width + margin)
    return image[rows, columns].copy()


def with_box(path: str, box: Box) -> str:
    return f"{path}#xywh={box.x},{box.y},{box.width},{box.height}"


def split_box(path: str | Path) -> tuple[str, Box | None]:
    """The photograph's file, and the box if the path names one."""
    text = os.fspath(path)
    fragment = _FRAGMENT.search(text)
    if fragment is None:
        return text, None
    return text[: fragment.start()], Box(*map(int, fragment.groups()))


def file_of(path: str | Path) -> str:
    return split_box(path)[0]
