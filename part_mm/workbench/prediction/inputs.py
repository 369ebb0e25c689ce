"""From what a user passes to single images, each with its site and its boxes."""

import io
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias, TypeGuard

import numpy as np
from PIL import Image

from ...datasets.reading import NONE
from ...photos.boxes import with_box
from ...photos.files import files_under, raw_twins
from ...photos.images import UnreadableImage, decode_image, image_size, read_image
from ...photos.pixels import from_array, from_pil
from ...utils.errors import PartError, counted
from ..readers.boxes.files import BoxFile, read_box_file
from ..readers.boxes.matching import match_boxes
from ..tables.detections import BoxOutside, Detection

Source: TypeAlias = str | os.PathLike | np.ndarray | Image.Image | bytes | BinaryIO
PixelBoxes: TypeAlias = Sequence[Sequence[float]]  # x, y, width and height of each
BoxSource: TypeAlias = str | os.PathLike | Mapping[Any, PixelBoxes] | PixelBoxes
_BYTES = (bytes, bytearray, memoryview)


@dataclass(slots=True)
class Input:
    source: Source
    name: str = ""  # a file's path from the folder that the user named
    site: str | None = None
    detections: list[Detection] | None = None  # None: it is taken whole
    error: str | None = None
    is_named: bool = True  # False: it was found in a folder


def each_input(images: Source | Iterable[Source], site_level: int = 1) -> Iterator[Input]:
    """Single images, one by one: folders are walked, and a batch (B,H,W,3) is taken apart.

    A file's site is the folder that lies `site_level` below the one that was named, or else the file's own folder.
    """
    if site_level < 0:
        raise PartError("--site-level counts folders from 0, which is the input folder itself.")
    if isinstance(images, str | os.PathLike) and os.path.isdir(images):
        top = Path(os.path.abspath(images)).name
        for file in files_under(Path(images)):
            steps = file.relative_to(images).parts
            folders = [top, *steps[:-1]]
            yield Input(str(file), "/".join(steps), folders[min(site_level, len(folders) - 1)], is_named=False)
    elif isinstance(images, str | os.PathLike):
        file = Path(os.path.abspath(images))
        yield Input(images, file.name, file.parent.name)
    elif _is_several(images):
        for item in images:
            yield from each_input(item, site_level)
    else:
        yield Input(_in_memory(images))


def _is_several(images: Any) -> TypeGuard[Iterable[Any]]:
    if isinstance(images, np.ndarray):
        return images.ndim == 4 or (images.ndim > 0 and images.dtype.kind in "OUT")  # a batch; objects or text
    if hasattr(type(images), "columns") or isinstance(images, Mapping):  # Iterating would give its headings.
        raise PartError(f"Pass one column of the {type(images).__name__}, such as table['path'], and not the whole.")
    is_one = isinstance(images, _BYTES) or hasattr(images, "read")
    is_a_tensor = hasattr(images, "__dlpack__")
    return isinstance(images, Iterable) and not is_one and not is_a_tensor


def _in_memory(source: Any) -> np.ndarray | Image.Image | bytes:
    """An open file is read whole and at once, since its owner may close it before the model is ready."""
    if isinstance(source, np.ndarray | Image.Image):
        return source
    if isinstance(source, _BYTES):
        return bytes(source)
    if not hasattr(source, "read"):
        raise PartError(
            f"Cannot take {type(source).__name__} as an image. Pass paths, bytes, open files, PIL images or arrays."
        )
    if isinstance(source, io.TextIOBase) or getattr(source, "closed", False):
        raise PartError("An image's file must be open, and in binary mode: open(path, 'rb').")
    if getattr(source, "seekable", bool)():
        source.seek(0)
    return _in_memory(source.read())


def each_source(images: Source | Iterable[Source]) -> Iterator[Source]:
    return (photograph.source for photograph in once_each(each_input(images)))


def once_each(inputs: Iterable[Input], keep_named: bool = True) -> Iterator[Input]:
    """A file that several inputs or links lead to comes once.

    With `keep_named`, one that a list names twice comes twice, so that a program's answers line up with its list.
    """
    was_named: dict[str, bool] = {}  # by real path
    for photograph in inputs:
        if path := path_of(photograph.source):
            real = os.path.normcase(os.path.realpath(path))
            if real in was_named and not (keep_named and was_named[real] and photograph.is_named):
                continue
            was_named[real] = photograph.is_named
        yield photograph


def named_paths(images: Any) -> list[str]:
    named = list(images) if not isinstance(images, str | os.PathLike) and _is_several(images) else [images]
    if not all(isinstance(path, str | os.PathLike) for path in named):
        raise PartError("A table of predictions names files, so pass the images as paths.")
    return list(map(os.fspath, named))


def without_raw_twins(inputs: list[Input]) -> list[Input]:
    twins = raw_twins([path_of(photograph.source) or "" for photograph in inputs])
    return [photograph for photograph in inputs if path_of(photograph.source) not in twins]


def are_boxes(boxes: BoxSource | None) -> TypeGuard[BoxSource]:
    return boxes is not None and not (isinstance(boxes, str) and boxes == NONE)


