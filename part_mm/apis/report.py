"""The error report: one self-contained page, and the same figures as JSON."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..inference.loading import Model, recognizer_for
from ..inference.predict_options import taxonomy_for
from ..inference.report import Report, assess
from ..pages.report import ReportFiles


def report(
    model: Model,
    data_root: str | Path,
    out: str | Path,
    device: str | None = None,
    guide: str | Path | None = None,
    reading: Mapping[str, Any] | None = None,
    taxonomy: str | Path | None = None,
) -> Report:
    """Write report.html and report.json into `out`, and return the figures.

    It links to the `guide` folder: by default `out`, or one called guide in or beside it, if this model's is there.
    Each rank of the `taxonomy` is scored too. By default that is the model's own.
    """
    name = "/".join(Path(model).absolute().parts[-2:]) if isinstance(model, str | Path) else "A loaded model"
    recognizer = recognizer_for(model, device, fold=True)
    files = ReportFiles(Path(out), guide, recognizer)
    ranks = taxonomy_for(recognizer, taxonomy, (reading or {}).get("encoding"))
    assessment = assess(recognizer, name, data_root, reading, ranks)
    files.write(assessment)
    return assessment.figures
