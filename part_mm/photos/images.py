"""Reading and writing image files. Arrays are (H,W,3) uint8 in BGR order, upright."""

import io
import math
import re
import struct
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np
import simplejpeg
from PIL import Image

from ..utils.errors import PartError
from ..utils.files import write_bytes
from .boxes import Box, Size, crop_with_margin, file_of, split_box
from .files import IMAGE_SUFFIXES, RAW_SUFFIXES
from .pixels import MAX_PIXELS, ORIENTATION, from_array, from_pil, to_srgb, upright
from .times import time_from

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "PPM")
_FAULTS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, IndexError, TypeError, struct.error, cv2.error)
_EXIF, _BITS, _SUBFILE_TYPE, _DNG_VERSION = 0x8769, 258, 254, 50706
RAW_FILE = "a camera's raw file, which is not supported: export it as a JPEG"
HUGE = 64_000_000  # pixels. Larger images are decoded one at a time, and at a reduced size
_LEAST_SIDE_OF_HUGE = 2048
_one_huge_image = threading.Lock()


class UnreadableImage(PartError):
    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason


def _open(file: BinaryIO) -> Any:
    """The image with only its header read, or None. `Image.open` has a lower limit than ours, for the whole process."""
    from PIL import AvifImagePlugin, TiffImagePlugin, WebPImagePlugin  # noqa: F401  (each registers its format)

    Image.preinit()
    start = file.read(32)
    file.seek(0)
    if re.match(rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1(?!.*avi[fs]))", start, re.DOTALL):
        from pillow_heif import HeifImageFile

        return HeifImageFile(file)
    for factory, accepts in (Image.OPEN[name] for name in _FORMATS):
        if accepts and accepts(start) is True:
            return factory(file, "")
    return None


def looks_like_image(path: Path) -> bool:
    """By its name or, for another name, by its first bytes."""
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return True
    try:
        with path.open("rb") as file:
            return getattr(_open(file), "format", "PPM") != "PPM"
    except _FAULTS:
        return False


@contextmanager
def _opened(path: str | Path) -> Iterator[BinaryIO]:
    try:
        with open(path, "rb") as file:
            yield file
    except OSError as error:
        raise _unreadable(path, (error.strerror or "unreadable").lower()) from None


def _unreadable(name: object, reason: str) -> UnreadableImage:
    return UnreadableImage(f"Cannot read {name}: {reason}.", reason)


@contextmanager
def _header(file: BinaryIO, name: str) -> Iterator[Any]:
    """The image before it is decoded. Whatever goes wrong with it in this context becomes `UnreadableImage`."""
    try:
        if name.lower().endswith(RAW_SUFFIXES):
            raise _unreadable(name, RAW_FILE)
        image = _open(file)
        if image is None:
            raise _unreadable(name, "not an image, or a damaged one" if file.read(1) else "an empty file")
        if image.format == "TIFF" and (_DNG_VERSION in image.tag_v2 or image.tag_v2.get(_SUBFILE_TYPE, 0) & 1):
            raise _unreadable(name, RAW_FILE)  # Its first image is marked as a preview.
        if image.width * image.height > MAX_PIXELS:
            raise _unreadable(name, f"over the limit of {MAX_PIXELS // 10**6} megapixels")
        yield image
    except UnreadableImage:
        raise
    except (*_FAULTS, Image.DecompressionBombError, MemoryError) as error:
        lacks_memory = isinstance(error, MemoryError) or "memory" in str(error).lower()
        raise _unreadable(name, "too large for the free memory" if lacks_memory else "truncated or damaged") from None


def image_size(path: str | Path) -> Size:
    """From the header alone."""
    with _opened(path) as file:
        return size_in(file, str(path))


