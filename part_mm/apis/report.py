"""The error report: one self-contained page, and the same figures as JSON."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..inference.loading import Model, recognizer_for
from ..inference.report import Report, assess
from ..pages.report import ReportFiles


def report(
    model: Model,
    data_root: str | Path,
    out: str | Path,
    device: str | None = None,
    guide: str | Path | None = None,
    reading: Mapping[str, Any] | None = None,
) -> Report:
    """Write report.html and report.json into `out`, and return the figures.

    It links to the `guide` folder: by default `out`, or one called guide in or beside it, if a guide is there.
    """
    files = ReportFiles(Path(out), guide)
    name = "/".join(Path(model).absolute().parts[-2:]) if isinstance(model, str | Path) else "A loaded model"
    recognizer = recognizer_for(model, device, fold=True)
    assessment = assess(recognizer, name, data_root, reading)
    files.write(assessment, can_have_guide=recognizer.parts_have_identity)
    return assessment.figures
