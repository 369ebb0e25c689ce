"""A look at each file: all that is needed to tell which photographs belong together."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np
from tqdm import tqdm

from ...photos.images import UnreadableImage, capture_time, read_photo
from ...utils.threads import each_read
from .copies import thumbnail

T = TypeVar("T")


@dataclass
class Looks:
    """The first two have an entry for each file that can be read."""

    thumbnails: Sequence[np.ndarray]
    times: np.ndarray  # of capture, in seconds, or NaN
    unreadable: dict[int, str] = field(default_factory=dict)  # the reason, by the file's index

    def readable(self, files: Sequence[T]) -> list[T]:
        return [file for index, file in enumerate(files) if index not in self.unreadable]


def look_at(paths: Sequence[Path], banner: int = 0) -> Looks:
    def look(path: Path) -> tuple[np.ndarray, float] | str:
        try:
            return thumbnail(read_photo(path, banner, at_least=256)), capture_time(path)
        except UnreadableImage as error:
            return error.reason

    found = list(tqdm(each_read(paths, look), "Checking images", len(paths), leave=False, disable=None))
    readable = [each for each in found if not isinstance(each, str)]
    unreadable = {index: each for index, each in enumerate(found) if isinstance(each, str)}
    return Looks([small for small, _ in readable], np.array([time for _, time in readable]), unreadable)
