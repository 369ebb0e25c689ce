"""How like the training photographs an embedding is: its Mahalanobis distance to the nearest class.

Shapes: N photographs, D channels, K classes.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from .discriminant import Moments
from .ridge import CHUNK

UNKNOWN_BELOW = 0.05
SHRINKAGE = 3.0  # in mean variances. Few photographs settle only the strongest directions.
FOLDS = 10
MOST_HELD_OUT = 5000


class Spread(NamedTuple):
    whitening: Tensor  # (D,D)
    centres: Tensor  # (K,D), whitened


class Familiarity(NamedTuple):
    spread: Spread
    scale: Tensor  # (2,): the middle and the width of the sigmoid
    has_threshold: bool  # There were enough held-out photographs to place the threshold of "unknown".


def spread_of(moments: Moments) -> Spread:
    """A class without photographs takes another's centre, so that it is never the nearer."""
    means = moments.sums / moments.counts.clamp(min=1)[:, None]
    within = (moments.products - means.T @ moments.sums) / moments.counts.sum()
    within.diagonal().add_(SHRINKAGE * within.diagonal().mean().clamp(min=1e-3 / len(within)))
    whitening = torch.linalg.solve_triangular(
        torch.linalg.cholesky(within), torch.eye(len(within)).double(), upper=False
    ).T
    means = torch.where(moments.counts[:, None] > 0, means, means[moments.counts.argmax()])
    return Spread(whitening.float(), (means @ whitening).float())


def log_distance(embeddings: Tensor, spread: Spread) -> Tensor:  # (N,D) -> (N,)
    x = embeddings @ spread.whitening
    squares = (x * x).sum(1, keepdim=True) - 2 * x @ spread.centres.T + (spread.centres * spread.centres).sum(1)
    return squares.amin(1).clamp(min=1e-3).log()


def familiarity(log_distances: Tensor, scale: Tensor) -> Tensor:
    """From 0 to 1: about the share of known photographs that lie further out."""
    return torch.sigmoid((scale[0] - log_distances) / scale[1])


def fit_familiarity(embeddings: Tensor, labels: Tensor, groups: Tensor, num_classes: int) -> Familiarity:
    """From the training photographs alone. Each is measured as if it and its group had not been learned from."""
    whole = moments_of(embeddings, labels, torch.arange(len(labels)), num_classes)

    # Groups are dealt out in the order of their classes, so that each class is spread over the folds.
    class_of_group = labels.new_zeros(int(groups.max()) + 1).scatter_(0, groups, labels)
    fold_of_group = class_of_group.argsort(stable=True).argsort() % FOLDS
    distances = [torch.zeros(0)]
    for fold in range(FOLDS):
        rows = (fold_of_group[groups] == fold).nonzero()[:, 0]
        rest = whole - moments_of(embeddings, labels, rows, num_classes)
        rows = rows[rest.counts[labels[rows]] > 0]  # those whose class the rest still shows
        if len(rows):
            sample = rows[:: 1 + FOLDS * len(rows) // MOST_HELD_OUT]
            distances.append(log_distance(embeddings[sample], spread_of(rest)))
    return calibrated(spread_of(whole), torch.cat(distances))


def moments_of(embeddings: Tensor, labels: Tensor, rows: Tensor, num_classes: int) -> Moments:
    moments = Moments(num_classes, embeddings.shape[1])
    for chunk in rows.split(CHUNK):
        moments.add(embeddings[chunk], labels[chunk])
    return moments


def calibrated(spread: Spread, held_out: Tensor) -> Familiarity:
    """The scale gives 0.5 to the median of the `held_out` log distances, and `UNKNOWN_BELOW` to the 95th percentile."""
    if not len(held_out):
        everything_is_familiar = torch.tensor([math.log(1e3 * len(spread.whitening)), 1.0])
        return Familiarity(spread, everything_is_familiar, False)
    distances = held_out.sort().values
    rank = math.ceil((len(distances) + 1) * (1 - UNKNOWN_BELOW))  # conformal: a new one is nearer 95% of the time
    median = distances.median()
    edge = distances[min(rank, len(distances)) - 1]
    width = ((edge - median) / math.log(1 / UNKNOWN_BELOW - 1)).clamp(min=0.02)
    return Familiarity(spread, torch.stack([median, width]), rank <= len(distances))
