"""Finds likely wrong labels, by how far each photograph leans to another class under a classifier that never saw it.

A classifier that has learned from a wrong label gets it "right", so its own margins cannot show one.
"""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from ..layers.discriminant import Moments, discriminant
from ..layers.ridge import CHUNK, Ridge
from .cross_validation import Answers, Hyperparameters, cross_validate

FOLDS = 10
SHRINKAGE = 0.5
LEAST_SUSPICION = 0.05  # Less would be printed as 0.0.
_LEAST_SHARPNESS = 8.0


class LabelMargin(NamedTuple):
    path: str
    label: int
    rival: int  # the best other class
    margin: float  # about the log-odds of the label against the rival

    @property
    def suspicion(self) -> float:
        return -self.margin


def likely_wrong_labels(margins: Iterable[LabelMargin]) -> list[LabelMargin]:
    """Those that lean to their rival, the most suspicious first."""
    leaning = [label for label in margins if label.suspicion >= LEAST_SUSPICION]
    return sorted(leaning, key=lambda label: label.margin)


def unseen_margins(embeddings: Tensor, labels: Tensor, num_classes: int) -> list[tuple[int, float]]:
    """For a trained network's embeddings (N,C): each one's rival and margin, under LDA on the other folds.

    The margin is infinite for a class's only image, since nothing else shows what that class looks like.
    """
    answers = Answers.none_yet(labels)
    by_class = labels.argsort(stable=True)  # Dealt out in this order, each class is spread over the folds.
    fold_of = torch.arange(len(labels)) % FOLDS
    for fold in range(min(FOLDS, len(labels))):
        learned, held_out = by_class[fold_of != fold], by_class[fold_of == fold]
        if not len(learned):
            continue
        moments = Moments(num_classes, embeddings.shape[1])
        for rows in learned.split(CHUNK):
            moments.add(embeddings[rows], labels[rows])
        weight, bias = discriminant(moments, SHRINKAGE)
        is_absent = moments.counts == 0
        for rows in held_out[~is_absent[labels[held_out]]].split(CHUNK):
            logits = (embeddings[rows].double() @ weight.T + bias).float().masked_fill(is_absent, -torch.inf)
            answers.fill(rows, Answers.of(logits, labels[rows]))
    return list(zip(answers.rival.tolist(), answers.margin.tolist(), strict=True))


def margins_with_and_without_burst(
    ridge: Ridge, chosen: Hyperparameters, without_burst: Answers
) -> list[tuple[int, float]]:
    """For `fit`: each photograph's rival and margin.

    With its whole burst left out, a hard shoot looks like a wrong label. With the photograph alone left out, its burst
    speaks for or against it. A wrong label fails both, so the two margins are averaged.
    """
    count, width = ridge.features.shape
    as_one_backbone = Hyperparameters((1.0,), chosen.penalty, max(chosen.sharpness, _LEAST_SHARPNESS))
    alone = cross_validate(ridge, [width], torch.arange(count), as_one_backbone)
    margins = torch.where(without_burst.margin.isfinite(), (without_burst.margin + alone.margin) / 2, alone.margin)
    rivals = torch.where(alone.margin < 0, alone.rival, without_burst.rival)
    return list(zip(rivals.tolist(), margins.tolist(), strict=True))
