"""How like the training photographs an embedding is: its Mahalanobis distance to the nearest class.

A look-alike stranger is ordinary in most directions. It stands out in the span of the class means: the directions in
which the classes differ. So the distance counts those directions more.

Shapes: N photographs, D channels, K classes.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ...evaluation.discriminant import Moments
from .cross_validation import Fold, moments_without_each

UNKNOWN_BELOW = 0.05
FEWEST_HELD_OUT = round(1 / UNKNOWN_BELOW) - 1  # photographs, to place a 95th percentile
SHRINKAGE = 3.0  # in mean variances. Few photographs settle only the strongest directions.
# At 1, the span's directions together count as much as all the directions. Even 0.1 is half blind to a stranger that is
# unlike every class, and so lies outside the span.
SPAN_WEIGHT = 0.02
_MOST_HELD_OUT = 5000


class Spread(NamedTuple):
    whitening: Tensor  # (D,D)
    centres: Tensor  # (K,D), whitened


class Familiarity(NamedTuple):
    spread: Spread
    scale: Tensor  # (2,): the middle and the width of the sigmoid
    held_out: Tensor = torch.zeros(0)  # the log distances that set the scale. A model file does not keep them

    @property
    def has_threshold(self) -> bool:
        return len(self.held_out) >= FEWEST_HELD_OUT


def spread_of(moments: Moments) -> Spread:
    """A class without photographs takes another's centre, so that it is never the nearer."""
    means = moments.sums / moments.counts.clamp(min=1)[:, None]
    within = (moments.products - means.T @ moments.sums) / moments.counts.sum()
    within.diagonal().add_(SHRINKAGE * within.diagonal().mean().clamp(min=1e-3 / len(within)))
    identity = torch.eye(len(within)).double()
    whitening = torch.linalg.solve_triangular(torch.linalg.cholesky(within), identity, upper=False).T
    means = torch.where(moments.counts[:, None] > 0, means, means[moments.counts.argmax()])
    return _stretched(Spread(whitening.float(), (means @ whitening).float()))


def _stretched(spread: Spread) -> Spread:
    """The squared distance gains SPAN_WEIGHT x D / R times its share within the span, which has R directions."""
    _, lengths, directions = torch.linalg.svd(spread.centres - spread.centres.mean(0), full_matrices=False)
    span = directions[lengths > 1e-3 * lengths[0]]  # (R,D)
    gain = math.sqrt(1 + SPAN_WEIGHT * len(spread.whitening) / max(1, len(span))) - 1
    return Spread(*(each + gain * (each @ span.T) @ span for each in spread))


def log_distance(embeddings: Tensor, spread: Spread) -> Tensor:
    """From embeddings (N,D), to the nearest class (N,)."""
    x = embeddings @ spread.whitening
    squares = (x * x).sum(1, keepdim=True) - 2 * x @ spread.centres.T + (spread.centres * spread.centres).sum(1)
    return squares.clamp(min=1e-3).log().amin(1)


def familiarity(distances: Tensor, scale: Tensor) -> Tensor:
    """From log distances, a value from 0 to 1: about the share of known photographs that lie further out."""
    return torch.sigmoid((scale[0] - distances) / scale[1])


def calibrated(spread: Spread, held_out: Tensor) -> Familiarity:
    """The scale gives 0.5 to the median of the `held_out` log distances, and `UNKNOWN_BELOW` to the 95th percentile."""
    if not len(held_out):
        everything_is_familiar = torch.tensor([math.log(1e3 * len(spread.whitening)), 1.0])
        return Familiarity(spread, everything_is_familiar)
    distances = held_out.sort().values
    rank = math.ceil((len(distances) + 1) * (1 - UNKNOWN_BELOW))  # conformal: a new one is nearer 95% of the time
    median = distances.median()
    edge = distances[min(rank, len(distances)) - 1]
    width = ((edge - median) / math.log(1 / UNKNOWN_BELOW - 1)).clamp(min=0.02)
    return Familiarity(spread, torch.stack([median, width]), held_out)


def fit_familiarity(embeddings: Tensor, labels: Tensor, num_classes: int, folds: list[Fold]) -> Familiarity:
    """From training embeddings (N,D) alone. Each fold's distances from the other folds set the scale."""
    step = 1 + sum(len(fold.evaluated) for fold in folds) // _MOST_HELD_OUT
    held_out = [torch.zeros(0)]
    for fold, rest in zip(folds, moments_without_each(embeddings, labels, num_classes, folds), strict=True):
        held_out.append(log_distance(embeddings[fold.evaluated[::step]], spread_of(rest)))
    return calibrated(spread_of(Moments.of(embeddings, labels, num_classes)), torch.cat(held_out))
