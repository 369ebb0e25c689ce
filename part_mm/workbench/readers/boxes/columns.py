"""The columns of a table that hold a box."""

import math
import re
from dataclasses import dataclass
from itertools import product

from ....utils.errors import PartError
from ...tables.detections import FRACTIONS, Detection
from ...tables.rows import Row
from ...tables.sheets import Sheet

_CORNERS, _CENTRE, _TOP_LEFT = "two corners", "its centre and size", "its top-left corner and size"
# In this order: a table with corners may also have the image's width and height.
_HEADINGS = [
    (_CORNERS, ("xmin", "ymin", "xmax", "ymax")),
    (_CORNERS, ("x1", "y1", "x2", "y2")),
    (_CORNERS, ("left", "top", "right", "bottom")),
    *((_CENTRE, (f"x{word}", f"y{word}", "width", "height")) for word in ("center", "centre", "c")),
    *((_CENTRE, (f"{word}x", f"{word}y", "width", "height")) for word in ("center", "centre", "c")),
    (_TOP_LEFT, ("left", "top", "width", "height")),
    (_TOP_LEFT, ("xmin", "ymin", "width", "height")),
    (_TOP_LEFT, ("x", "y", "width", "height")),
]
_SHORT = {"width": "w", "height": "h"}
_CONFIDENCE_COLUMNS = (
    *("box_confidence", "detection_confidence", "detection_conf", "detection_score", "det_conf"),
    *("confidence", "conf"),
)
_LARGEST_FRACTION = 1.1  # No box in pixels is so small.


@dataclass
class BoxColumns:
    sheet: Sheet
    columns: list[int]  # of the four numbers
    form: str
    frame_columns: list[int]  # of the image's width and height, if the table has them
    confidence_column: int | None
    are_fractions: bool = False

    @property
    def used(self) -> list[int]:
        return [*self.columns, *self.frame_columns]

    def __str__(self) -> str:
        headings = ", ".join(repr(self.sheet.heading(column)) for column in self.columns)
        return f"a box from {headings} ({self.form}, in {'fractions of the image' if self.are_fractions else 'pixels'})"

    def detections(self) -> list[Detection | None]:
        """For each row. Most of a table's numbers say what its units are, and a row that differs is refused."""
        self._refuse_points_between_thousands()
        numbers = [[self._number(row, column) for column in self.columns] for row in self.sheet.rows]
        sizes = [number for of_row in numbers for number in of_row if number]
        self.are_fractions = 2 * sum(number <= _LARGEST_FRACTION for number in sizes) >= len(sizes)
        rows = zip(self.sheet.rows, numbers, self._confidences(), strict=True)
        return [self._detection(row, [n for n in of_row if n is not None], score) for row, of_row, score in rows]

    def _detection(self, row: Row, numbers: list[float], confidence: float | None) -> Detection | None:
        if not numbers:
            return None
        if len(numbers) < 4:
            raise PartError(f"{self.sheet.place(row)}: a box needs four numbers. Fill or delete the row.")
        if any(numbers) and (max(numbers) <= _LARGEST_FRACTION) != self.are_fractions:
            units = "fractions of the image, from 0 to 1" if self.are_fractions else "pixels"
            box = ", ".join(f"{number:g}" for number in numbers)
            raise PartError(f"{self.sheet.place(row)}: the box is {box}, in a table of {units}. Correct the row.")
        x, y, width, height = numbers
        if self.form == _CORNERS:
            width, height = width - x, height - y
        elif self.form == _CENTRE:
            x, y = x - width / 2, y - height / 2
        return Detection(x, y, width, height, self._frame(row), "", confidence)

    def _confidences(self) -> list[float | None]:
        """From 0 to 1. They are percentages if they have that sign, or if most are over 1."""
        rows, column = self.sheet.rows, self.confidence_column
        if column is None:
            return [None] * len(rows)
        numbers = [self._number(row, column, sign="%") for row in rows]
        given = [number for number in numbers if number is not None]
        are_percent = 2 * sum(number > 1 for number in given) > len(given)
        confidences = []
        for row, number in zip(rows, numbers, strict=True):
            full = 100 if are_percent or row.cell(column).endswith("%") else 1
            if not 0 <= (number or 0) <= full:
                raise PartError(f"{self.sheet.place(row)}: the confidence {number:g} is not from 0 to {full}.")
            confidences.append(None if number is None else number / full)
        return confidences

    def _frame(self, row: Row) -> tuple[int, int] | None:
        if self.are_fractions:
            return FRACTIONS
        sides = [round(side) for column in self.frame_columns if (side := self._number(row, column))]
        return (sides[0], sides[1]) if len(sides) == 2 and min(sides) > 0 else None

    def _number(self, row: Row, column: int, sign: str = "") -> float | None:
        cell = row.cell(column)
        if not cell:
            return None
        try:
            number = float(cell.removesuffix(sign).replace(",", "."))
        except ValueError:
            number = math.nan
        may_be_thousands = "," in cell and re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell)
        if not math.isfinite(number) or may_be_thousands:
            raise PartError(
                f"{self.sheet.place(row)}: {self.sheet.heading(column)!r} is {cell!r}. "
                "Write a plain number, such as 1234 or 0.25."
            )
        return number

    def _refuse_points_between_thousands(self) -> None:
        """1.200 may be 1200, where the other numbers are whole or have a decimal comma."""
        cells = {cell for column in self.columns for cell in self.sheet.values(column)} - {""}
        with_a_point = {cell for cell in cells if "." in cell}
        all_could_be = all(re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", cell) for cell in with_a_point)
        if with_a_point and with_a_point != cells and all_could_be:
            cell = min(with_a_point)
            raise PartError(
                f"{self.sheet.path} has the box's number {cell}, which may mean {cell.replace('.', '')}. "
                "Save the table without separators between thousands."
            )


def find_box_columns(sheet: Sheet) -> BoxColumns | None:
    """None if the table has no such columns, or they are empty."""
    for prefix, (form, names) in product(("box", "bbox", ""), _HEADINGS):
        found = [sheet.column(prefix + name, prefix + _SHORT.get(name, name)) for name in names]
        columns = [column for column in found if column is not None]
        if len(columns) == 4 and any(sheet.values(columns[0])):
            sides = [sheet.column(f"image_{side}", f"img_{side}", side) for side in ("width", "height")]
            frame_columns = [column for column in sides if column is not None and column not in columns]
            confidence = sheet.column(*_CONFIDENCE_COLUMNS, *([] if sheet.is_from_predict else ["score"]))
            confidence = confidence if confidence is not None and any(sheet.values(confidence)) else None
            return BoxColumns(sheet, columns, form, frame_columns, confidence)
    return None
