"""Ridge regression on one-hot labels, and what it would predict for a group of photographs that it had not seen.

Shapes: N photographs, D channels, K classes, P penalties. Memory grows with N x D, and never with N x N or N x K.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

CHUNK = 1024


class Sums(NamedTuple):
    """Weighted, over rows [x, 1]."""

    products: Tensor  # (D+1,D+1)
    by_class: Tensor  # (D+1,K)


class _Eigenbasis(NamedTuple):
    """The problem on the axes of the features' covariance, where each penalty is a division."""

    total_weight: Tensor
    mean: Tensor  # (D,) of the features
    prior: Tensor  # (K,) the mean of the one-hot labels
    axes: Tensor  # (D,D), with the blend's scale
    targets: Tensor  # (D,K): the covariance of each axis with the labels
    inverses: Tensor  # (P,D): 1 / (eigenvalue + penalty)


def balancing_weights(labels: Tensor) -> Tensor:
    """Every class weighs the same, and the mean photograph weighs 1."""
    counts = labels.bincount().double()
    return len(labels) / ((counts > 0).sum() * counts[labels])


class Ridge:
    """Minimises sum_i w_i |y_i - W (scale * x_i) - b|^2 + penalty |W|^2, with a class's w_i adding up alike.

    `scale` (D,) is how backbones are blended. A channel at 0 is left out.
    """

    def __init__(self, features: Tensor, labels: Tensor, num_classes: int) -> None:
        self.features, self.labels, self.num_classes = features, labels, num_classes
        self.weights = balancing_weights(labels)
        self.sums = self._sums(torch.arange(len(labels)))

    def solve(self, scale: Tensor, penalty: float, sums: Sums | None = None) -> tuple[Tensor, Tensor]:
        """Weight (K,D) on the unscaled features, and bias (K,)."""
        products, by_class = sums or self.sums
        scale = torch.cat([scale.double(), torch.ones(1)])
        penalised = scale[:, None] * products * scale
        penalised.diagonal()[:-1].add_(penalty)
        solution = scale[:, None] * torch.linalg.solve(penalised, scale[:, None] * by_class)
        return solution[:-1].T, solution[-1]

    def held_out(
        self, groups: Sequence[Tensor], scale: Tensor, penalties: Sequence[float], most: int | None = None
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Rows (n,), and their scores (P,n,K) from the classifier of all rows but their group's.

        Of a group larger than D, only the first `most` rows are scored.
        """
        largest_in_closed_form = max(int((scale > 0).sum()), 64)  # Past this, solving again is cheaper.
        small = [group for group in groups if len(group) <= largest_in_closed_form]
        large = [group for group in groups if len(group) > largest_in_closed_form]
        basis = self._eigenbasis(scale, penalties)
        for batch in _batches(small):
            yield torch.cat(batch), self._held_out_in_closed_form(batch, basis)
        for group in large:
            of_group = self._sums(group)
            rest = Sums(self.sums.products - of_group.products, self.sums.by_class - of_group.by_class)
            solutions = [self.solve(scale, penalty, rest) for penalty in penalties]
            for rows in group[:most].split(CHUNK):
                yield rows, torch.stack([self.features[rows].double() @ weight.T + bias for weight, bias in solutions])

    def _eigenbasis(self, scale: Tensor, penalties: Sequence[float]) -> _Eigenbasis:
        products, by_class = self.sums
        total_weight = products[-1, -1]
        mean = products[-1, :-1] / total_weight
        prior = by_class[-1] / total_weight
        covariance = scale[:, None] * (products[:-1, :-1] - total_weight * mean[:, None] * mean) * scale

        used = scale > 0
        values, vectors = torch.linalg.eigh(covariance[used][:, used])
        axes = torch.zeros(len(scale), len(values), dtype=torch.float64)
        axes[used] = vectors * scale[used, None]
        targets = axes.T @ (by_class[:-1] - total_weight * mean[:, None] * prior)
        inverses = 1 / (values.clamp(min=0) + torch.tensor(penalties, dtype=torch.float64)[:, None])
        return _Eigenbasis(total_weight, mean, prior, axes, targets, inverses)

    def _held_out_in_closed_form(self, groups: list[Tensor], basis: _Eigenbasis) -> Tensor:
        """Leaving a group out multiplies its errors by (I - H)^-1, where H is its block of the hat matrix."""
        rows = torch.cat(groups)
        x = (self.features[rows].double() - basis.mean) @ basis.axes  # (n,D)
        y = F.one_hot(self.labels[rows], self.num_classes).double()
        root_weights = self.weights[rows].sqrt()[:, None]
        inverses = basis.inverses[:, None]  # (P,1,D)
        fitted = (x * inverses) @ basis.targets + basis.prior
        errors = root_weights * (y - fitted)  # (P,n,K)

        # H = factors @ factors.T. The last column is the bias's.
        for_bias = basis.total_weight.rsqrt().expand(len(inverses), len(rows), 1)
        factors = torch.cat([x * inverses.sqrt(), for_bias], 2) * root_weights
        sizes = [len(group) for group in groups]
        held_out_errors = []
        for of_group, error in zip(factors.split(sizes, 1), errors.split(sizes, 1), strict=True):
            size = of_group.shape[1]
            one_less_hat = torch.eye(size) - of_group @ of_group.mT
            held_out_errors.append(error / one_less_hat if size == 1 else torch.linalg.solve(one_less_hat, error))
        return y - torch.cat(held_out_errors, 1) / root_weights

    def _sums(self, rows: Tensor) -> Sums:
        width = self.features.shape[1] + 1
        products, by_class = (torch.zeros(n, width, dtype=torch.float64) for n in (width, self.num_classes))
        for chunk in rows.split(CHUNK):
            x = F.pad(self.features[chunk].double(), (0, 1), value=1.0)
            weighted = self.weights[chunk, None] * x
            products += weighted.T @ x
            by_class.index_add_(0, self.labels[chunk], weighted)
        return Sums(products, by_class.T)


def _batches(groups: Sequence[Tensor]) -> Iterator[list[Tensor]]:
    batch, size = [], 0
    for group in groups:
        batch.append(group)
        size += len(group)
        if size >= CHUNK // 4:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
