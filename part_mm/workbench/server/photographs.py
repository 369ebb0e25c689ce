"""The photographs that the page may ask for. No other file is ever served."""

import hashlib
import os
from pathlib import Path

from ...photos.files import relative
from ...photos.images import read_image
from ..pages.html import jpeg


class OfferedPhotographs:
    """Each has a key that names no path, and is the same in every run of the server."""

    def __init__(self) -> None:
        self.by_key: dict[str, Path] = {}

    def offer(self, root: Path, path: str | Path) -> dict[str, str]:
        """What the page needs to show `path`, which may start from `root`."""
        file = Path(os.path.abspath(root / path))
        key = hashlib.sha256(os.fsencode(file)).hexdigest()[:24]
        self.by_key[key] = file
        return dict(key=key, name=relative(file, root).replace("../", ""))

    def place_in(self, paths: list[str], root: Path, key: str, otherwise: int) -> int:
        """Where a list is shown from: the photograph with that key, or else the place nearest to `otherwise`."""
        if key in self.by_key and (path := relative(self.by_key[key], root)) in paths:
            return paths.index(path)
        return max(0, min(otherwise, len(paths) - 1))

    def picture(self, key: str, side: int) -> bytes:
        return jpeg(read_image(self.by_key[key], side), side)
