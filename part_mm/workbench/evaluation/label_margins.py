"""Finds likely wrong labels, by how far each photograph leans to another class under a classifier that never saw it.

A classifier that has learned from a wrong label gets it "right", so its own margins cannot show one.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from .cross_validation import Answers, cross_validate

SHRINKAGE = 0.5


class LabelMargin(NamedTuple):
    path: str
    label: int
    rival: int  # the best other class
    margin: float  # about the log-odds of the label against the rival

    @property
    def suspicion(self) -> float:
        return -self.margin


def unseen_margins(embeddings: Tensor, labels: Tensor, num_classes: int) -> list[tuple[int, float]]:
    """From embeddings (N,C): each one's rival and margin, under a discriminant of the other folds.

    The margin is infinite for a class's only image, since nothing else shows what that class looks like.
    """
    answers = _each_alone(embeddings, labels, num_classes)
    return list(zip(answers.rival.tolist(), answers.margin.tolist(), strict=True))


def margins_with_and_without_burst(
    embeddings: Tensor, labels: Tensor, num_classes: int, without_burst: Answers
) -> list[tuple[int, float]]:
    """For `fit`, which knows the groups: each photograph's rival and margin.

    With its whole burst left out, a hard shoot looks like a wrong label. With the burst left in, it speaks for or
    against the photograph. A wrong label fails both, so the two margins are averaged.
    """
    alone = _each_alone(embeddings, labels, num_classes)
    margins = torch.where(without_burst.margin.isfinite(), (without_burst.margin + alone.margin) / 2, alone.margin)
    rivals = torch.where(alone.margin < 0, alone.rival, without_burst.rival)
    return list(zip(rivals.tolist(), margins.tolist(), strict=True))


def _each_alone(embeddings: Tensor, labels: Tensor, num_classes: int) -> Answers:
    return cross_validate(embeddings, labels, num_classes, torch.arange(len(labels)), SHRINKAGE)
