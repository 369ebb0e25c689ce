"""From what a user passes to single images."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from ..datasets.catalog import files_under
from ..datasets.images import read_image
from ..datasets.pixels import from_array, from_pil
from ..errors import PartError

Source = str | os.PathLike | np.ndarray | Image.Image


def each_source(images: Source | Iterable[Source]) -> Iterator[Source]:
    """Single images, one by one: folders are walked, and a batch (B,H,W,3) is taken apart."""
    if isinstance(images, str | os.PathLike):
        yield from files_under(Path(images)) if os.path.isdir(images) else [images]
    elif isinstance(images, Image.Image) or (isinstance(images, np.ndarray) and images.ndim != 4):
        yield images
    elif isinstance(images, Iterable) and not torch.is_tensor(images):
        for item in images:
            yield from each_source(item)
    else:
        raise PartError(f"Cannot take a {type(images).__name__} as an image. Pass paths, uint8 arrays or PIL images.")


def path_of(source: Source) -> str | None:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else None


def decode(source: Source, channels: str = "BGR") -> np.ndarray:
    """(H,W,3) uint8 in BGR order. `channels` is the order of an array: OpenCV and MMPretrain have BGR."""
    if isinstance(source, Image.Image):
        return from_pil(source)
    return from_array(source, channels) if isinstance(source, np.ndarray) else read_image(Path(source))
