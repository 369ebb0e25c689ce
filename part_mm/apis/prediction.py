"""Names and calibrated scores for photographs."""

from collections.abc import Iterable, Iterator
from typing import Any

from ..inference.inputs import Source
from ..inference.loading import Model, recognizer_for
from ..inference.prediction import Prediction, Predictor


def predict(model: Model, images: Source | Iterable[Source], **options: Any) -> list[Prediction]:
    """One `Prediction` for each image, in order. The arguments are those of `iter_predictions`."""
    return list(iter_predictions(model, images, **options))


def iter_predictions(
    model: Model,
    images: Source | Iterable[Source],
    top_k: int = 3,
    threshold: float = 0.0,
    batch_size: int = 16,
    device: str | None = None,
    precision: str = "float32",
    unknown_below: float | None = None,
    channels: str = "BGR",
) -> Iterator[Prediction]:
    """Predict while holding no more than two batches.

    Args:
        model: The path of a `model.pth`, or a model from `load_model`.
        images: Files, folders, PIL images or arrays; one, or any number.
        threshold: The score under which the answer is "not sure".
        device: For a path; a GPU by default if there is one.
        precision: "float32", "bfloat16", "float16", or "auto" for the fastest that the device has.
        unknown_below: The familiarity under which the answer is "unknown". The default is the model's; 0 is never.
        channels: The order of an array's colours, "BGR" or "RGB".
    """
    predictor = Predictor(recognizer_for(model, device, fold=True), top_k, threshold, unknown_below)
    yield from predictor.predict(images, batch_size, precision, channels)
