"""Cross-validation of a linear discriminant, which is solved again for each fold. A group is always left out whole.

Shapes: N photographs, C channels, K classes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import torch
from torch import Tensor

from ...evaluation.discriminant import CHUNK, Moments, discriminant

FOLDS = 10
BEST_KEPT = 10  # classes, of each answer


@dataclass
class Answers:
    """A classifier's answer for each of N photographs, held against its label."""

    predicted: Tensor  # -1 where it cannot tell
    score: Tensor  # of the prediction
    rival: Tensor  # the best class other than the label
    margin: Tensor  # the label's logit less the rival's
    best_classes: Tensor  # (N,BEST_KEPT) or (N,K), best first
    best_scores: Tensor

    @classmethod
    def of(cls, logits: Tensor, labels: Tensor) -> "Answers":
        scores = logits.softmax(1)
        score, predicted = scores.max(1)
        best_scores, best_classes = scores.topk(min(BEST_KEPT, logits.shape[1]))
        rival_logit, rival = logits.scatter(1, labels[:, None], -torch.inf).max(1)
        label_logit = logits.gather(1, labels[:, None])[:, 0]
        return cls(predicted, score, rival, label_logit - rival_logit, best_classes, best_scores)

    @classmethod
    def none_yet(cls, labels: Tensor, num_classes: int) -> "Answers":
        best = torch.zeros(len(labels), min(BEST_KEPT, num_classes))
        return cls(
            predicted=torch.full_like(labels, -1),
            score=torch.zeros(len(labels)),
            rival=labels.clone(),
            margin=torch.full(labels.shape, torch.inf),
            best_classes=best.long(),
            best_scores=best,
        )

    def at_temperature(self, temperature: float) -> "Answers":
        """As if the logits were divided by it. The classes that were not kept are taken to tie with the last kept."""
        last = self.best_scores[:, -1:]
        others = ((1 - self.best_scores.sum(1, keepdim=True)) / last.clamp(min=1e-6)).clamp(min=0)  # their count
        weights = (self.best_scores / self.best_scores[:, :1]) ** (1 / temperature)
        scores = (weights / (weights.sum(1, keepdim=True) + others * weights[:, -1:])).nan_to_num()  # 0 for no answer
        return replace(self, score=scores[:, 0], margin=self.margin / temperature, best_scores=scores)

    @classmethod
    def joined(cls, parts: Sequence["Answers"]) -> "Answers":
        return cls(*(torch.cat([getattr(part, each.name) for part in parts]) for each in fields(cls)))

    def fill(self, rows: Tensor, answers: "Answers") -> None:
        for each in fields(self):
            getattr(self, each.name)[rows] = getattr(answers, each.name)


class Fold(NamedTuple):
    left_out: Tensor  # rows
    evaluated: Tensor  # those of them that are scored


def make_folds(labels: Tensor, groups: Tensor) -> list[Fold]:
    """Whole groups, dealt out so that each class is spread over the folds.

    A photograph is evaluated only by a classifier that keeps at least a third of its class. With less, it would be much
    worse than the final one. A group that has no photograph to evaluate is never left out.
    """
    can_be_evaluated = _leaves_enough(labels, groups)
    dealt = groups[can_be_evaluated].unique()
    class_of_group = labels.new_zeros(int(groups.max()) + 1).scatter_reduce_(0, groups, labels, "amax")
    largest_first = dealt[groups.bincount()[dealt].argsort(descending=True, stable=True)]
    by_class = largest_first[class_of_group[largest_first].argsort(stable=True)]
    fold_of_group = torch.full_like(class_of_group, FOLDS)  # FOLDS stands for none.
    fold_of_group[by_class] = torch.arange(len(by_class)) % FOLDS

    fold_of = fold_of_group[groups]
    is_evaluated = _leaves_enough(labels, fold_of)
    folds = []
    for fold in range(FOLDS):
        rows = (fold_of == fold).nonzero()[:, 0]
        if is_evaluated[rows].any():
            folds.append(Fold(rows, rows[is_evaluated[rows]]))
    return folds


def _leaves_enough(labels: Tensor, sets: Tensor) -> Tensor:
    """For each photograph, whether a third of its class remains when its set is left out."""
    pairs = sets * (int(labels.max()) + 1) + labels
    _, pair_of, sizes = pairs.unique(return_inverse=True, return_counts=True)
    return 3 * sizes[pair_of] <= 2 * labels.bincount()[labels]


class LinearClassifier(NamedTuple):
    weight: Tensor  # (K,C)
    bias: Tensor  # (K,)

    def logits(self, features: Tensor) -> Tensor:
        return features.float() @ self.weight.float().T + self.bias.float()


class FoldClassifier(NamedTuple):
    """A discriminant that has not seen one fold."""

    linear: LinearClassifier
    is_absent: Tensor  # (K,): the fold took all of that class

    @classmethod
    def of(cls, rest: Moments, shrinkage: float) -> "FoldClassifier":
        return cls(LinearClassifier(*discriminant(rest, shrinkage)), rest.counts == 0)

    def logits(self, features: Tensor) -> Tensor:
        """An absent class comes last, and not so far behind as to upset a calibration."""
        logits = self.linear.logits(features)
        lowest = logits.masked_fill(self.is_absent, torch.inf).amin(1, keepdim=True)
        return torch.where(self.is_absent, lowest - 1, logits)


def moments_without_each(features: Tensor, labels: Tensor, num_classes: int, folds: list[Fold]) -> Iterator[Moments]:
    whole = Moments.of(features, labels, num_classes)
    for fold in folds:
        yield whole - Moments.of(features, labels, num_classes, fold.left_out)


def cross_validate(features: Tensor, labels: Tensor, num_classes: int, groups: Tensor, shrinkage: float) -> Answers:
    """Each photograph's answer, from its features (N,C), by the discriminant of the other folds."""
    answers = Answers.none_yet(labels, num_classes)
    folds = make_folds(labels, groups)
    for fold, rest in zip(folds, moments_without_each(features, labels, num_classes, folds), strict=True):
        classifier = FoldClassifier.of(rest, shrinkage)
        for rows in fold.evaluated.split(CHUNK):
            answers.fill(rows, Answers.of(classifier.logits(features[rows]), labels[rows]))
    return answers
