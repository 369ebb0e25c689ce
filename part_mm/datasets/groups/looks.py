"""A look at each file: all that is needed to tell which photographs belong together."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import TypeVar

import numpy as np
from tqdm import tqdm

from ...photos.boxes import file_of, split_box
from ...photos.images import UnreadableImage, capture_time, read_boxes, read_photo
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
    """A photograph is decoded once, however many boxes it has."""
    rows_of_file = defaultdict(list)
    for row, path in enumerate(paths):
        file, box = split_box(path)
        rows_of_file[file, box is None].append(row)

    def look(rows: list[int]) -> list[tuple[np.ndarray, float] | str]:
        file, boxes = file_of(paths[rows[0]]), [box for row in rows if (box := split_box(paths[row])[1])]
        try:
            if boxes:
                thumbnails = read_boxes(file, boxes, thumbnail)
            else:
                thumbnails = [thumbnail(read_photo(file, banner, at_least=256))] * len(rows)
        except UnreadableImage as error:
            return [error.reason] * len(rows)
        time = capture_time(file)
        return [(small, time) for small in thumbnails]

    files = list(rows_of_file.values())
    looks = tqdm(each_read(files, look), "Checking images", len(files), leave=False, disable=None)
    by_row = dict(zip(chain(*files), chain.from_iterable(looks), strict=True))
    found = [by_row[row] for row in range(len(paths))]
    readable = [each for each in found if not isinstance(each, str)]
    unreadable = {index: each for index, each in enumerate(found) if isinstance(each, str)}
    return Looks([small for small, _ in readable], np.array([time for _, time in readable]), unreadable)
