"""A run's folder. Two runs never share one, and a run that fails at its start leaves none."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from .errors import PartError
from .files import locked

_LOCK, _PARTIAL = ".lock", ".*.partial"


def _is_abandoned(folder: Path) -> bool:
    if not folder.is_dir() or set(folder.iterdir()) - set(folder.glob(_PARTIAL)) != {folder / _LOCK}:
        return False
    try:
        with locked(folder / _LOCK, "in use"):
            return True
    except PartError:
        return False


def make_folder(wanted: Path, numbered: bool) -> tuple[Path, bool]:
    """The folder, and whether it is new. With `numbered`, it is the first free one of `wanted`, `wanted_2`..."""
    for number in count(1):
        path = wanted.with_name(f"{wanted.name}_{number}") if number > 1 else wanted
        if _is_abandoned(path):
            for partial in path.glob(_PARTIAL):
                partial.unlink(missing_ok=True)
            return path, True
        try:
            path.mkdir(parents=True)
        except FileExistsError:
            if not numbered:
                break
        else:
            return path, True
    return wanted, False


@contextmanager
def occupying(folder: Path, is_new: bool) -> Iterator[None]:
    """Keep other runs out. A new folder is removed again if the run fails before it has saved anything."""
    is_ours = False
    try:
        with locked(folder / _LOCK, f"Another run is using {folder}. Wait for it, or choose another --work-dir."):
            is_ours = True
            yield
    except BaseException as error:
        if is_ours and is_new and not any(folder.glob("*.pth")) and not getattr(error, "had_started", False):
            shutil.rmtree(folder, ignore_errors=True)
        raise
