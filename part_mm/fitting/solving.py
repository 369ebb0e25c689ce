"""From the training photographs' embeddings to the neck and head of a model, in closed form.

Shapes: N photographs, C channels of one backbone, D channels of all, K classes.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..evaluation.cross_validation import Answers, Hyperparameters, NameClassifier, channel_scale, cross_validate
from ..layers.familiarity import fit_familiarity
from ..layers.ridge import CHUNK, Ridge
from ..models.ridge_head import BlendNeck, RidgeHead
from .choosing import choose, unvalidated


@dataclass
class Solution:
    neck: BlendNeck
    head: RidgeHead
    blend: dict[str, float]  # every backbone that was tried, with its weight
    hyperparameters: Hyperparameters
    cross_validated: Answers
    is_validated: bool
    knows_strangers: bool  # There were enough photographs to place the threshold of "unknown".

    @property
    def used_backbones(self) -> list[str]:
        return [name for name, weight in self.blend.items() if weight]


@dataclass
class Standardised:
    """The backbones' embeddings side by side. Each is put at length 1, centred, and scaled to a mean length of 1."""

    features: Tensor  # (N,D)
    mean: Tensor  # (D,)
    spread: Tensor  # (D,), the same over one backbone's channels
    channels: dict[str, slice]  # of each backbone

    @classmethod
    def of(cls, embeddings: Mapping[str, Tensor]) -> "Standardised":
        count = len(next(iter(embeddings.values())))
        width = sum(embedding.shape[1] for embedding in embeddings.values())
        result = cls(torch.empty(count, width), torch.empty(width), torch.empty(width), {})
        start = 0
        for name, embedding in embeddings.items():
            channels = result.channels[name] = slice(start, start + embedding.shape[1])
            start = channels.stop
            block = result.features[:, channels]  # worked on in place, since N may be very large
            F.normalize(embedding, dim=1, out=block)
            result.mean[channels] = block.mean(0)
            block -= result.mean[channels]
            result.spread[channels] = block.norm(dim=1).square().mean().sqrt().clamp(min=1e-3)
            block /= result.spread[channels]
        return result

    @property
    def widths(self) -> list[int]:
        return [channels.stop - channels.start for channels in self.channels.values()]


def solve(
    embeddings: Mapping[str, Tensor],
    labels: Tensor,
    groups: Tensor,
    num_classes: int,
    names: Mapping[str, Tensor] | None = None,
) -> Solution:
    """Choose the hyperparameters, cross-validate them, and solve on every photograph.

    Args:
        embeddings: Each backbone's (N,C), the cheapest backbone first.
        names: The classes' names (K,C), under the one backbone in whose space they lie.
    """
    data = Standardised.of(embeddings)
    name_classifier = _name_classifier(data, names) if names else None
    ridge = Ridge(data.features, labels, num_classes)
    validated = choose(ridge, data.widths, groups, name_classifier)
    chosen = validated or unvalidated(len(data.widths), num_classes)
    cross_validated = cross_validate(ridge, data.widths, groups, chosen, name_classifier)
    weight, bias = _classifier(ridge, data.widths, chosen, name_classifier)

    # The neck applies the blend, and drops the backbones that have no weight.
    scale = channel_scale(chosen.blend, data.widths).float()
    used = scale > 0
    neck = BlendNeck([width for width, share in zip(data.widths, chosen.blend, strict=True) if share])
    neck.load_state_dict({"mean": data.mean[used], "scale": (scale / data.spread)[used]})
    gallery = data.features if used.all() else data.features[:, used]
    gallery *= scale[used]

    familiarity = fit_familiarity(gallery, labels, groups, num_classes)
    head = RidgeHead(num_classes, in_channels=int(used.sum()), gallery_size=len(labels))
    head.load_state_dict(
        {
            "fc.weight": weight[:, used] / scale[used],
            "fc.bias": bias,
            "whitening": familiarity.spread.whitening,
            "centres": familiarity.spread.centres,
            "familiarity_scale": familiarity.scale,
            "gallery": gallery,
        }
    )
    return Solution(
        neck=neck,
        head=head,
        blend=dict(zip(embeddings, chosen.blend, strict=True)),
        hyperparameters=chosen,
        cross_validated=cross_validated,
        is_validated=validated is not None,
        knows_strangers=familiarity.has_threshold,
    )


def _name_classifier(data: Standardised, names: Mapping[str, Tensor]) -> NameClassifier:
    """Scores a photograph by its cosine to each name, less their mean, and scaled to a deviation of 1."""
    ((backbone, vectors),) = names.items()
    on_embeddings = torch.zeros(len(vectors), len(data.mean))  # (K,D)
    on_embeddings[:, data.channels[backbone]] = vectors - vectors.mean(0)

    # The same scores from the standardised features, since embedding = features x spread + mean.
    weight = on_embeddings * data.spread
    bias = on_embeddings @ data.mean
    sample = data.features[:: 1 + len(data.features) // CHUNK]
    deviation = (sample @ weight.T + bias).std(correction=0).clamp(min=1e-6)
    return NameClassifier(
        list(data.channels).index(backbone), (weight / deviation).double(), (bias / deviation).double()
    )


def _classifier(
    ridge: Ridge, widths: list[int], chosen: Hyperparameters, names: NameClassifier | None
) -> tuple[Tensor, Tensor]:
    """Weight (K,D) and bias (K,) from every photograph, whose logits are calibrated."""
    weight, bias = ridge.solve(channel_scale(chosen.blend, widths), chosen.penalty)
    weight = chosen.sharpness * weight
    bias = chosen.sharpness * bias
    if names and chosen.names_weight:
        weight += chosen.names_weight * names.weight
        bias += chosen.names_weight * names.bias
    return weight, bias
