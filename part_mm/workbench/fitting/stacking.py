"""The classifier of `fit`: a weighted sum of each backbone's discriminant, and of the likeness to the classes' names.

Shapes: N photographs, D channels of all the backbones, K classes.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from ...evaluation.discriminant import CHUNK, Moments
from ..evaluation.cross_validation import Answers, Fold, FoldClassifier, LinearClassifier, moments_without_each

NAMES_SCALE = 110.0  # from a cosine to a logit, as SigLIP 2 learned it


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

    def of_backbone(self, name: str) -> Tensor:
        return self.features[:, self.channels[name]]


@dataclass
class Hyperparameters:
    weights: dict[str, float]  # of each used backbone's logits
    shrinkages: dict[str, float]  # of each one's covariance, from 0 to 1
    names_weight: float = 0.0

    def scaled(self, factor: float) -> "Hyperparameters":
        """Those that give `factor` times the logits."""
        weights = {backbone: factor * weight for backbone, weight in self.weights.items()}
        return Hyperparameters(weights, self.shrinkages, factor * self.names_weight)


@dataclass
class Stack:
    data: Standardised
    labels: Tensor
    num_classes: int
    names: dict[str, LinearClassifier] = field(default_factory=dict)  # under the one backbone that can read them

    @classmethod
    def of(
        cls, embeddings: Mapping[str, Tensor], labels: Tensor, num_classes: int, names: Mapping[str, Tensor] | None
    ) -> "Stack":
        data = Standardised.of(embeddings)
        classifiers = {backbone: _name_classifier(data, backbone, texts) for backbone, texts in (names or {}).items()}
        return cls(data, labels, num_classes, classifiers)

    @cached_property
    def stand_ins(self) -> Tensor:
        """(K,): each class itself or, where it has no photograph, the class whose photographs suit its name best.

        The two then tie on the photographs, and their names decide between them.
        """
        counts = self.labels.bincount(minlength=self.num_classes)
        stand_ins = torch.arange(self.num_classes)
        if counts.all():
            return stand_ins
        for backbone, names in self.names.items():
            features = self.data.of_backbone(backbone)
            means = torch.zeros(self.num_classes, features.shape[1]).index_add_(0, self.labels, features)[counts > 0]
            means /= counts[counts > 0, None]
            suits = torch.cat([names.logits(some).log_softmax(1)[:, counts == 0] for some in means.split(CHUNK)])
            stand_ins[counts == 0] = counts.nonzero()[suits.argmax(0), 0]
        return stand_ins

    def classifier(self, moments: Moments, shrinkage: float) -> FoldClassifier:
        (weight, bias), is_absent = FoldClassifier.of(moments, shrinkage)
        rows = self.stand_ins
        return FoldClassifier(LinearClassifier(weight[rows], bias[rows]), is_absent[rows])

    def moments_without_each(self, backbone: str, folds: list[Fold]) -> Iterator[Moments]:
        return moments_without_each(self.data.of_backbone(backbone), self.labels, self.num_classes, folds)

    def cross_validate(self, folds: list[Fold], chosen: Hyperparameters) -> Answers:
        """Each judged photograph's answer by the classifier of the other folds."""
        answers = Answers.none_yet(self.labels, self.num_classes)
        for rows, logits in self.held_out_logits(folds, chosen):
            answers.fill(rows, Answers.of(logits, self.labels[rows]))
        return answers

    def held_out_logits(self, folds: list[Fold], chosen: Hyperparameters) -> Iterator[tuple[Tensor, Tensor]]:
        """Some judged rows (n,) at a time, with their logits (n,K)."""
        fixed = self._names_term(chosen)
        rests = {backbone: self.moments_without_each(backbone, folds) for backbone in chosen.weights}
        for fold in folds:
            classifiers = {name: self.classifier(next(rests[name]), chosen.shrinkages[name]) for name in rests}
            for rows in fold.judged.split(CHUNK):
                logits = fixed.logits(self.data.features[rows])
                for backbone, classifier in classifiers.items():
                    logits += chosen.weights[backbone] * classifier.logits(self.data.of_backbone(backbone)[rows])
                yield rows, logits

    def solve(self, chosen: Hyperparameters) -> LinearClassifier:
        """On all D channels, from every photograph."""
        weight, bias = self._names_term(chosen)
        for backbone, factor in chosen.weights.items():
            moments = Moments.of(self.data.of_backbone(backbone), self.labels, self.num_classes)
            of_backbone = self.classifier(moments, chosen.shrinkages[backbone]).linear
            weight[:, self.data.channels[backbone]] += factor * of_backbone.weight
            bias += factor * of_backbone.bias
        return LinearClassifier(weight, bias)

    def _names_term(self, chosen: Hyperparameters) -> LinearClassifier:
        """It is the same in every fold."""
        weight = torch.zeros(self.num_classes, len(self.data.mean))
        bias = torch.zeros(self.num_classes)
        for backbone, names in self.names.items():
            weight[:, self.data.channels[backbone]] = chosen.names_weight * names.weight
            bias += chosen.names_weight * names.bias
        return LinearClassifier(weight, bias)


def _name_classifier(data: Standardised, backbone: str, texts: Tensor) -> LinearClassifier:
    """`names_weights` on the standardised features, since embedding = features x spread + mean."""
    channels = data.channels[backbone]
    weights = names_weights(texts)
    return LinearClassifier(weights * data.spread[channels], weights @ data.mean[channels])


def names_weights(texts: Tensor) -> Tensor:
    """(K,C): they score an embedding of length 1 by its cosine to each name (K,C), less their mean."""
    return NAMES_SCALE * (texts - texts.mean(0))
