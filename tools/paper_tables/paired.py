"""The difference between two arms that were trained with the same seeds, and scored on the same photographs.

Shapes: S seeds, N photographs.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats


class Difference(NamedTuple):
    """In points of top-1, with its 95% interval."""

    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.mean:+.1f} ({self.low:+.1f} to {self.high:+.1f})"


def paired_difference(ours: Sequence[str], theirs: Sequence[str]) -> Difference:
    """From each seed's 1s and 0s, in the same order of seeds for both arms.

    Seeds and photographs are crossed random effects. Each one's standard error is widened by the t quantile of its own
    degrees of freedom, as in Banerjee's interval: a bootstrap or Satterthwaite's rule covers too little with so few
    seeds. With one seed, the interval is over the photographs only.
    """
    a, b = (np.array([np.frombuffer(run.encode(), "S1") == b"1" for run in runs], int) for runs in (ours, theirs))
    if a.shape != b.shape:
        raise ValueError(f"The arms' seeds and photographs must pair up, but they are {a.shape} and {b.shape}.")
    differences = 100.0 * (a - b)  # (S,N)
    seeds, photographs = differences.shape
    mean = float(differences.mean())
    if photographs == 1:
        return Difference(mean, -100.0, 100.0)

    by_seed, by_photograph = differences.mean(1), differences.mean(0)
    photograph_variance = by_photograph.var(ddof=1) / photographs
    seed_margin = 0.0
    if seeds > 1:
        seed_margin = _margin(by_seed.var(ddof=1) / seeds, seeds)
        # Both variances hold the noise of a single run on a single photograph, which must count once.
        residuals = differences - by_seed[:, None] - by_photograph + mean
        noise = np.square(residuals).sum() / ((seeds - 1) * (photographs - 1))
        photograph_variance = max(0.0, photograph_variance - noise / differences.size)
    margin = math.hypot(seed_margin, _margin(photograph_variance, photographs))
    return Difference(mean, max(-100.0, mean - margin), min(100.0, mean + margin))


def _margin(variance_of_mean: float, count: int) -> float:
    return float(stats.t.ppf(0.975, count - 1)) * math.sqrt(variance_of_mean)
