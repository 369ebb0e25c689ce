"""Tells what we wrote from a user's own file, so that `--out` replaces only the first."""

import re
import zipfile
from collections.abc import Callable
from pathlib import Path

from ..utils.errors import PartError


def _starts(path: Path, pattern: bytes) -> bool:
    with path.open("rb") as file:
        return re.match(pattern, file.read(4096), re.DOTALL) is not None


def _ends(path: Path, text: bytes) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 2**16))
        return text in file.read()


def _embeddings(path: Path) -> bool:
    return zipfile.is_zipfile(path) and {"paths.npy", "format_version.npy"} <= set(zipfile.ZipFile(path).namelist())


_IS_OURS: dict[str, Callable[[Path], bool]] = {
    "an export": lambda path: _ends(path, b"\n\ncalibrated"),
    "a page": lambda path: _starts(
        path, rb'<!doctype html>.*(: model report</title>|name="generator" content="part_mm")'
    ),
    "figures": lambda path: _starts(path, rb'\{\s*"format_version"'),
    "embeddings": _embeddings,
    "a picture": lambda path: _starts(path, rb".*Software\0part_mm") or _ends(path, b"/Creator (part_mm)"),
}


def require_ours_or_absent(path: Path, kind: str) -> None:
    if path.is_dir() or (path.exists() and path.stat().st_size and not _IS_OURS[kind](path)):
        raise PartError(f"{path} exists and does not hold {kind} straight from part_mm. Choose another name.")
