"""Channel and gradient maps: what a trained network's logits rest on."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
import torch.nn.functional as F

from ...compat.devices import exact_float32
from ...layers.discovery import hard_masks
from ...utils.errors import PartError
from ..recognizers.frozen import FrozenBackbones
from ..recognizers.recognizer import Recognizer
from .attribution import Attribution
from .class_choice import choose_pair


@dataclass
class Explanation:
    """Maps cover the model's view, which is the photograph less any border."""

    label: str
    score: float
    versus: str
    versus_score: float
    predicted: str
    activation: np.ndarray  # (H,W), summed over channels
    channels: dict[int, np.ndarray]  # those that add most, each (H,W)
    guided: np.ndarray  # (h,w,3) guided Grad-CAM, BGR, signed
    contrast: np.ndarray  # (H,W): positive for `label`, negative for `versus`
    parts: np.ndarray | None  # (P,H,W) bool; None for a model trained without parts


@exact_float32()
def activation_maps(
    recognizer: Recognizer,
    photograph: np.ndarray,
    label: str | None = None,
    versus: str | None = None,
    channels: int = 3,
) -> Explanation:
    """Of `label` (by default the prediction) against `versus` (the best other class)."""
    network, classes = recognizer.network, recognizer.classes
    if isinstance(network.backbone, FrozenBackbones):  # They give no feature map.
        raise PartError(
            "Channel and gradient maps are for a model from `train`. "
            "For one from `fit`, use `explain` without --panels."
        )
    image = recognizer.normalise([recognizer.preprocessing.view(photograph)])
    attribution = Attribution(network, image)
    scores = (attribution.logits.detach() / recognizer.temperature).softmax(0)
    first, second = choose_pair(classes, scores, label, versus)
    for_first, for_second = F.one_hot(torch.tensor([first, second], device=scores.device), len(classes)).float()

    channel_maps = attribution.channel_maps(for_first).cpu()  # (C,H,W)
    activation = channel_maps.sum(0).numpy()
    strongest_channels = channel_maps.sum((1, 2)).topk(channels).indices.tolist()
    gradient = attribution.guided_gradient(for_first).permute(1, 2, 0).flip(2).cpu().numpy()  # (h,w,3), BGR

    masks = None
    if getattr(network.head, "parts", None) is not None:
        with torch.no_grad():
            _, parts = network.head.parts.find(attribution.feature_map, torch.tensor([first], device=scores.device))
        masks = hard_masks(parts.masks)[0].cpu().numpy()
    return Explanation(
        label=classes[first],
        score=scores[first].item(),
        versus=classes[second],
        versus_score=scores[second].item(),
        predicted=classes[int(scores.argmax())],
        activation=activation,
        channels={channel: channel_maps[channel].numpy() for channel in strongest_channels},
        guided=gradient * cv2.resize(activation, gradient.shape[1::-1]).clip(min=0)[..., None],
        contrast=attribution.channel_maps(for_first - for_second).sum(0).cpu().numpy(),
        parts=masks,
    )
