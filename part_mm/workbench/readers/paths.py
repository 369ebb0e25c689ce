"""Parts of the paths that a survey lists."""

import os
import unicodedata
from collections.abc import Sequence
from itertools import takewhile

from ...datasets.survey import exact_split, name_of


def stem_of(path: str) -> str:
    return os.path.splitext(name_of(path))[0]


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def folded(text: str) -> str:
    """Alike for names that differ in letter case, or in how their accents are stored."""
    return unicodedata.normalize("NFC", text).casefold()


def wrapping_folders(paths: Sequence[str]) -> set[str]:
    """Those above every path, such as "My training data". They name no split, unless that is their whole name."""
    pairs = zip(min(paths, default="").split("/")[:-1], max(paths, default="").split("/"), strict=False)
    return {name for name, _ in takewhile(lambda pair: pair[0] == pair[1], pairs) if not exact_split(name)}
