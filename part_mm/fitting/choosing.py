"""Chooses the blend of the backbones, the penalty and the weight of the names, by cross-validated log loss.

Shapes: n photographs in the sample, K classes, P penalties.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..evaluation.cross_validation import Hyperparameters, NameClassifier, can_be_judged, channel_scale, groups_to_judge
from ..layers.ridge import Ridge

PENALTIES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)  # on features whose mean squared length is 1
WORTH_RUNNING = 0.01  # the log loss that a backbone must save, to be run for every prediction
_SCORES_TO_CHOOSE_ON = 2_000_000  # photographs x classes
_BLEND_STEPS = 4


class _Sample(NamedTuple):
    groups: list[Tensor]  # the rows of each
    most_of_a_group: int  # that are scored


class _Calibration(NamedTuple):
    log_loss: float
    sharpness: float
    names_weight: float


def choose(ridge: Ridge, widths: Sequence[int], groups: Tensor, names: NameClassifier | None) -> Hyperparameters | None:
    """Every class counts alike. None if no photograph can be judged.

    `widths` gives the backbones in order of their cost, the cheapest first.
    """
    judged = can_be_judged(ridge.labels, groups)
    if not judged.any():
        return None
    sample = _sample(groups_to_judge(groups, judged), len(ridge.labels), ridge.num_classes)

    costs: dict[Hyperparameters, float] = {}
    for blend in _blends(len(widths)):
        batches = list(ridge.held_out(sample.groups, channel_scale(blend, widths), PENALTIES, sample.most_of_a_group))
        rows = torch.cat([rows for rows, _ in batches])
        scores = torch.cat([scores for _, scores in batches], 1)[:, judged[rows]]  # (P,n,K)
        rows = rows[judged[rows]]
        name_scores = torch.zeros_like(scores[0])
        if names and blend[names.backbone]:
            name_scores = names.scores(ridge.features[rows])
        for penalty, ridge_scores in zip(PENALTIES, scores, strict=True):
            best = _calibrate(ridge_scores, name_scores, ridge.labels[rows], ridge.weights[rows])
            candidate = Hyperparameters(blend, penalty, best.sharpness, best.names_weight)
            costs[candidate] = best.log_loss + _price_of_running(blend)
    return min(costs, key=costs.__getitem__)


def unvalidated(backbones: int, num_classes: int) -> Hyperparameters:
    """For data with too few photographs to choose on: an even blend, and cautious scores."""
    return Hyperparameters(blend=(1 / backbones,) * backbones, penalty=1.0, sharpness=2 * math.log(9 * num_classes))


def _sample(groups: list[Tensor], photographs: int, num_classes: int) -> _Sample:
    """Whole groups at random, until they hold enough photographs to choose on."""
    budget = min(5000, max(500, _SCORES_TO_CHOOSE_ON // num_classes))
    most_of_a_group = budget if photographs <= budget else budget // 8
    random = torch.Generator().manual_seed(0)
    sampled, size = [], 0
    for index in torch.randperm(len(groups), generator=random).tolist():
        rows = groups[index]
        sampled.append(rows[torch.randperm(len(rows), generator=random)])
        size += min(len(rows), most_of_a_group)
        if size >= budget:
            break
    return _Sample(sampled, most_of_a_group)


def _blends(backbones: int) -> Iterator[tuple[float, ...]]:
    """Every way to share the weight in quarters."""
    for steps in itertools.product(range(_BLEND_STEPS + 1), repeat=backbones):
        if sum(steps) == _BLEND_STEPS:
            yield tuple(step / _BLEND_STEPS for step in steps)


def _price_of_running(blend: tuple[float, ...]) -> float:
    """Each further backbone must pay its way, and of two that tie, the cheaper is taken."""
    return WORTH_RUNNING * sum(1 + position / 2 for position, weight in enumerate(blend) if weight)


def _calibrate(ridge_scores: Tensor, name_scores: Tensor, labels: Tensor, weights: Tensor) -> _Calibration:
    """The factors on both scores (n,K) that give the least weighted log loss."""
    from scipy.optimize import minimize

    terms = torch.stack([ridge_scores, name_scores]).float()  # (2,n,K)
    weights = (weights / weights.sum()).float()
    smoothing = 1 / (len(labels) + 2)  # Platt's: see fit_temperature
    of_labels = terms[:, torch.arange(len(labels)), labels]
    under_targets = ((1 - smoothing) * of_labels + smoothing * terms.mean(2)) @ weights  # (2,)

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        factors = torch.from_numpy(values).float()
        logits = torch.tensordot(factors, terms, 1)
        loss = logits.logsumexp(1) @ weights - factors @ under_targets
        under_predictions = (logits.softmax(1) * terms).sum(2) @ weights
        return float(loss), (under_predictions - under_targets).double().numpy()

    # The lower bound keeps the photographs in the answer even where they have not shown that they help.
    bounds = [(1, 300), (0, 30)]
    best = minimize(loss_and_gradient, np.array([8.0, 0.0]), jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-5)
    return _Calibration(float(best.fun), float(best.x[0]), float(best.x[1]))
