"""Tells a table that `predict` wrote from one that a person has since corrected, by a digest that lies beside it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from ...photos.content import digest
from ...utils.errors import PartError
from ...utils.files import writing_text
from ...utils.versions import WRITTEN_FORMAT

BOX_COLUMNS = ("box_x", "box_y", "box_width", "box_height")


def _record_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.written")


def is_untouched(path: Path) -> bool:
    record = _record_of(path)
    return record.is_file() and digest(path) in WRITTEN_FORMAT.read(record, lambda digests: digests)


def require_untouched_or_absent(path: Path) -> None:
    if path.is_dir() or (path.exists() and path.stat().st_size and not is_untouched(path)):
        raise PartError(
            f"{path} exists, and is not known to be just as `predict` wrote it, so it may hold your corrections. "
            "Move or delete it, or choose another name."
        )


@contextmanager
def writing_table(path: Path) -> Iterator[TextIO]:
    """As `writing_text`. The record also keeps the earlier digest, since a kill may leave the earlier table."""
    with writing_text(path) as file:
        yield file
        file.flush()
        require_untouched_or_absent(path)  # It may have been corrected during a long run.
        WRITTEN_FORMAT.write(_record_of(path), {"digests": [digest(file.name), digest(path)]})
