"""A quick look at each file: all that is needed to tell which photographs belong together, without a model."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from .copies import thumbnail
from .images import UnreadableImage, capture_time, read_image

_BATCH = 1024


class Look(NamedTuple):
    thumbnail: np.ndarray
    time: float  # of capture, in seconds, or NaN


def look_at(paths: Sequence[Path]) -> list[Look | str]:
    """For each file its `Look`, or why it cannot be read."""
    looks: list[Look | str] = []
    with ThreadPoolExecutor() as pool, tqdm(None, "Checking images", len(paths), leave=False, disable=None) as bar:
        for start in range(0, len(paths), _BATCH):
            for look in pool.map(_look, paths[start : start + _BATCH]):
                looks.append(look)
                bar.update()
    return looks


def _look(path: Path) -> Look | str:
    try:
        return Look(thumbnail(read_image(path, at_least=256)), capture_time(path))
    except UnreadableImage as error:
        return error.reason
