"""`part-mm predict` as a function."""

from pathlib import Path
from typing import Any

from ..inference.loading import Model, recognizer_for
from ..inference.predict_options import PredictOptions
from ..inference.prediction_job import Destinations, PredictionJob


def save_predictions(
    checkpoint: Model,
    inputs: list[str],
    out: Path | None = None,
    top_k: int = 3,
    threshold: float = 0.0,
    device: str | None = None,
    copy_into: Path | None = None,
    to_label: int | None = None,
    summary: Path | None = None,
    **options: Any,
) -> None:
    """Stream predictions into `out`, or to standard output. The `options` are those of `iter_predictions`.

    Args:
        summary: A .csv file for the counts by site, day and label.
    """
    destinations = Destinations(*(Path(path) if path else None for path in (out, copy_into, summary)))
    destinations.check()
    asked = PredictOptions(top_k, threshold, **options)
    PredictionJob(recognizer_for(checkpoint, device, fold=True), inputs, destinations, asked).run(to_label)
