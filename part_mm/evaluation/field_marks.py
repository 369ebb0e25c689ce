"""Whether a part tells two classes apart, by cross-validation on what the backbone makes of that part alone."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import torch

from ..layers.ridge import Ridge
from .cross_validation import Hyperparameters, cross_validate

PENALTY = 1.0  # fixed: choosing it on so few photographs would flatter the score
FEWEST = 5  # groups of each class
TELLING = 70.0  # the accuracy from which a part is worth a look


@dataclass
class Mark:
    part: int  # from 1
    accuracy: float  # the mean of the two classes' recall, in percent
    low: float  # its lower bound, allowing for the number of parts that were tried
    photographs: int
    typical: tuple[list[int], list[int]]  # each class's rows, the clearest first

    @property
    def tells(self) -> bool:
        return self.low > 50 and self.accuracy >= TELLING


def judge_part(
    part: int, descriptors: np.ndarray, sides: np.ndarray, groups: np.ndarray, parts_tried: int
) -> Mark | None:
    """From its descriptors (n,C) in photographs of class 0 and class 1. None where either has too few to tell."""
    groups_of_side = [len(set(groups[sides == side])) for side in (0, 1)]
    if min(groups_of_side) < FEWEST:
        return None
    margins = _cross_validated_margins(descriptors, sides, groups)
    accuracy = float(np.mean([(margins[sides == side] > 0).mean() for side in (0, 1)]))

    # A burst counts once, and the smaller class limits what is known.
    effective_count = 4 / sum(1 / count for count in groups_of_side)
    low = _wilson_lower_bound(accuracy, effective_count, 0.025 / parts_tried)
    clearest_first = np.argsort(-margins).tolist()
    typical = [row for row in clearest_first if sides[row] == 0], [row for row in clearest_first if sides[row] == 1]
    return Mark(part, 100 * accuracy, 100 * low, len(sides), typical)


def _cross_validated_margins(descriptors: np.ndarray, sides: np.ndarray, groups: np.ndarray) -> np.ndarray:
    features = torch.from_numpy(descriptors).float()
    features = features - features.mean(0)
    features = features / features.square().sum(1).mean().sqrt().clamp(min=1e-6)
    left, values, _ = torch.linalg.svd(features, full_matrices=False)
    features = left * values  # the same products, in no more channels than photographs

    ridge = Ridge(features, torch.from_numpy(sides).long(), 2)
    numbered_groups = torch.from_numpy(np.unique(groups, return_inverse=True)[1])
    fixed = Hyperparameters(blend=(1.0,), penalty=PENALTY, sharpness=1.0)
    return cross_validate(ridge, [features.shape[1]], numbered_groups, fixed).margin.numpy()


def _wilson_lower_bound(share: float, count: float, tail: float) -> float:
    z = NormalDist().inv_cdf(1 - tail)
    half_width = z * math.sqrt(share * (1 - share) / count + z**2 / (4 * count**2))
    return (share + z**2 / (2 * count) - half_width) / (1 + z**2 / count)
