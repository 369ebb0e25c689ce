"""Features by the content of their photograph, in one SQLite file, which survives a kill and several writers."""

import io
import os
import sqlite3
import time
import zlib
from collections.abc import Collection, Mapping
from pathlib import Path
from types import TracebackType

import numpy as np
from platformdirs import user_cache_path

from ...photos.boxes import file_of
from ...utils.errors import PartError
from ...utils.versions import CACHE_FORMAT

DEFAULT_GIGABYTES = 4.0
_WRITE_EVERY = 2.0  # seconds: the most work that a kill loses, beside a batch


def cache_file() -> Path:
    folder = os.environ.get("PART_MM_CACHE") or user_cache_path("part_mm")
    return Path(folder, f"features-{CACHE_FORMAT.version}.sqlite")


def size_limit() -> int:
    try:
        return int(1e9 * float(os.environ.get("PART_MM_CACHE_GB", DEFAULT_GIGABYTES)))
    except (ValueError, OverflowError):
        raise PartError(f"PART_MM_CACHE_GB={os.environ['PART_MM_CACHE_GB']!r} is not a number of gigabytes.") from None


def address(path: Path, digest: str) -> str:
    """Where a file's features are kept. Up to release 0.3, some TIFFs were misread, so theirs have a new place."""
    is_tiff = Path(file_of(path)).suffix.lower() in (".tif", ".tiff")
    return f"{digest} tiff" if digest and is_tiff else digest


def _packed(array: np.ndarray) -> bytes:
    """A .npy file, and then its checksum."""
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue() + zlib.crc32(buffer.getvalue()).to_bytes(4, "little")


def _unpacked(value: bytes) -> np.ndarray | None:
    """None if it is damaged. An entry of release 0.2 has no checksum."""
    try:
        buffer = io.BytesIO(value)
        array = np.load(buffer, allow_pickle=False)
    except Exception:  # NumPy raises errors of many kinds for a broken header.
        return None
    length, checksum = buffer.tell(), buffer.read()
    return array if checksum in (b"", zlib.crc32(value[:length]).to_bytes(4, "little")) else None


class FeatureCache:
    """Past its size limit, it forgets the photographs that were used longest ago."""

    def __init__(self) -> None:
        self.path, self.limit = cache_file(), size_limit()
        self.unwritten: list[tuple[str, str, bytes]] = []
        self.used: set[str] = set()
        self.written_at = time.monotonic()

    def __enter__(self) -> "FeatureCache":
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.database = sqlite3.connect(self.path, timeout=600, check_same_thread=False)
            self.database.executescript(
                "CREATE TABLE IF NOT EXISTS features (digest TEXT, key TEXT, value BLOB, UNIQUE (digest, key));"
                "CREATE TABLE IF NOT EXISTS uses (digest TEXT PRIMARY KEY, time REAL);"
                "CREATE INDEX IF NOT EXISTS by_time ON uses (time);"
            )
        except (OSError, sqlite3.Error) as error:
            raise self._advice(error) from error
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        try:
            if isinstance(error, sqlite3.Error):
                raise error
            self._write()
        except sqlite3.Error as fault:
            raise self._advice(fault) from fault
        finally:
            self.database.close()

    def get(self, digest: str, keys: Collection[str]) -> dict[str, np.ndarray]:
        """Those of `keys` that it holds undamaged. The others are computed again, and replace the damaged ones."""
        query = f"SELECT key, value FROM features WHERE digest = ? AND key IN ({','.join('?' * len(keys))})"
        rows = self.database.execute(query, (digest, *keys)).fetchall()
        if rows:
            self.used.add(digest)
        return {key: array for key, value in rows if (array := _unpacked(value)) is not None}

    def put(self, digest: str, features: Mapping[str, np.ndarray]) -> None:
        if not digest:  # The file could not be opened to take one.
            return
        for key, value in features.items():
            self.unwritten.append((digest, key, _packed(value)))
            self.used.add(digest)
        if time.monotonic() - self.written_at > _WRITE_EVERY:
            self._write()

    def _write(self) -> None:
        with self.database:
            self.database.executemany("INSERT OR REPLACE INTO features VALUES (?, ?, ?)", self.unwritten)
            uses = [(digest, time.time()) for digest in self.used]
            self.database.executemany("INSERT OR REPLACE INTO uses VALUES (?, ?)", uses)
            self._evict()
        self.unwritten = []
        self.used = set()
        self.written_at = time.monotonic()

    def _evict(self) -> None:
        while self._size() > self.limit:
            oldest = self.database.execute("SELECT digest FROM uses ORDER BY time LIMIT 1").fetchone()
            if oldest is None:
                return
            self.database.execute("DELETE FROM features WHERE digest = ?", oldest)
            self.database.execute("DELETE FROM uses WHERE digest = ?", oldest)

    def _size(self) -> int:
        names = "page_count", "freelist_count", "page_size"
        pages, free, size = (self.database.execute(f"PRAGMA {name}").fetchone()[0] for name in names)
        return (pages - free) * size

    def _advice(self, error: Exception) -> PartError:
        return PartError(
            f"Cannot use the feature cache {self.path}: {error}. It is safe to delete, "
            "and PART_MM_CACHE names another folder for it."
        )
