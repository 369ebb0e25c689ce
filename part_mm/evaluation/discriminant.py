"""Linear discriminant analysis (LDA): the linear classifier that follows from class means and their shared spread."""

import math

import torch
from torch import Tensor

CHUNK = 1024  # rows that are worked on at once
NOISE = 1.0  # So many images settle half of a mean's squared distance from the others.


class Moments:
    """Running sums over embeddings, whose size does not grow with the number of images."""

    def __init__(self, num_classes: int, channels: int) -> None:
        self.counts = torch.zeros(num_classes, dtype=torch.float64)
        self.sums = torch.zeros(num_classes, channels, dtype=torch.float64)
        self.products = torch.zeros(channels, channels, dtype=torch.float64)

    @classmethod
    def of(cls, embeddings: Tensor, labels: Tensor, num_classes: int, rows: Tensor | None = None) -> "Moments":
        """Of all the embeddings (N,C), or of some `rows`."""
        moments = cls(num_classes, embeddings.shape[1])
        for chunk in (torch.arange(len(labels)) if rows is None else rows).split(CHUNK):
            moments.add(embeddings[chunk], labels[chunk])
        return moments

    def add(self, embeddings: Tensor, labels: Tensor) -> None:  # (B,C), (B,)
        embeddings, labels = embeddings.cpu().double(), labels.cpu()
        self.counts += labels.bincount(minlength=len(self.counts))
        self.sums.index_add_(0, labels, embeddings)
        self.products += embeddings.T @ embeddings

    def __sub__(self, other: "Moments") -> "Moments":
        rest = Moments(0, 0)
        rest.counts = self.counts - other.counts
        rest.sums = self.sums - other.sums
        rest.products = self.products - other.products
        return rest


def discriminant(moments: Moments, shrinkage: float) -> tuple[Tensor, Tensor]:
    """Weight (K,C) and bias (K,), with every class equally likely. A class without images never wins.

    `shrinkage` draws the covariance towards a multiple of the identity, since few images cannot settle it.
    """
    seen, total = moments.counts > 0, moments.counts.sum()
    means = moments.sums / moments.counts.clamp(min=1)[:, None]
    within = (moments.products - means.T @ moments.sums) / total  # (C,C)
    variance = within.diagonal().mean().clamp(min=1e-6)  # one image a class has no spread
    covariance = (1 - shrinkage) * within + shrinkage * variance * torch.eye(len(within))
    centre = means[seen].mean(0)
    offsets = (means - centre) * seen[:, None]
    weight = torch.cholesky_solve(offsets.T, torch.linalg.cholesky(covariance)).T
    distances = (weight * offsets).sum(1)  # squared, from the centre
    # The mean of few images lies further out than its class does. Uncorrected, a class of one would never win.
    own_distances = distances * moments.counts / (moments.counts + NOISE)
    bias = torch.where(seen, -weight @ centre - own_distances / 2, -100 * distances.max())
    # LDA is far too sure. A class's mean leads the average class by the mean distance: make that lead the one that
    # label smoothing of 0.1 asks for, which the hold-out's temperature then refines.
    scale = math.log(9 * len(means) + 1) / distances[seen].mean().clamp(min=1e-6)
    return scale * weight, scale * bias
