"""What a data root holds, and what is wrong with it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..datasets.audit import audit
from ..datasets.check import Check
from ..datasets.layouts import read_catalog


def check(data_root: str | Path, reading: Mapping[str, Any] | None = None) -> Check:
    """Open every image. `reading` holds `layout` and the like, as in docs/layouts.md."""
    catalog = read_catalog(data_root, reading=reading)
    return Check(catalog, audit(catalog))
