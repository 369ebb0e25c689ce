"""Cross-validation of `fit`'s ridge classifier. A group of photographs is always left out whole.

Shapes: N photographs, D channels, K classes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ..layers.ridge import Ridge


class NameClassifier(NamedTuple):
    """The embeddings of the classes' names, as a linear classifier of the features."""

    backbone: int  # in whose space the names lie
    weight: Tensor  # (K,D)
    bias: Tensor  # (K,)

    def scores(self, features: Tensor) -> Tensor:
        return features.double() @ self.weight.T + self.bias


class Hyperparameters(NamedTuple):
    """logits = sharpness x the ridge's scores + names_weight x the names' scores"""

    blend: tuple[float, ...]  # each backbone's weight. They sum to 1
    penalty: float
    sharpness: float
    names_weight: float = 0.0


@dataclass
class Answers:
    """A classifier's answer for each of N photographs, held against its label."""

    predicted: Tensor  # -1 where it cannot tell
    score: Tensor  # of the prediction
    rival: Tensor  # the best class other than the label
    margin: Tensor  # the label's logit less the rival's

    @classmethod
    def of(cls, logits: Tensor, labels: Tensor) -> "Answers":
        score, predicted = logits.softmax(1).max(1)
        rival_logit, rival = logits.scatter(1, labels[:, None], -torch.inf).max(1)
        label_logit = logits.gather(1, labels[:, None])[:, 0]
        return cls(predicted, score, rival, label_logit - rival_logit)

    @classmethod
    def none_yet(cls, labels: Tensor) -> "Answers":
        return cls(
            predicted=torch.full_like(labels, -1),
            score=torch.zeros(len(labels)),
            rival=labels.clone(),
            margin=torch.full(labels.shape, torch.inf),
        )

    @classmethod
    def joined(cls, parts: Sequence["Answers"]) -> "Answers":
        return cls(
            predicted=torch.cat([part.predicted for part in parts]),
            score=torch.cat([part.score for part in parts]),
            rival=torch.cat([part.rival for part in parts]),
            margin=torch.cat([part.margin for part in parts]),
        )

    def fill(self, rows: Tensor, answers: "Answers") -> None:
        self.predicted[rows] = answers.predicted
        self.score[rows] = answers.score
        self.rival[rows] = answers.rival
        self.margin[rows] = answers.margin


def can_be_judged(labels: Tensor, groups: Tensor) -> Tensor:
    """Whether another group shows a photograph's class. Otherwise, leaving its group out leaves the class out."""
    class_of_pair = torch.stack([labels, groups], 1).unique(dim=0)[:, 0]
    groups_of_class = class_of_pair.bincount()
    return groups_of_class[labels] > 1


def groups_to_judge(groups: Tensor, judged: Tensor) -> list[Tensor]:
    """The rows of each group that has a photograph which can be `judged`."""
    rows_by_group = groups.argsort(stable=True).split(groups.bincount().tolist())
    return [rows for rows in rows_by_group if judged[rows].any()]


def channel_scale(blend: Sequence[float], widths: Sequence[int]) -> Tensor:
    """The factor (D,) on each channel that weighs the backbones' kernels by `blend`."""
    return torch.tensor(blend, dtype=torch.float64).sqrt().repeat_interleave(torch.tensor(widths))


def cross_validate(
    ridge: Ridge, widths: Sequence[int], groups: Tensor, chosen: Hyperparameters, names: NameClassifier | None = None
) -> Answers:
    """Each photograph's answer by the classifier of all the other groups."""
    judged = can_be_judged(ridge.labels, groups)
    answers = Answers.none_yet(ridge.labels)
    scale = channel_scale(chosen.blend, widths)
    for rows, (scores,) in ridge.held_out(groups_to_judge(groups, judged), scale, [chosen.penalty]):
        logits = chosen.sharpness * scores[judged[rows]]
        rows = rows[judged[rows]]
        if names and chosen.names_weight:
            logits += chosen.names_weight * names.scores(ridge.features[rows])
        answers.fill(rows, Answers.of(logits.float(), ridge.labels[rows]))
    return answers
