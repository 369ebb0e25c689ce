"""Knows a photograph by its bytes, wherever it lies and whatever it is called."""

import hashlib
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import islice
from pathlib import Path

from .boxes import split_box, with_box
from .catalog import MAX_FILES


def digest(path: str | Path) -> str:
    """32 hexadecimal digits, or none for a file that cannot be opened."""
    file, box = split_box(path)
    try:
        status = os.stat(file)
        of_file = _digest(os.path.abspath(file), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError:
        return ""
    return hashlib.sha256(with_box(of_file, box).encode()).hexdigest()[:32] if box else of_file


@lru_cache(MAX_FILES)
def _digest(path: str, *unchanged_while: int) -> str:
    hashed = hashlib.sha256()
    with open(path, "rb") as file:
        while chunk := file.read(2**20):
            hashed.update(chunk)
    return hashed.hexdigest()[:32]


def digests(paths: Iterable[str | Path]) -> list[str]:
    remaining, found = iter(paths), list[str]()
    with ThreadPoolExecutor(8) as pool:
        while batch := list(islice(remaining, 1024)):
            found += pool.map(digest, batch)
    return found
