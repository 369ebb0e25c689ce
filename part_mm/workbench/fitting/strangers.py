"""Prepares the answer "unknown" from the training photographs alone: how to measure a distance, and the threshold.

Shapes: N photographs, D channels of all the backbones, K classes.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from ...evaluation.discriminant import Moments
from ..evaluation.cross_validation import Fold, moments_without_each
from ..evaluation.familiarity import Familiarity, Spread, calibrated, log_distance, spread_of

MOST_HELD_OUT = 5000
CLEARLY_BETTER = 0.02  # in AUROC, to replace the usual way. A smaller lead is often noise
_STRANGERS_ONE_IN = 4  # classes


def fit_familiarity(
    embeddings: Tensor, widths: Sequence[int], labels: Tensor, num_classes: int, folds: list[Fold]
) -> Familiarity:
    """From embeddings (N,D), whose backbones have those `widths`. It uses all, or one that separates better."""
    width = sum(widths)
    backbones = [slice(0, width)]
    if len(widths) > 1:
        backbones += [slice(sum(widths[:i]), sum(widths[: i + 1])) for i in range(len(widths))]
    step = 1 + sum(len(fold.evaluated) for fold in folds) // MOST_HELD_OUT
    folds = [Fold(fold.left_out, fold.evaluated[::step]) for fold in folds]

    separations = torch.tensor([_separation(embeddings[:, each], labels, num_classes, folds) for each in backbones])
    separations[0] += CLEARLY_BETTER
    channels = backbones[int(separations.argmax())]
    chosen = embeddings[:, channels]
    held_out = [torch.zeros(0)]
    for fold, rest in zip(folds, moments_without_each(chosen, labels, num_classes, folds), strict=True):
        held_out.append(log_distance(chosen[fold.evaluated], spread_of(rest)))

    # The other channels get no weight.
    of_channels = spread_of(Moments.of(chosen, labels, num_classes))
    spread = Spread(torch.zeros(width, width), torch.zeros(num_classes, width))
    spread.whitening[channels, channels] = of_channels.whitening
    spread.centres[:, channels] = of_channels.centres
    return calibrated(spread, torch.cat(held_out))


def _separation(embeddings: Tensor, labels: Tensor, num_classes: int, folds: list[Fold]) -> float:
    """The chance that a stranger lies further out than a known photograph, or AUROC.

    With each fold, some whole classes are left out too. Their photographs are the strangers.
    """
    whole = Moments.of(embeddings, labels, num_classes)
    by_fold = []
    for turn, fold in enumerate(folds):
        is_stranger = (labels + turn) % _STRANGERS_ONE_IN == 0
        known = fold.evaluated[~is_stranger[fold.evaluated]]
        strangers = is_stranger.nonzero()[:, 0]
        left_out = torch.cat([fold.left_out, strangers]).unique()
        rest = whole - Moments.of(embeddings, labels, num_classes, left_out)
        if not len(known) or not len(strangers) or rest.counts.count_nonzero() < 2:
            continue
        sample = strangers[:: 1 + len(strangers) * len(folds) // MOST_HELD_OUT]
        by_fold.append(_auroc(embeddings[known], embeddings[sample], spread_of(rest)))
    return sum(by_fold) / max(1, len(by_fold))


def _auroc(known: Tensor, strangers: Tensor, spread: Spread) -> float:
    is_further = log_distance(strangers, spread)[:, None] > log_distance(known, spread)
    return float(is_further.float().mean())
