"""Where the shipped configs are, and how files are written, locked and watched."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TextIO

from filelock import FileLock, Timeout

from .errors import PartError

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the configs inside the package; a checkout holds them beside it.
CONFIG_DIR = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def shipped_configs() -> dict[str, Path]:
    """Every shipped config by its name, such as `part_r50_cub` or `released/part_r50_cub`."""
    paths = sorted(CONFIG_DIR.rglob("*.py"), key=lambda path: (len(path.parts), path))
    names = {path.relative_to(CONFIG_DIR).with_suffix("").as_posix(): path for path in paths}
    return {name: path for name, path in names.items() if not name.startswith("_base_")}


def find_config(name: str | Path) -> Path:
    """The file for a path or a shipped name."""
    if Path(name).is_file():
        return Path(name)
    shipped = shipped_configs().get(str(name).removeprefix("configs/").removesuffix(".py"))
    if shipped is None:
        raise PartError(f"{name} is neither a file nor a shipped config. `part-mm config` lists those.")
    return shipped


@contextmanager
def replacing(path: Path, shared: bool = False) -> Iterator[Path]:
    """Yield a temporary name that becomes `path` once written whole, so a kill leaves the old file.

    With `shared`, others may be writing it too. Otherwise the name is fixed, and the next write clears up after a kill.
    """
    partial = path.with_name(f".{path.name[:100]}{uuid.uuid4().hex if shared else ''}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise PartError(f"Cannot write {path}: {error.strerror or error}. Earlier files are intact.") from error
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def writing_text(path: Path) -> Iterator[TextIO]:
    """As `replacing`, with the file open for UTF-8."""
    with replacing(path) as partial, partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        yield file


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    with writing_text(path) as file:
        file.write(text)


@contextmanager
def locked(lock_file: Path, refusal: str, seconds: float = 0) -> Iterator[None]:
    """Keep other processes out. If one holds the lock for longer than `seconds`, the error is `refusal`."""
    lock = FileLock(lock_file)
    try:
        lock.acquire(timeout=seconds)
    except Timeout:
        raise PartError(refusal) from None
    except OSError as error:
        raise PartError(f"Cannot write in {lock_file.parent}: {error.strerror or error}.") from None
    try:
        yield
    finally:
        lock.release()


class Stamp(NamedTuple):
    """It changes when a file does. Times are in nanoseconds."""

    size: int
    modified: int
    status_changed: int
    inode: int


def stamp(path: str | Path) -> Stamp | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
