"""A box as a detector or a labelling tool gives it, and its place in the upright photograph."""

from typing import NamedTuple

from ...photos.boxes import Box, Size
from ...utils.errors import PartError

FRACTIONS = (1, 1)  # the `frame` of numbers that run from 0 to 1
STORED_PIXELS = (0, 0)  # the `frame` of pixels as the file stores them, before any EXIF turn
_OVERSHOOT = 0.05  # of the image's side. Detectors let a box run a little over the edge


class BoxOutside(PartError):
    """The message is a phrase about the box, which the caller completes with the file's name."""


class Detection(NamedTuple):
    """A box as a file gives it, which may be before the photograph's size is known."""

    x: float
    y: float
    width: float
    height: float
    frame: tuple[int, int] | None = None  # the image's width and height in those units. None: upright pixels
    category: str = ""
    confidence: float | None = None

    def placed_in(self, size: Size) -> Box:
        left, top, right, bottom = self._as_fractions(size)
        is_inside = min(left, top) >= -_OVERSHOOT and max(right, bottom) <= 1 + _OVERSHOOT
        if not (is_inside and right > max(left, 0) and bottom > max(top, 0) and max(left, top) < 1):
            numbers = ", ".join(f"{number:g}" for number in (self.x, self.y, self.width, self.height))
            fault = "lies outside" if self.width > 0 and self.height > 0 else "covers nothing of"
            raise BoxOutside(f"the box (x, y, width, height: {numbers}) {fault} the {size.width} x {size.height} image")
        x = min(max(0, round(left * size.width)), size.width - 1)
        y = min(max(0, round(top * size.height)), size.height - 1)
        width = round(min(right, 1) * size.width) - x
        height = round(min(bottom, 1) * size.height) - y
        return Box(x, y, max(1, width), max(1, height))

    def _as_fractions(self, size: Size) -> tuple[float, float, float, float]:
        """Left, top, right and bottom in the upright photograph. The file may describe a resized or unturned one."""
        width, height = self.frame or (size.width, size.height)
        if self.frame == STORED_PIXELS:
            width, height = (size.height, size.width) if size.orientation >= 5 else (size.width, size.height)
        edges = self.x / width, self.y / height, (self.x + self.width) / width, (self.y + self.height) / height
        if self.frame == STORED_PIXELS:
            return _turned_upright(edges, size.orientation)
        if self.frame == FRACTIONS or _same_shape(width, height, size):
            return edges
        if size.orientation >= 5 and _same_shape(height, width, size):
            return _turned_upright(edges, size.orientation)
        raise BoxOutside(f"the box is for a {width} x {height} image, and this one is {size.width} x {size.height}")


def _same_shape(width: int, height: int, size: Size) -> bool:
    return abs(width / height * size.height / size.width - 1) < 0.01


def _turned_upright(edges: tuple[float, float, float, float], orientation: int) -> tuple[float, float, float, float]:
    """As `pixels.upright` moves them: perhaps transposed, and then flipped."""
    left, top, right, bottom = edges
    if orientation >= 5:
        top, left, bottom, right = edges
    if orientation in (2, 3, 6, 7):
        left, right = 1 - right, 1 - left
    if orientation in (3, 4, 7, 8):
        top, bottom = 1 - bottom, 1 - top
    return left, top, right, bottom
