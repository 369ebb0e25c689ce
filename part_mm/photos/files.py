"""Which files are photographs, and how a folder is walked for them."""

import errno
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from .boxes import file_of

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff"),
    *(".gif", ".ppm", ".pgm", ".avif", ".heic", ".heif"),
)
# What cameras write straight from the sensor. Most of these are TIFF files, whose first image is a small preview.
RAW_SUFFIXES = (
    *(".dng", ".nef", ".nrw", ".cr2", ".cr3", ".crw", ".arw", ".sr2", ".srf", ".orf", ".pef", ".raf", ".rw2", ".rwl"),
    *(".srw", ".3fr", ".fff", ".iiq", ".erf", ".kdc", ".dcr", ".mos", ".mef", ".x3f", ".gpr"),
)
_CLUTTER = ("__macosx", "thumbs.db", "desktop.ini", "@eadir", "__pycache__", "icon\r")
MAX_FILES = 2_000_000


def is_present(path: Path) -> bool:
    """For a photograph, or a box in one."""
    return os.path.isfile(file_of(path))


def raw_twins(paths: Sequence[str]) -> set[str]:
    """The raw files that lie beside an image of the same name. Such a pair is one photograph."""
    raw = [path for path in paths if path.lower().endswith(RAW_SUFFIXES)]
    if not raw:
        return set()
    developed = {os.path.splitext(path)[0].lower() for path in paths if path.lower().endswith(IMAGE_SUFFIXES)}
    return {path for path in raw if os.path.splitext(path)[0].lower() in developed}


def is_clutter(name: str) -> bool:
    """Whether a system or a tool, and not the user, left this file or folder."""
    return name.startswith(".") or name.lower() in _CLUTTER


def natural(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts 2 before 10."""
    return [int(piece) if i % 2 else piece for i, piece in enumerate(re.split(r"(\d+)", name.casefold()))], name


def leads_back(entry: os.DirEntry, above: Sequence[str]) -> bool:
    """Whether it is a link to itself, or to a folder that holds one of the real folders `above` it."""
    if not entry.is_symlink():
        return False
    try:
        entry.stat()
    except OSError as error:
        return error.errno == errno.ELOOP
    target = os.path.realpath(entry.path)
    return any(Path(folder).is_relative_to(target) for folder in above)


def files_under(folder: Path, above: tuple[str, ...] = ()) -> Iterator[Path]:
    """Every file at any depth, in order. Links are followed, except in circles.

    A folder that cannot be opened comes as itself, so that it is reported as unreadable.
    """
    above, files, folders = (*above, os.path.realpath(folder)), list[str](), list[str]()
    try:
        with os.scandir(folder) as found:
            for entry in found:
                if not is_clutter(entry.name) and not leads_back(entry, above):
                    (folders if entry.is_dir() else files).append(entry.name)
    except OSError:
        yield folder
    yield from (folder / name for name in sorted(files))
    for name in sorted(folders):
        yield from files_under(folder / name, above)


def relative(path: Path, root: Path) -> str:
    """With forward slashes. On Windows no path leads to another drive, so there it is absolute."""
    try:
        return os.path.relpath(path, root).replace(os.sep, "/")
    except ValueError:
        return os.path.abspath(path).replace(os.sep, "/")