def give_boxes(
    inputs: list[Input],
    boxes: BoxSource | None,
    weakest: float | None = None,
    categories: str | Sequence[str] | None = None,
    encoding: str | None = None,
) -> list[str]:
    """Fill in each input's `detections` or its `error`. Returns notes for the user."""
    if not are_boxes(boxes):
        if weakest is not None or categories:
            raise PartError("--box-threshold and --box-categories choose among a detector's boxes. Pass --boxes FILE.")
        return []
    if categories is not None:
        is_a_list = isinstance(categories, Iterable) and not isinstance(categories, str)
        names = categories if is_a_list else str(categories).split(",")
        categories = [str(name).strip() for name in names]
    if isinstance(boxes, str | os.PathLike):
        box_file = read_box_file(Path(boxes), encoding)
    elif isinstance(boxes, Mapping):
        if not all(isinstance(path, str | os.PathLike) for path in boxes):
            raise PartError("A dict of boxes has the photographs' paths as its keys.")
        detections = {os.fspath(path): pixel_detections(of_photograph) for path, of_photograph in boxes.items()}
        box_file = BoxFile(Path("boxes"), "x, y, width and height in pixels", detections, lists_every_photograph=False)
    elif len(inputs) == 1:
        inputs[0].detections = pixel_detections(boxes)
        return []
    else:
        raise PartError("A list of boxes is for one image. For several, pass a file, or a dict from paths to boxes.")

    if any(path_of(photograph.source) is None for photograph in inputs):
        raise PartError("These boxes name files, so pass the images as paths.")
    name_of = {str(photograph.source): photograph.name for photograph in inputs}
    matched = match_boxes(box_file, name_of, weakest, categories or ())
    for photograph in inputs:
        photograph.detections = matched.detections.get(str(photograph.source))
        photograph.error = matched.unexamined.get(str(photograph.source))
    return matched.notes


def is_a_box_file(photograph: Input, boxes: BoxSource | None) -> bool:
    """The file of boxes may lie among the photographs."""
    path = path_of(photograph.source)
    if path is None or not isinstance(boxes, str | os.PathLike):
        return False
    if os.path.isdir(boxes):  # YOLO's
        return path.endswith((".txt", ".yaml"))
    return os.path.abspath(path) == os.path.abspath(boxes)


def each_box(
    images: Source | Iterable[Source],
    boxes: BoxSource | None,
    weakest: float | None,
    categories: str | Sequence[str] | None,
) -> list[str]:
    """The path of each box of the files. Notes on those that have none go to standard error."""
    inputs = [photograph for photograph in once_each(each_input(images)) if not is_a_box_file(photograph, boxes)]
    notes = give_boxes(inputs, boxes, weakest, categories)
    paths = []
    for photograph in inputs:
        path = path_of(photograph.source)
        if path is None:
            raise PartError("With boxes, pass the images as paths.")
        if photograph.error:
            notes.append(f"{path} is passed over: {photograph.error}.")
        elif photograph.detections is None:  # --boxes none
            paths.append(path)
        for detection in photograph.detections or ():
            try:
                paths.append(with_box(path, detection.placed_in(image_size(path))))
            except BoxOutside as fault:
                notes.append(f"In {path}, {fault}.")
            except UnreadableImage as error:
                notes.append(str(error))
    if empty := sum(photograph.detections == [] for photograph in inputs):
        notes.append(f"{counted(empty, 'photograph has', 'photographs have')} no box.")
    for note in notes:
        print(f"Note: {note}", file=sys.stderr)
    if not paths:
        raise PartError("There is no box to explain.")
    return paths


def pixel_detections(boxes: PixelBoxes) -> list[Detection]:
    try:
        numbers = np.array(boxes, float).reshape(len(boxes), 4)
    except (TypeError, ValueError):
        raise PartError("Boxes are a list of [x, y, width, height], in pixels of the upright image.") from None
    if not np.isfinite(numbers).all() or (numbers.size and numbers.max() <= 1):
        raise PartError("A box is [x, y, width, height] in pixels, and not in fractions of the image.")
    return [Detection(x, y, width, height) for x, y, width, height in numbers.tolist()]


def path_of(source: Source) -> str | None:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else None


def decode(source: Source, channels: str | None = None) -> np.ndarray:
    """One image as (H,W,3) uint8 in BGR order. `channels` is the order of an array's colours."""
    if isinstance(source, str | os.PathLike):
        return read_image(Path(source))
    image = _in_memory(source)
    if isinstance(image, bytes):
        return decode_image(io.BytesIO(image), "the image")
    if isinstance(image, Image.Image):
        try:
            return from_pil(image)
        except (OSError, ValueError) as error:  # Pillow decodes a file only now.
            raise UnreadableImage(f"Cannot read the PIL image: {error}.", str(error)) from None
    if channels is None and image.ndim == 3 and image.shape[2] > 1:
        raise PartError(
            'An array does not say the order of its colours. Pass channels="RGB", as Pillow and most libraries have '
            'them, or channels="BGR", as OpenCV has them.'
        )
    return from_array(image, channels or "BGR")
