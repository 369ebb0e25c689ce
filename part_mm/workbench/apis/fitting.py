"""From a folder of photographs to a model, without a GPU."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...utils.options import takes
from ..fitting.options import FitOptions

if TYPE_CHECKING:
    from ..fitting.result import FitResult
    from ..reporting.check import Check


def check(data_root: str | Path, reading: Mapping[str, Any] | None = None) -> "Check":
    """Open every image of a data set, count it, and list what is wrong with it.

    Args:
        data_root: A benchmark, class folders or a label table.
        reading: How the data are read, such as `layout`. See docs/layouts.md.
    """
    from ...datasets.groups.audit import audit
    from ...datasets.layouts import read_catalog
    from ..reporting.check import Check

    catalog = read_catalog(data_root, reading=reading)
    return Check(catalog, audit(catalog))


@takes(FitOptions)
def fit(options: FitOptions) -> "FitResult":
    """Make a model from a folder of photographs in minutes, with no GPU, or update one in seconds."""
    from ..fitting.job import fit_and_save
    from ..pages.parts_picture import write_parts_picture

    return fit_and_save(options, write_parts_picture)
