"""One sheet for each photograph: which parts made it one class rather than another."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..datasets.images import UnreadableImage
from ..errors import PartError
from ..inference.activation import Explanation
from ..inference.inputs import BoxSource, Source, box_paths, each_input, is_a_box_file
from ..inference.loading import Model, recognizer_for
from ..inference.predict_options import PredictOptions
from ..pages.explanations import Explained, ExplanationWriter


def explain_all(
    model: Model,
    images: Source | Iterable[Source],
    out: str | Path,
    label: str | None = None,
    versus: str | None = None,
    device: str | None = None,
    data_root: str | Path | None = None,
    with_panels: bool = False,
    channels: str = "BGR",
    reading: Mapping[str, Any] | None = None,
    boxes: BoxSource | None = None,
    box_threshold: float | None = None,
    box_categories: str | Sequence[str] | None = None,
) -> list[Explained]:
    """Write NAME.explained.png and .json into `out` for each image.

    Args:
        label, versus: The two classes. By default the prediction, and the best other.
        data_root: The training photographs, if they have moved.
        with_panels: Also write NAME.panels.png, with channel and gradient maps. For a model from `train`.
        channels: The order of an array's colours.
        reading: How the training photographs are read, as in docs/layouts.md.
        boxes, box_threshold, box_categories: As for `predict`. Each box gets a sheet.
    """
    images = _each_box(images, PredictOptions(boxes=boxes, box_threshold=box_threshold, box_categories=box_categories))
    recognizer = recognizer_for(model, device, with_parts=True, data_root=data_root, reading=reading)
    return list(ExplanationWriter(recognizer, Path(out), label, versus, with_panels).write_all(images, channels))


def explain(
    model: Model,
    images: Source | Iterable[Source],
    out: str | Path,
    label: str | None = None,
    versus: str | None = None,
    device: str | None = None,
    data_root: str | Path | None = None,
    with_panels: bool = False,
    reading: Mapping[str, Any] | None = None,
    boxes: BoxSource | None = None,
    box_threshold: float | None = None,
    box_categories: str | Sequence[str] | None = None,
) -> Iterator[tuple[str | None, Path | UnreadableImage]]:
    """As `explain_all`, one by one. Yields each image's path, and its sheet's or the fault."""
    images = _each_box(images, PredictOptions(boxes=boxes, box_threshold=box_threshold, box_categories=box_categories))
    recognizer = recognizer_for(model, device, with_parts=True, data_root=data_root, reading=reading)
    for explained in ExplanationWriter(recognizer, Path(out), label, versus, with_panels).write_all(images):
        reason = explained.error or ""
        yield explained.path, explained.sheet or UnreadableImage(f"Cannot read {explained.path}: {reason}.", reason)


def _each_box(images: Source | Iterable[Source], options: PredictOptions) -> Source | Iterable[Source]:
    if options.boxes is None:
        return images
    inputs = list(each_input(images))
    if isinstance(options.boxes, str | Path):  # They may lie among the photographs.
        inputs = [each for each in inputs if not is_a_box_file(str(each.source), options.boxes)]
    notes = options.give_boxes(inputs)
    paths = box_paths(inputs, notes)
    for note in notes:
        print(f"Note: {note}", file=sys.stderr)
    if not paths:
        raise PartError("There is no box to explain.")
    return paths


def explain_image(model: Model, image: np.ndarray, label: str | None = None, versus: str | None = None) -> Explanation:
    """The channel and gradient maps of `label` (by default the prediction) against `versus` (the best other class)."""
    return recognizer_for(model).activation_maps(image, label, versus)
