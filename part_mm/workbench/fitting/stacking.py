"""The classifier of `fit`: a weighted sum of each backbone's discriminant, and of the cosine to the classes' names.

Shapes: N photographs, D channels of all the backbones, K classes.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ...evaluation.discriminant import CHUNK, Moments, discriminant
from ..evaluation.cross_validation import Answers, Fold, FoldClassifier, LinearClassifier, moments_without_each
from ..recognizers.correction import KernelCorrection

NAMES_SCALE = 110.0  # from a cosine to a logit, as SigLIP 2 learned it
MOST_CORRECTED = 1000  # photographs in a `KernelCorrection`, whose cost grows as their cube
USUAL_SPREAD = 0.3  # of embeddings of length 1. It serves where there is only one photograph


@dataclass
class Standardised:
    """The backbones' embeddings side by side. Each is put at length 1, centred, and scaled by its share."""

    features: Tensor  # (N,D)
    mean: Tensor  # (D,)
    spread: Tensor  # (D,), the same over one backbone's channels
    channels: dict[str, slice]  # of each backbone

    @classmethod
    def of(cls, embeddings: Mapping[str, Tensor], shares: Mapping[str, float] | None = None) -> "Standardised":
        """A backbone's share is the mean squared length of its features, by default 1."""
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
            spread = block.norm(dim=1).square().mean().sqrt().clamp(min=1e-3) if count > 1 else USUAL_SPREAD
            result.spread[channels] = spread / (shares[name] ** 0.5 if shares else 1)
            block /= result.spread[channels]
        return result

    def of_backbone(self, name: str) -> Tensor:
        return self.features[:, self.channels[name]]


@dataclass
class Hyperparameters:
    weights: dict[str, float]  # of each used backbone's logits
    shrinkages: dict[str, float]  # of each one's covariance, from 0 to 1
    names_weight: float = 0.0
    is_corrected: bool = False  # by a `KernelCorrection`

    def scaled(self, factor: float) -> "Hyperparameters":
        """Those that give `factor` times the logits."""
        weights = {backbone: factor * weight for backbone, weight in self.weights.items()}
        return replace(self, weights=weights, names_weight=factor * self.names_weight)


@dataclass
class Stack:
    data: Standardised
    labels: Tensor
    num_classes: int
    names: LinearClassifier  # on all D channels. It is zero without a `reader`
    reader: str | None  # the one backbone in whose space the names lie

    @classmethod
    def of(cls, data: Standardised, labels: Tensor, num_classes: int, names: Mapping[str, Tensor]) -> "Stack":
        reader = next((backbone for backbone in names if backbone in data.channels), None)
        weights = torch.zeros(num_classes, len(data.mean))
        if reader:
            weights[:, data.channels[reader]] = names_weights(names[reader])
        # embedding = features x spread + mean
        return cls(data, labels, num_classes, LinearClassifier(weights * data.spread, weights @ data.mean), reader)

    def of_photographed_classes(self) -> "Stack":
        classes, labels = self.labels.unique(return_inverse=True)
        names = LinearClassifier(self.names.weight[classes], self.names.bias[classes])
        return replace(self, labels=labels, num_classes=len(classes), names=names)

    def moments_without_each(self, backbone: str, folds: list[Fold]) -> Iterator[Moments]:
        return moments_without_each(self.data.of_backbone(backbone), self.labels, self.num_classes, folds)

    def cross_validate(self, folds: list[Fold], chosen: Hyperparameters) -> Answers:
        """Each evaluated photograph's answer by the classifier of the other folds."""
        answers = Answers.none_yet(self.labels, self.num_classes)
        for rows, logits in self.held_out_logits(folds, chosen):
            answers.fill(rows, Answers.of(logits, self.labels[rows]))
        return answers

    def held_out_logits(self, folds: list[Fold], chosen: Hyperparameters) -> Iterator[tuple[Tensor, Tensor]]:
        """Some evaluated rows (n,) at a time, with their logits (n,K)."""
        rests = [self.moments_without_each(backbone, folds) for backbone in chosen.weights]
        for fold in folds:
            classifier, correction = self.solve(chosen, map(next, rests), fold.left_out)
            for rows in fold.evaluated.split(CHUNK):
                logits = classifier.logits(self.data.features[rows])
                yield rows, correction(self.data.features[rows], logits) if correction else logits

    def solve(
        self, chosen: Hyperparameters, moments: Iterable[Moments], left_out: Tensor | None = None
    ) -> tuple[FoldClassifier, KernelCorrection | None]:
        """On all D channels, from each used backbone's moments, which are without the rows `left_out`."""
        weight, bias = chosen.names_weight * self.names.weight, chosen.names_weight * self.names.bias
        for (backbone, factor), own in zip(chosen.weights.items(), moments, strict=True):
            own_weight, own_bias = discriminant(own, chosen.shrinkages[backbone])
            weight[:, self.data.channels[backbone]] += factor * own_weight
            bias += factor * own_bias
        classifier = FoldClassifier(LinearClassifier(weight, bias), own.counts == 0)
        if not chosen.is_corrected:
            return classifier, None

        rows = torch.randperm(len(self.labels), generator=torch.Generator().manual_seed(0))
        rows = (rows if left_out is None else rows[~torch.isin(rows, left_out)])[:MOST_CORRECTED]
        correction = KernelCorrection(self.num_classes, len(self.data.mean), len(rows)).requires_grad_(False)
        correction.names.load_state_dict(self.names._asdict())
        correction.has_photographs = ~classifier.is_absent
        correction.fit(self.data.features[rows], classifier.logits(self.data.features[rows]), self.labels[rows])
        return classifier, correction


def names_weights(texts: Tensor) -> Tensor:
    """(K,C): they score an embedding of length 1 by its cosine to each name (K,C), less their mean."""
    return NAMES_SCALE * (texts - texts.mean(0))
