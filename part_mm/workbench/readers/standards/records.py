"""What the reader of a named format gives: a person's annotations, or a detector's boxes."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ....utils.errors import PartError
from ...tables.cells import cell_text
from ...tables.detections import Detection
from ...tables.rows import Row
from ...tables.sheets import Sheet

WEAKEST = 0.2  # MegaDetector 5 advises this confidence. A file may name its own


class Annotation(NamedTuple):
    number: int  # of its record in the file, for messages
    file: str
    cells: Mapping[str, Any]  # its label and other fields, by their names in the format
    box: Detection | None = None
    left_out: str = ""  # why it cannot be used
    is_remote: bool = False  # The format allows its file to be absent.


@dataclass(kw_only=True)
class Annotations(Sheet):
    """A row for each annotation, with the file in the first column. Flags choose among its fields as in any table."""

    kind: str  # the format, in words
    label_headings: list[str]  # Of several, the user must choose.
    annotations: list[Annotation]
    omits_only_the_empty: bool = False  # A photograph without an annotation was looked at, and shows nothing.

    @classmethod
    def of(
        cls, path: Path, kind: str, unit: str, label_headings: list[str], annotations: list[Annotation]
    ) -> "Annotations":
        fields = list(dict.fromkeys([*label_headings, *(name for each in annotations for name in each.cells)]))
        rows = [Row(each.number, [each.file, *map(cell_text, map(each.cells.get, fields))]) for each in annotations]
        header = ["its file", *fields]
        return cls(path, header, rows, unit=unit, kind=kind, label_headings=label_headings, annotations=annotations)


@dataclass
class BoxFile:
    path: Path
    kind: str  # how it was read, in words
    detections: dict[str, list[Detection]]  # by the photograph's name, as the file writes it
    lists_every_photograph: bool = True  # Otherwise it omits those without a box.
    failures: dict[str, str] = field(default_factory=dict)  # why nothing is known of a listed photograph's boxes
    weakest: float = WEAKEST
    names_lack_extensions: bool = False
    left_out: list[str] = field(default_factory=list)  # for each box that cannot be used, why

    @property
    def categories(self) -> set[str]:
        return {detection.category for detections in self.detections.values() for detection in detections}

    @property
    def holds_labels(self) -> bool:
        """Several classes, which a person gave. A detector gives confidences."""
        every = (detection for detections in self.detections.values() for detection in detections)
        return all(detection.confidence is None for detection in every) and len(self.categories - {""}) > 1


def four_numbers(values: Iterable[Any]) -> tuple[float, float, float, float]:
    numbers = list(map(float, values))
    if len(numbers) != 4 or not all(map(math.isfinite, numbers)):
        raise ValueError(f"a box needs four numbers, and has {numbers}")
    return numbers[0], numbers[1], numbers[2], numbers[3]


def confidence(value: Any) -> float:
    if not 0 <= float(value) <= 1:
        raise ValueError(f"the confidence {value} is not from 0 to 1")
    return float(value)


@contextmanager
def naming(path: Path, place: str) -> Iterator[None]:
    """Whatever does not fit the format in this context is reported with its place."""
    try:
        yield
    except KeyError as error:
        raise PartError(f"{path}, {place}: {error} is missing, or is an id that the file does not list.") from None
    except (TypeError, ValueError, AttributeError, IndexError) as error:
        raise PartError(f"{path}, {place} does not fit the format: {error}.") from None
