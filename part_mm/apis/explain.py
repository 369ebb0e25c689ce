"""One sheet for each photograph: which parts made it one class rather than another."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from ..datasets.images import UnreadableImage
from ..inference.activation import Explanation
from ..inference.inputs import Source
from ..inference.loading import Model, recognizer_for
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
) -> list[Explained]:
    """Write NAME.explained.png and .json into `out` for each image.

    Args:
        label, versus: The two classes. By default the prediction, and the best other.
        data_root: The training photographs, if they have moved.
        with_panels: Also write NAME.panels.png, with channel and gradient maps. For a model from `train`.
        channels: The order of an array's colours.
    """
    recognizer = recognizer_for(model, device, with_parts=True, data_root=data_root)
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
) -> Iterator[tuple[str | None, Path | UnreadableImage]]:
    """As `explain_all`, one by one. Yields each image's path, and its sheet's or the fault."""
    recognizer = recognizer_for(model, device, with_parts=True, data_root=data_root)
    for explained in ExplanationWriter(recognizer, Path(out), label, versus, with_panels).write_all(images):
        reason = explained.error or ""
        yield explained.path, explained.sheet or UnreadableImage(f"Cannot read {explained.path}: {reason}.", reason)


def explain_image(model: Model, image: np.ndarray, label: str | None = None, versus: str | None = None) -> Explanation:
    """The channel and gradient maps of `label` (by default the prediction) against `versus` (the best other class)."""
    return recognizer_for(model).activation_maps(image, label, versus)