def size_in(file: BinaryIO, name: str) -> Size:
    with _header(file, name) as image:
        # Pillow and OpenCV alike turn a TIFF as they open it, so no tool sees its stored pixels.
        orientation = image.getexif().get(ORIENTATION, 1) if _has_exif(image) and image.format != "TIFF" else 1
        orientation = orientation if orientation in range(1, 9) else 1
        width, height = image.size
        if orientation >= 5:
            width, height = height, width
    file.seek(0)
    return Size(width, height, orientation)


def _has_exif(image: Any) -> bool:
    return image.format != "PNG" or "exif" in image.info  # Pillow would decode a PNG to look further.


def read_image(path: str | Path, at_least: int | None = None) -> np.ndarray:
    """Decode a file, or a box in one.

    With `at_least`, a large JPEG may come at 1/2, 1/4 or 1/8, keeping that many pixels a side.
    """
    name, box = split_box(path)
    if box:
        return read_boxes(name, [box])[0]
    with _opened(name) as file:
        return decode_image(file, name, at_least)


def read_photo(path: str | Path, banner: int = 0, at_least: int | None = None) -> np.ndarray:
    """The image, less `banner` rows of copyright strip."""
    image = read_image(path, None if banner else at_least)
    return image[: max(1, len(image) - banner)]


def decode_image(file: BinaryIO, name: str, at_least: int | None = None) -> np.ndarray:
    with _header(file, name) as image:
        if image.width * image.height <= HUGE:
            return _decode(image, file, at_least)
        with _one_huge_image:
            return _decode_reduced(image, file, at_least or _LEAST_SIDE_OF_HUGE)


def read_boxes(path: str | Path, boxes: Sequence[Box], view: Callable = np.asarray) -> list[np.ndarray]:
    """The `view` of each box's crop. The photograph is decoded once, at its full size."""
    with _opened(path) as file:
        return decode_boxes(file, str(path), boxes, view)


def decode_boxes(file: BinaryIO, name: str, boxes: Sequence[Box], view: Callable = np.asarray) -> list[np.ndarray]:
    with _header(file, name) as image, _one_huge_image if image.width * image.height > HUGE else nullcontext():
        pixels = _decode(image, file, None)
        if not all(box.x < pixels.shape[1] and box.y < pixels.shape[0] and box.width * box.height for box in boxes):
            raise _unreadable(name, "a box lies outside the image")
        return [view(crop_with_margin(pixels, box)) for box in boxes]


