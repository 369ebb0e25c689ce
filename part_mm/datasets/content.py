"""Knows a photograph by its bytes, wherever it lies and whatever it is called."""

import hashlib
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import TypeVar

from .boxes import split_box, with_box
from .catalog import MAX_FILES

T = TypeVar("T")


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


def read_with_digest(path: str | Path, read: Callable[[], T]) -> tuple[T, str]:
    """What `read` makes of a file, with the digest of the bytes that it read: none, if the file keeps changing."""
    for _ in range(3):
        before = _stamp(path)
        content, result = digest(path), read()
        if _stamp(path) == before:
            return result, content
    return result, ""


def _stamp(path: str | Path) -> tuple[int, ...] | None:
    try:
        status = os.stat(split_box(path)[0])
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def digests(paths: Iterable[str | Path]) -> list[str]:
    remaining, found = iter(paths), list[str]()
    with ThreadPoolExecutor(8) as pool:
        while batch := list(islice(remaining, 1024)):
            found += pool.map(digest, batch)
    return found
