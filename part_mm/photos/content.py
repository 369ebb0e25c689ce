"""Knows a photograph by its bytes, wherever it lies and whatever it is called."""

import hashlib
import os
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from ..utils.files import Stamp, stamp
from ..utils.threads import each_read
from .boxes import split_box, with_box
from .files import MAX_FILES


def digest(path: str | Path) -> str:
    """32 hexadecimal digits, or none for a file that cannot be opened."""
    file, box = split_box(path)
    try:
        of_file = _digest(os.path.abspath(file), stamp(file))
    except OSError:
        return ""
    return hashlib.sha256(with_box(of_file, box).encode()).hexdigest()[:32] if box else of_file


@lru_cache(MAX_FILES)
def _digest(path: str, unchanged_while: Stamp | None) -> str:
    hashed = hashlib.sha256()
    with open(path, "rb") as file:
        while chunk := file.read(2**20):
            hashed.update(chunk)
    return hashed.hexdigest()[:32]


def digests(paths: Iterable[str | Path]) -> list[str]:
    return list(each_read(paths, digest))
