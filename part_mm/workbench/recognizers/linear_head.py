"""The neck and head of a model from `fit`. Shapes: B images, D channels, K classes, N training photographs."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmpretrain.models import ClsHead
from mmpretrain.registry import MODELS
from torch import Tensor, nn

from ...compat.strict import StrictModule
from ...layers.global_branch import last_of
from ...layers.head import Features
from ..evaluation.familiarity import UNKNOWN_BELOW, Spread, familiarity, log_distance
from .correction import KernelCorrection
from .prototypes import PrototypeParts


@MODELS.register_module()
class BlendNeck(StrictModule):
    """Joins the backbones' embeddings (B,D): each at length 1, less the training mean, and scaled by its weight.

    Pooled parts, which follow the embeddings where a model has them, are passed on before the result.
    """

    mean: Tensor
    scale: Tensor

    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        self.count = len(channels)
        self.register_buffer("mean", torch.zeros(sum(channels)))
        self.register_buffer("scale", torch.ones(sum(channels)))

    def forward(self, features: Tensor | tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        if isinstance(features, Tensor):
            features = (features,)
        joined = torch.cat([F.normalize(each.float(), dim=1) for each in features[: self.count]], 1)
        return (*features[self.count :], (joined - self.mean) * self.scale)


@MODELS.register_module()
class LinearHead(ClsHead, StrictModule):
    """A linear classifier that was solved in closed form, and what it knows of its training photographs.

    Args:
        gallery_size: N. Their embeddings give the nearest photographs of any other.
        correction_size: How many photographs its `KernelCorrection` holds. With 0 it has none.
        parts: `num_parts` and `channels` of the prototypes, or None.
        unknown_below: The familiarity under which the answer is "unknown".
        pooled_channels: Of the pooled parts that it reads beside the embedding. With 0 it reads none.
    """

    whitening: Tensor
    centres: Tensor
    familiarity_scale: Tensor
    gallery: Tensor
    part_weight: Tensor | None
    keeps_parts = True  # in the model file

    def __init__(
        self,
        num_classes: int,
        in_channels: int,
        gallery_size: int,
        correction_size: int = 0,
        parts: dict | None = None,
        unknown_below: float = UNKNOWN_BELOW,
        pooled_channels: int = 0,
    ) -> None:
        super().__init__()
        self.num_classes, self.unknown_below = num_classes, unknown_below
        self.fc = nn.Linear(in_channels, num_classes)
        self.register_buffer("whitening", torch.eye(in_channels))
        self.register_buffer("centres", torch.zeros(num_classes, in_channels))
        self.register_buffer("familiarity_scale", torch.ones(2))
        self.register_buffer("gallery", torch.zeros(gallery_size, in_channels, dtype=torch.float16))
        self.register_buffer("part_weight", torch.zeros(num_classes, pooled_channels) if pooled_channels else None)
        self.correction = KernelCorrection(num_classes, in_channels, correction_size) if correction_size else None
        self.parts = PrototypeParts(**parts) if parts else None

    def forward(self, feats: Features) -> Tensor:  # (B,K)
        embeddings = last_of(feats)
        with torch.autocast(embeddings.device.type, enabled=False):
            logits = self.fc(embeddings)
            if self.part_weight is not None:
                logits = logits + F.linear(feats[0].float(), self.part_weight)
            return self.correction(embeddings, logits) if self.correction else logits

    @torch.no_grad()
    def divide_logits(self, temperature: float) -> None:
        if self.correction:
            self.correction.temperature *= temperature
        else:
            for parameter in self.fc.parameters():
                parameter.div_(temperature)
        if self.part_weight is not None:
            self.part_weight /= temperature

    def familiarity(self, embeddings: Tensor) -> Tensor:  # (B,D) -> (B,)
        with torch.autocast(embeddings.device.type, enabled=False):
            return familiarity(log_distance(embeddings, Spread(self.whitening, self.centres)), self.familiarity_scale)
