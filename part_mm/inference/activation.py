"""Channel and gradient maps: what a trained network's logits rest on."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from mmpretrain.models import ImageClassifier
from torch import Tensor

from ..evaluation.attribution import Attribution
from ..layers.discovery import hard_masks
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
    channels: dict[int, np.ndarray]  # the three that add most, each (H,W)
    guided: np.ndarray  # (h,w,3) guided Grad-CAM, BGR, signed
    contrast: np.ndarray  # (H,W): positive for `label`, negative for `versus`
    parts: np.ndarray | None  # (P,H,W) bool; None for a model trained without parts


def activation_maps(
    network: ImageClassifier,
    image: Tensor,
    classes: list[str],
    temperature: float,
    label: str | None,
    versus: str | None,
) -> Explanation:
    """For one normalised image (1,3,h,w)."""
    attribution = Attribution(network, image)
    scores = (attribution.logits.detach() / temperature).softmax(0)
    first, second = choose_pair(classes, scores, label, versus)
    for_first, for_second = F.one_hot(torch.tensor([first, second], device=scores.device), len(classes)).float()

    channel_maps = attribution.channel_maps(for_first).cpu()  # (C,H,W)
    activation = channel_maps.sum(0).numpy()
    strongest_channels = channel_maps.sum((1, 2)).topk(3).indices.tolist()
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
