"""A model from frozen backbones and a classifier in closed form: minutes at first, and seconds for an update."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..fitting.embedding import Progress
from ..fitting.job import fit_and_save
from ..fitting.plan import FitOptions
from ..fitting.result import FitResult
from ..pages.parts_picture import write_parts_picture


def fit(
    data_root: str | Path,
    work_dir: str | Path | None = None,
    *,
    backbone: str | Sequence[str] | None = None,
    parts: int | None = None,
    part_names: Sequence[str] | None = None,
    from_model: str | Path | None = None,
    unknown_below: float | None = None,
    skip_unreadable: bool = False,
    device: str | None = None,
    reading: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
    taxonomy: str | Path | None = None,
) -> FitResult:
    """Fit a model, and leave model.pth and fit.json. Under torchrun, the processes share the work.

    Args:
        backbone: Names, or one string with + between them.
        parts: How many to find; 0 for none.
        from_model: An earlier fit. Its settings and parts are kept unless given, and the result says what changed.
        unknown_below: The familiarity under which the answer is "unknown"; 0 for never.
        reading: `layout` and the like, as in docs/layouts.md.
        progress: Is called with a stage, and how many of how many are done, in place of the bar.
        taxonomy: A table of the classes' wider ranks, which the model stores; "none" drops the earlier model's.
    """
    options = FitOptions(
        data_root,
        work_dir,
        backbone,
        parts,
        part_names,
        from_model,
        unknown_below,
        skip_unreadable,
        device,
        reading,
        taxonomy,
    )
    return fit_and_save(options, write_parts_picture, progress)
