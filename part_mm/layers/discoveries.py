"""The ways to find parts in X^p (B,C,H,W). Each returns `Parts`."""

from typing import Any

import torch
from torch import Tensor, nn

from ..utils.errors import PartError
from .classifier import embedding_norm, linear_classifier, normalised
from .discovery import Parts, channel_scores, mask_boxes, scale_maps, select_parts, top_channels
from .prototype_discovery import PrototypeDiscovery


class PartDiscovery(nn.Module):
    """Algorithm 1.

    Args:
        num_parts: N, the parts to keep.
        num_candidates: R, the channels to consider.
        mu, sigma: The threshold eta is drawn from N(mu, sigma) in training, and is mu otherwise.
        max_iter: How many walks to try before falling back to the top N candidates.
    """

    def __init__(
        self,
        channels: int,
        num_classes: int,
        num_parts: int = 4,
        num_candidates: int = 64,
        iou_threshold: float = 0.6,
        mu: float = 0.5,
        sigma: float = 0.058,
        max_iter: int = 1,
    ) -> None:
        super().__init__()
        if not 1 <= num_parts <= num_candidates <= channels:
            raise PartError(
                f"Need 1 <= num_parts ({num_parts}) <= num_candidates ({num_candidates}) <= channels "
                f"({channels}). For no parts, set model.head.parts=None."
            )
        if not (0 < mu < 1 and sigma >= 0 and max_iter >= 1 and 0 <= iou_threshold <= 1):
            raise PartError("Discovery needs 0 < mu < 1, sigma >= 0, max_iter >= 1 and 0 <= iou_threshold <= 1.")
        self.num_parts, self.num_candidates, self.iou_threshold = num_parts, num_candidates, iou_threshold
        self.mu, self.sigma, self.max_iter = mu, sigma, max_iter

    @torch.no_grad()
    def forward(self, features: Tensor, labels: Tensor | None = None) -> Parts:
        return self.select(scale_maps(top_channels(features, channel_scores(features), self.num_candidates)))

    def select(self, maps: Tensor) -> Parts:
        """Draw the thresholds and walk the scaled candidates (B,R,H,W)."""
        eta = maps.new_full((self.max_iter, *maps.shape[:2]), self.mu)
        if self.training:
            eta = eta.normal_(self.mu, self.sigma).clamp_(1e-3, 1 - 1e-3)
        return select_parts(maps, eta, self.num_parts, self.iou_threshold)


class ReleasedDiscovery(PartDiscovery):
    """What the authors' code does: the top N channels, each cut at its mean over the batch."""

    @torch.no_grad()
    def forward(self, features: Tensor, labels: Tensor | None = None) -> Parts:
        maps = top_channels(features, channel_scores(features), self.num_parts)  # as they are, not scaled
        maps[:, :, :2] = maps[:, :, :, :2] = 0
        # Capped at each map's peak: a part with no cell would have nothing to attend to.
        masks = maps >= torch.minimum(maps.mean((0, 2, 3), keepdim=True), maps.amax((2, 3), keepdim=True))
        return Parts(masks, mask_boxes(masks), scale_maps(maps), masks.new_zeros(len(masks)))


class EvidenceDiscovery(PartDiscovery):
    """Algorithm 1, guided by the class activation maps (CAM) of a linear classifier on the pooled X^p.

    Masks keep to the region where the classes' CAMs disagree most. One class's CAM is a poorer guide, since
    background that suits the class raises it too. Channels are ranked by the evidence that they give there
    for the image's class: its label in training, and otherwise the classifier's guess.

    Args:
        cam_threshold: The region is where the CAMs' spread, scaled to [0, 1], reaches this.
        kwargs: Those of `PartDiscovery`.
    """

    def __init__(self, channels: int, num_classes: int, cam_threshold: float = 0.4, **kwargs: Any) -> None:
        super().__init__(channels, num_classes, **kwargs)
        if not 0 <= cam_threshold <= 1:
            raise PartError(f"cam_threshold={cam_threshold} must be from 0 to 1.")
        self.cam_threshold = cam_threshold
        self.norm: Any = embedding_norm(channels)
        self.fc = linear_classifier(channels, num_classes)  # trains as one more part

    def classify(self, features: Tensor) -> list[Tensor]:
        """The logits (B,K) of the classifier that this discovery needs trained."""
        return [self.fc(normalised(self.norm, features.mean((2, 3), dtype=torch.float32)))]

    @torch.no_grad()
    def forward(self, features: Tensor, labels: Tensor | None = None) -> Parts:
        means = features.mean((2, 3), dtype=torch.float32)
        weights = self.fc.weight.float() * self.norm.weight * (self.norm.running_var + self.norm.eps).rsqrt()  # (K,C)
        if labels is None:
            labels = ((means - self.norm.running_mean) @ weights.T).argmax(1)
        centred = features - means[..., None, None]
        spread = (centred.permute(0, 2, 3, 1) @ weights.T).float().std(3, correction=0)  # (B,H,W)
        region = scale_maps(spread[:, None]) >= self.cam_threshold
        scores = weights[labels] * (centred.relu() * region).mean((2, 3))
        # Masked before scaling so that the peak lies in the region, and after it because of flat maps.
        return self.select(scale_maps(top_channels(features, scores, self.num_candidates) * region) * region)


DISCOVERIES = (PartDiscovery, ReleasedDiscovery, EvidenceDiscovery, PrototypeDiscovery)
