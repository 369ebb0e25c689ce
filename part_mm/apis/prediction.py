"""Names and calibrated scores for photographs."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ..datasets.checklist import ChecklistSource
from ..inference.inputs import BoxSource, Input, Source, each_input
from ..inference.loading import Model, recognizer_for
from ..inference.predict_options import PredictOptions
from ..inference.prediction import Prediction
from ..inference.subjects import iter_subjects


def predict(model: Model, images: Source | Iterable[Source], **options: Any) -> list[Prediction]:
    """One `Prediction` for each image or box, in order. The arguments are those of `iter_predictions`."""
    return list(iter_predictions(model, images, **options))


def iter_predictions(
    model: Model,
    images: Source | Iterable[Source],
    top_k: int = 3,
    threshold: float = 0.0,
    batch_size: int = 16,
    device: str | None = None,
    precision: str | float = "float32",
    unknown_below: float | None = None,
    channels: str = "BGR",
    boxes: BoxSource | None = None,
    box_threshold: float | None = None,
    box_categories: str | Sequence[str] | None = None,
    only: ChecklistSource | None = None,
    taxonomy: str | Path | None = None,
    site_level: int | None = None,
    dtype: str | None = None,
    encoding: str | None = None,
) -> Iterator[Prediction]:
    """Predict while holding no more than two batches.

    Args:
        model: The path of a `model.pth`, or a model from `load_model`.
        images: Files, folders, PIL images or arrays; one, or any number.
        threshold: The score under which the answer is "not sure".
        device: For a path; a GPU by default if there is one.
        precision: A share such as 0.95, which fills in `accepted`. A name here is taken as the `dtype`.
        unknown_below: The familiarity under which the answer is "unknown". The default is the model's; 0 is never.
        channels: The order of an array's colours, "BGR" or "RGB".
        boxes: A detector's file; a dict from paths to lists of [x, y, width, height] in pixels; or, for one image,
            such a list.
        box_threshold, box_categories: Which of a detector's boxes to keep.
        only: The classes that can occur: a file, a list of names, or a dict of such lists by site.
        taxonomy: A table of wider ranks. The default is the model's own, and "none" is none.
        site_level: The sites are the folders that lie so far below a folder of `images`. The default is 1.
        dtype: "float32", "bfloat16", "float16", or "auto" for the fastest that the device has.
        encoding: Of those files, if they are not UTF-8.
    """
    options = PredictOptions(
        top_k=top_k,
        threshold=threshold,
        batch_size=batch_size,
        precision=precision,
        unknown_below=unknown_below,
        boxes=boxes,
        box_threshold=box_threshold,
        box_categories=box_categories,
        only=only,
        taxonomy=taxonomy,
        site_level=site_level,
        dtype=dtype,
        encoding=encoding,
    )
    recognizer = recognizer_for(model, device, fold=True)
    predictor = options.predictor(recognizer)
    notes = predictor.checklist.notes if predictor.checklist else []
    inputs: Iterable[Input] = each_input(images, options.sites_lie_at)
    if boxes is not None:
        inputs = list(inputs)
        notes += options.give_boxes(inputs)
    for note in notes:
        print(f"Note: {note}", file=sys.stderr)
    for subjects in iter_subjects(recognizer, inputs, batch_size, options.torch_dtype(recognizer.device), channels):
        yield from map(predictor.answer, subjects)
