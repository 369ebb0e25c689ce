"""Chooses the backbones, their shrinkage and the weights of the stack, by cross-validated log loss.

Shapes: n evaluated photographs, K classes, T terms.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...datasets.groups.nearby import main_axis
from ..evaluation.cross_validation import Fold, FoldClassifier, make_folds
from .stacking import Hyperparameters, Stack, Standardised

SHRINKAGES = (0.05, 0.25, 0.5, 0.7, 0.9)
WORTH_RUNNING = 0.01  # the log loss that a backbone must save, to be run for every prediction
TOO_EASY = 0.97  # the cross-validated accuracy from which too few mistakes are left to tell backbones apart
_SCORES_TO_CHOOSE_ON = 2_000_000  # photographs x classes
CLEAR_GAIN = 3.0  # points, and also two standard errors, for a crop to replace the whole photograph
NAME_WORTH = 10  # photographs. Each class without any draws the weights this far towards the names alone.
NAMES_HELP = 0.1  # the weight from which the names can outvote a label
FEW_LABELS = 200  # With more, and photographs of every class, a correction only makes the scores less calibrated.
_LEAST_WEIGHT, _MOST_WEIGHT = 0.05, 30.0  # of a backbone that is used


class _Calibration(NamedTuple):
    log_loss: float
    accuracy: float
    factors: list[float]


def choose(stack: Stack, folds: list[Fold], groups: Tensor) -> Hyperparameters:
    """Every class counts alike. The stack's backbones are in order of their cost, the cheapest first."""
    photographed = stack.of_photographed_classes()
    by_name_alone = stack.num_classes - photographed.num_classes if stack.reader else 0
    chosen = _validated(photographed, folds, groups, by_name_alone > 0) if folds else _unvalidated(photographed)
    pseudo_count = NAME_WORTH * by_name_alone
    share = pseudo_count / (pseudo_count + len(stack.labels))
    chosen = chosen.scaled(1 - share)
    chosen.names_weight += share
    chosen.is_corrected = by_name_alone > 0 or (chosen.names_weight > NAMES_HELP and len(stack.labels) <= FEW_LABELS)
    return chosen


def _validated(stack: Stack, folds: list[Fold], groups: Tensor, needs_names: bool) -> Hyperparameters:
    chosen, accuracy = _choose_on(stack, folds, needs_names)
    if accuracy < TOO_EASY or not (halves := unlike_halves(stack, groups)):
        return chosen

    # Select on both kinds of fold, and calibrate on the ordinary ones.
    chosen, _ = _choose_on(stack, folds + halves, needs_names)
    rows, logits = zip(*stack.held_out_logits(_subsampled(folds, stack.num_classes), chosen), strict=True)
    calibrated = _calibrate([torch.cat(logits)], [_LEAST_WEIGHT], stack.labels[torch.cat(rows)])
    return chosen.scaled(calibrated.factors[0])


def _unvalidated(stack: Stack) -> Hyperparameters:
    """For too few photographs to leave any out: an even blend, and cautious scores.

    They can still test the names, which learn nothing from them. The names weigh as their odds of being right, up to 1.
    """
    names_weight = 0.0
    if stack.reader:
        right = int((stack.names.logits(stack.data.features).argmax(1) == stack.labels).sum())
        by_chance = len(stack.labels) / stack.num_classes
        names_weight = min(1.0, max(0.0, (right - by_chance) / (len(stack.labels) - right + 1)))
    backbones = list(stack.data.channels)
    weight = max(_LEAST_WEIGHT, (1 - names_weight) / len(backbones))
    return Hyperparameters(dict.fromkeys(backbones, weight), dict.fromkeys(backbones, 0.7), names_weight)


def crop_is_clearly_better(whole: Tensor, cropped: Tensor, labels: Tensor, groups: Tensor) -> bool:
    """From one backbone's embeddings (N,C) at two framings. It must win the harder test, and not lose the other."""
    stacks = [Stack.of(Standardised.of({"": each}), labels, int(labels.max()) + 1, {}) for each in (whole, cropped)]
    settings = Hyperparameters({"": 1.0}, {"": 0.5})

    def gains(folds: list[Fold]) -> Tensor:
        """For each evaluated photograph: 1 where only the crop is right, -1 where only the whole is, or 0."""
        before, after = (stack.cross_validate(folds, settings).predicted for stack in stacks)
        return ((after == labels).double() - (before == labels).double())[before >= 0]

    harder, ordinary = gains(unlike_halves(stacks[0], groups)), gains(make_folds(labels, groups))
    wins = 100 * harder.mean() >= CLEAR_GAIN and harder.sum() >= 2 * harder.norm()
    loses = ordinary.sum() < -2 * ordinary.norm()
    return bool(wins and not loses)