def _decode_reduced(image: Any, file: BinaryIO, at_least: int) -> np.ndarray:
    """A huge image. It is made smaller before it gets three channels, where its format allows that."""
    factor = max(2, min(image.size) // at_least)
    if image.mode in ("1", "L") and image.format == "PNG" and not image.has_transparency_data:
        return from_pil(image.convert("L").reduce(factor))
    pixels = _decode(image, file, at_least)
    if pixels.shape[0] * pixels.shape[1] <= HUGE:  # a JPEG
        return pixels
    return resize(pixels, max(1, pixels.shape[1] // factor), max(1, pixels.shape[0] // factor))


def _decode(image: Any, file: BinaryIO, at_least: int | None) -> np.ndarray:
    """By the quickest decoder that is right for the file."""
    deep = image.format in ("PNG", "TIFF", "PPM") and image.mode in ("RGB", "RGBA", "LA") and _has_16_bits(image)
    plain = image.mode in ("RGB", "L") and not image.has_transparency_data and not deep
    transform = to_srgb(image.info.get("icc_profile"), "L" if image.mode == "L" else "RGB")
    is_jpeg = image.format in ("JPEG", "MPO")
    is_turned_webp = image.format == "WEBP" and image.getexif().get(ORIENTATION, 1) != 1  # OpenCV 4.11 ignores that.
    suits_opencv = plain and not transform and not is_turned_webp and image.format in ("PNG", "TIFF", "BMP", "WEBP")
    if not (is_jpeg or deep or suits_opencv):
        return from_pil(image)
    file.seek(0)
    content = file.read()
    if is_jpeg:
        scale = next((s for s in (8, 4, 2) if at_least and min(image.size) >= s * at_least), 1)
        pixels = _decode_jpeg(content, *(-(-side // scale) for side in image.size))
        if image.mode == "CMYK":
            return from_pil(image)
        pixels = upright(pixels, image.getexif().get(ORIENTATION, 1))
    else:  # Pillow would keep the high byte of 16-bit colour.
        pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED if deep else cv2.IMREAD_COLOR)
        if pixels is None:
            raise ValueError("OpenCV cannot decode it")
        if deep and not image.has_transparency_data:  # A fourth band may be something else, such as infrared.
            pixels = pixels[..., :3]
        if deep:  # OpenCV turns a TIFF upright whatever the flags.
            pixels = upright(from_array(pixels), image.getexif().get(ORIENTATION, 1) if image.format == "PNG" else 1)
    if transform:
        source = Image.fromarray(pixels[..., 0] if image.mode == "L" else pixels[..., ::-1])
        pixels = cv2.cvtColor(np.asarray(transform.apply(source)), cv2.COLOR_RGB2BGR)
    return pixels


def _has_16_bits(image: Any) -> bool:
    if image.format == "TIFF":
        return max(image.tag_v2.get(_BITS, (8,))) > 8
    return bool(re.search(";16|65535", str(image.tile[0][3])))


def _decode_jpeg(content: bytes, width: int, height: int) -> np.ndarray:
    """libjpeg fills a missing middle with grey and only warns. simplejpeg, unlike OpenCV, passes the warning on."""
    try:
        return simplejpeg.decode_jpeg(content, "BGR", min_height=height, min_width=width)
    except ValueError as warning:
        stray = re.search(r"(\d+) extraneous bytes before marker 0x(\w+)", str(warning))
        # A few stray bytes, or padding at the end, are cameras' habits.
        count = int(stray[1]) if stray else 0
        is_padding = stray and stray[2] == "d9" and len(set(content[: content.rfind(b"\xff\xd9")][-count // 2 :])) == 1
        is_broken = re.search("(?i)premature|huffman|instead of RST|progression", str(warning))
        if is_broken or (count > 64 and not is_padding):
            raise
    with Image.open(io.BytesIO(content)) as image:
        image.draft("RGB", (width, height))
        return cv2.cvtColor(np.asarray(image.convert("RGB")), cv2.COLOR_RGB2BGR)


def time_of(path: str | Path) -> datetime | None:
    """None also for a file that cannot be opened. Decoding will name that fault."""
    with suppress(OSError), open(file_of(path), "rb") as file:
        return time_in(file)
    return None


def capture_time(path: str | Path) -> float:
    """In seconds, or NaN."""
    taken = time_of(path)
    return taken.replace(tzinfo=timezone.utc).timestamp() if taken else math.nan


def time_in(file: BinaryIO) -> datetime | None:
    """When the photograph was taken, by the camera's clock."""
    try:
        image = _open(file)
        return time_from(image.getexif().get_ifd(_EXIF)) if _has_exif(image) else None
    except (*_FAULTS, KeyError, AttributeError):
        return None
    finally:
        file.seek(0)


def write_image(path: Path, image: np.ndarray) -> None:
    write_bytes(path, cv2.imencode(path.suffix, image)[1].tobytes())


def resize(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Average when shrinking, against aliasing; interpolate otherwise."""
    shrinking = width < image.shape[1] and height < image.shape[0]
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def fit_within(image: np.ndarray, side: int) -> np.ndarray:
    """Scale so that the longer side is `side`."""
    scale = side / max(image.shape[:2])
    return resize(image, max(1, round(image.shape[1] * scale)), max(1, round(image.shape[0] * scale)))


def frame_for(size: int, crop_ratio: float) -> int:
    """The side of the square that a crop of `size` is taken from: 512 for the paper's 448."""
    return round(size / crop_ratio)
