"""Top-1 with an interval that counts a group of photographs for what it is worth."""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from ...evaluation.accuracy import mean_recall, on_mean_recall

_FEW_GROUPS_A_CLASS = 5
_PSEUDO_GROUPS = 2  # as Agresti and Coull add two failures
# A split cuts through bursts beyond doubt when this share of it has a next frame in training, and it scores this many
# points above the grouped figure. Separate shoots of the shared sets have up to 2.4% of next frames.
_MANY_NEXT_FRAMES, _CLEAR_LEAD = 0.1, 3.0
_PSEUDO_COUNT = 60  # A smaller split counts as this large, so that one frame weighs little.


@dataclass
class Accuracy:
    """In percent."""

    top1: float
    low: float  # of the 95% interval
    high: float
    mean_recall: float
    photographs: int
    groups: int

    @classmethod
    def of(cls, labels: np.ndarray, predicted: np.ndarray, groups: np.ndarray) -> "Accuracy":
        right = labels == predicted
        groups = np.unique(groups, return_inverse=True)[1]
        low, high = _interval(float(right.mean()), effective_count(right, groups))
        top1 = 100 * float(right.mean())
        return cls(top1, 100 * low, 100 * high, mean_recall(labels, right), len(labels), int(groups.max()) + 1)

    def is_clearly_below(self, other: "Accuracy") -> bool:
        """By more than the two intervals allow for together, which is Newcombe's test."""
        return other.top1 - self.top1 > math.hypot(self.high - self.top1, other.top1 - other.low)

    def __str__(self) -> str:
        words = f"{self.top1:.1f} (95% interval {self.low:.1f} to {self.high:.1f})"
        if remark := on_mean_recall(self.top1, self.mean_recall):
            words += f". {remark}"
        return words


def flattery(in_bursts: int, scored: int, top1: float, grouped_top1: float | None) -> float:
    """From 0 to 1, how sure it is that a split's `top1` is too good. From a half on, the grouped figure leads.

    `grouped_top1` is from folds or a hold-out of whole groups.
    """
    many = min(1, in_bursts / max(scored, _PSEUDO_COUNT) / _MANY_NEXT_FRAMES)
    higher = 1 if grouped_top1 is None else np.clip((top1 - grouped_top1) / _CLEAR_LEAD, 0, 1)
    return float(many * higher)


def on_cut_bursts(in_bursts: int, scored: int, top1: float, grouped_top1: float | None) -> str:
    """Why a split's `top1` is too good, or nothing."""
    if flattery(in_bursts, scored, top1, grouped_top1) < 0.5:
        return ""
    reason = (
        f"The split cuts through bursts: {in_bursts:,} of its {scored:,} photographs are all but the same as a "
        f"training one, so its top-1 of {top1:.1f} is too good."
    )
    if grouped_top1 is None:
        return f"{reason} Split the photographs by shoot, or put them all into training."
    return f"{reason} Expect the {grouped_top1:.1f} of photographs whose whole burst was kept from training."


def leading(split: Accuracy, grouped: Accuracy, in_bursts: int) -> tuple[Accuracy, bool]:
    """The figure to lead with, and whether it is the `grouped` one.

    The more the split flatters, the further its interval reaches down to the grouped one's. Past a half, the grouped
    figure leads, and the top of the interval comes down in turn. So no one photograph makes the interval jump.
    """
    weight = flattery(in_bursts, split.photographs, split.top1, grouped.top1)
    low = float(np.interp(weight, [0, 0.5], [split.low, grouped.low]))
    high = float(np.interp(weight, [0.5, 1], [split.high, grouped.high]))
    return replace(grouped if weight >= 0.5 else split, low=low, high=high), weight >= 0.5


def wilson_interval(share: float, count: float, tail: float = 0.025) -> tuple[float, float]:
    z = NormalDist().inv_cdf(1 - tail)
    middle = share + z**2 / (2 * count)
    half_width = z * math.sqrt(share * (1 - share) / count + z**2 / (4 * count**2))
    return max(0.0, (middle - half_width) / (1 + z**2 / count)), min(1.0, (middle + half_width) / (1 + z**2 / count))


def lower_bound(share: float, count: float, risk: float = 0.05) -> float:
    """Clopper and Pearson's exact one, which the truth is below with a chance of at most `risk`."""
    from scipy.special import betaincinv

    return float(betaincinv(share * count, (1 - share) * count + 1, risk)) if share else 0.0


def _interval(share: float, count: float) -> tuple[float, float]:
    """Wilson's, which alone is too narrow within a few answers of 0 or 1. There the exact bound widens it."""
    low, high = wilson_interval(share, count)
    return min(low, lower_bound(share, count)), max(high, 1 - lower_bound(1 - share, count))


def effective_count(right: np.ndarray, groups: np.ndarray) -> float:
    """How many independent photographs would tell as much: the count over the design effect of the groups.

    The design effect is the variance between groups over that of independent answers. It runs from 1 to the size of a
    typical photograph's group, where each group answers as one. A few mistakes cannot show which it is, so both
    variances get a pseudo-count of groups that are wholly wrong. Without that, a first mistake would make us surer.
    """
    sizes = np.bincount(groups)
    typical_size = np.square(sizes).sum() / len(right)
    share = right.mean()
    between_groups = np.square(np.bincount(groups, right) - share * sizes).sum() + _PSEUDO_GROUPS * typical_size**2
    if_independent = len(right) * share * (1 - share) + _PSEUDO_GROUPS * typical_size
    return float(len(right) / np.clip(between_groups / if_independent, 1, typical_size))


def can_be_scored(labels: np.ndarray, groups: np.ndarray, is_judged: np.ndarray) -> bool:
    """Whether the photographs that cross-validation can judge stand for the whole training set."""
    classes = len(np.unique(labels))
    if 2 * len(np.unique(labels[is_judged])) < classes:
        return False
    # Beside a large group, a few small ones are often more frames of the same burst.
    return 2 * is_judged.sum() >= len(labels) or len(np.unique(groups[is_judged])) >= _FEW_GROUPS_A_CLASS * classes