def unlike_halves(stack: Stack, groups: Tensor) -> list[Fold]:
    """A harder test: each class is cut in two where its groups differ most, and each half is evaluated by the other."""
    features, labels = stack.data.features.numpy(), stack.labels
    side_of_group = torch.zeros(int(groups.max()) + 1, dtype=torch.bool)
    for rows in labels.argsort(stable=True).split(labels.bincount().tolist()):
        if len(rows) > 1:
            place = torch.from_numpy(features[rows.numpy()] @ main_axis(features[rows.numpy()]))
            numbers, group_of = groups[rows].unique(return_inverse=True)
            mean_place = group_of.bincount(place) / group_of.bincount()
            side_of_group[numbers] = mean_place > mean_place[group_of].median()

    folds = []
    for side in False, True:
        is_left_out = side_of_group[groups] == side
        remains = labels[~is_left_out].bincount(minlength=stack.num_classes) > 0
        rows = is_left_out.nonzero()[:, 0]
        if remains.sum() > 1 and remains[labels[rows]].any():
            folds.append(Fold(rows, rows[remains[labels[rows]]]))
    return folds


def _choose_on(stack: Stack, folds: list[Fold], needs_names: bool) -> tuple[Hyperparameters, float]:
    """With their accuracy on those folds, from 0 to 1."""
    folds = _subsampled(folds, stack.num_classes)
    rows = torch.cat([fold.evaluated for fold in folds])
    labels = stack.labels[rows]
    backbones = list(stack.data.channels)

    shrinkages, logits = {}, {}
    for backbone in backbones:
        tried = _held_out_logits(stack, backbone, folds)
        losses = {shrinkage: _calibrate([tried[shrinkage]], [_LEAST_WEIGHT], labels).log_loss for shrinkage in tried}
        shrinkages[backbone] = min(losses, key=losses.__getitem__)
        logits[backbone] = tried[shrinkages[backbone]]

    candidates = []
    for size in range(1, len(backbones) + 1):
        for used in itertools.combinations(backbones, size):
            scores, least = [logits[backbone] for backbone in used], [_LEAST_WEIGHT] * size
            if stack.reader in used:
                scores.append(stack.names.logits(stack.data.features[rows]))
                least.append(0.0)
            elif needs_names:
                continue
            best = _calibrate(scores, least, labels)
            chosen = Hyperparameters(
                weights=dict(zip(used, best.factors[:size], strict=True)),
                shrinkages={backbone: shrinkages[backbone] for backbone in used},
                names_weight=best.factors[-1] if stack.reader in used else 0.0,
            )
            candidates.append((best.log_loss + _price_of_running(used, backbones), (chosen, best.accuracy)))
    return min(candidates, key=lambda candidate: candidate[0])[1]


def _subsampled(folds: list[Fold], num_classes: int) -> list[Fold]:
    """A sample of each fold, so that the scores to choose on fit in memory."""
    budget = min(5000, max(500, _SCORES_TO_CHOOSE_ON // num_classes))
    step = 1 + sum(len(fold.evaluated) for fold in folds) // (budget + 1)
    random = torch.Generator().manual_seed(0)
    shuffled = [fold.evaluated[torch.randperm(len(fold.evaluated), generator=random)] for fold in folds]
    return [Fold(fold.left_out, evaluated[::step]) for fold, evaluated in zip(folds, shuffled, strict=True)]


def _held_out_logits(stack: Stack, backbone: str, folds: list[Fold]) -> dict[float, Tensor]:
    """By shrinkage: (n,K), in the order of the folds."""
    features = stack.data.of_backbone(backbone)
    by_fold: dict[float, list[Tensor]] = {shrinkage: [] for shrinkage in SHRINKAGES}
    for fold, rest in zip(folds, stack.moments_without_each(backbone, folds), strict=True):
        for shrinkage in SHRINKAGES:
            by_fold[shrinkage].append(FoldClassifier.of(rest, shrinkage).logits(features[fold.evaluated]))
    return {shrinkage: torch.cat(logits) for shrinkage, logits in by_fold.items()}


def _price_of_running(used: Sequence[str], backbones: list[str]) -> float:
    """Each further backbone must pay its way, and of two that tie, the cheaper is taken."""
    return WORTH_RUNNING * sum(1 + backbones.index(backbone) / 2 for backbone in used)


def _calibrate(scores: list[Tensor], least: list[float], labels: Tensor) -> _Calibration:
    """The factors on some scores (n,K) whose sum has the least log loss, with every class weighing the same."""
    from scipy.optimize import minimize

    terms = torch.stack(scores).double()  # (T,n,K)
    weights = 1 / labels.bincount()[labels].double()
    weights /= weights.sum()
    smoothing = 1 / (len(labels) + 2)  # Platt's: see fit_temperature
    of_labels = terms[:, torch.arange(len(labels)), labels]
    under_targets = ((1 - smoothing) * of_labels + smoothing * terms.mean(2)) @ weights  # (T,)

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        factors = torch.from_numpy(values)
        logits = torch.tensordot(factors, terms, 1)
        loss = logits.logsumexp(1) @ weights - factors @ under_targets
        under_predictions = terms.flatten(1) @ (logits.softmax(1) * weights[:, None]).flatten()
        return float(loss), (under_predictions - under_targets).numpy()

    start = np.array([1.0 if low else 0.0 for low in least])
    bounds = [(low, _MOST_WEIGHT) for low in least]
    best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-6)
    is_right = torch.tensordot(torch.from_numpy(best.x), terms, 1).argmax(1) == labels
    return _Calibration(float(best.fun), float(is_right.double() @ weights), best.x.tolist())
