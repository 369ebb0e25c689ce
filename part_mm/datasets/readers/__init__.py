"""One reader for each form of data. Each says whether it recognises a folder and why, and then reads it."""

from collections.abc import Callable
from typing import NamedTuple

from ..catalog import Catalog
from ..reading import Reading
from ..survey import Survey
from . import folders
from .benchmarks import aircraft, cars, cub
from .match import Match


class Reader(NamedTuple):
    recognise: Callable[[Survey, Reading], Match | None]
    # Of the readers that match, the lowest rank is taken: a benchmark's lists are tables too, and lie over folders.
    rank: int = 0


# The workbench adds its own when it is first asked to read.
READERS = {
    "cub": Reader(cub.recognise),
    "aircraft": Reader(aircraft.recognise),
    "cars": Reader(cars.recognise),
    "folders": Reader(folders.recognise, 3),
}

__all__ = ["READERS", "Catalog", "Match", "Reader"]
