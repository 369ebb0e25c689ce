"""A model as a torch module, for your own code and for MMPretrain's."""

from pathlib import Path

import torch
from mmpretrain.models import ImageClassifier

from ..inference.loading import load_network


def load_model(
    checkpoint: str | Path, device: str | torch.device = "cpu", with_parts: bool = False, fold: bool = False
) -> ImageClassifier:
    """An `ImageClassifier` in eval mode: `model(normalised_batch)` gives logits, and `model.card` describes it.

    Args:
        checkpoint: A `model.pth`, or a run's `epoch_N.pth`.
        with_parts: Also load what finds parts, as `model.head.parts.find(feature_map)`.
        fold: Fold BatchNorm into the backbone's convolutions. It is faster, and for inference only.
    """
    return load_network(checkpoint, device, with_parts, fold)
