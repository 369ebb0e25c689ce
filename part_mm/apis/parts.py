"""A model's parts in any photograph."""

from collections.abc import Iterable

import numpy as np

from ..inference.inputs import Source, decode, each_source
from ..inference.loading import Model, recognizer_for


def find_parts(
    model: Model, images: Source | Iterable[Source], device: str | None = None, channels: str = "BGR"
) -> list[np.ndarray]:
    """For each image, a uint8 array of its upright size: 0 for the background, and 1 to K for the parts.

    In a model from `fit`, part k is the same thing in every photograph, and `model.card.part_names` names it.
    """
    recognizer = recognizer_for(model, device, with_parts=True)
    recognizer.require_parts()
    return [recognizer.find_parts(decode(source, channels)).labels for source in each_source(images)]
