"""`part-mm predict` as a function."""

from pathlib import Path
from typing import Any

from ..inference.loading import Model, recognizer_for
from ..inference.prediction import Predictor
from ..inference.prediction_files import PredictionJob


def save_predictions(
    checkpoint: Model,
    inputs: list[str],
    out: Path | None = None,
    top_k: int = 3,
    threshold: float = 0.0,
    device: str | None = None,
    copy_into: Path | None = None,
    to_label: int | None = None,
    **options: Any,
) -> None:
    """Stream predictions into `out`, or to standard output. Progress and bad files go to standard error."""
    job = PredictionJob(inputs, out, copy_into)
    recognizer = recognizer_for(checkpoint, device, fold=True)
    predictor = Predictor(recognizer, top_k, threshold, options.pop("unknown_below", None))
    job.run(predictor, to_label, **options)
