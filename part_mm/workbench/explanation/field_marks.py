"""Whether a part tells two classes apart, by cross-validation on what the backbone makes of that part alone."""

from dataclasses import dataclass

import numpy as np
import torch

from ..evaluation.cross_validation import cross_validate
from ..evaluation.intervals import wilson_interval

SHRINKAGE = 0.7  # fixed: choosing it on so few photographs would flatter the score
FEWEST = 5  # groups of each class
TELLING = 70.0  # the accuracy from which a part is worth a look


@dataclass
class Mark:
    accuracy: float  # the mean of the two classes' recall, in percent
    low: float  # its lower bound, allowing for the number of parts that were tried
    clearest_first: list[int]  # the rows

    @property
    def tells(self) -> bool:
        return self.low > 50 and self.accuracy >= TELLING


def judge_part(descriptors: np.ndarray, sides: np.ndarray, groups: np.ndarray, parts_tried: int) -> Mark | None:
    """From its descriptors (n,C) in photographs of class 0 and class 1. None where either has too few to tell."""
    if min(len(set(groups[sides == side])) for side in (0, 1)) < FEWEST:
        return None
    margins = _cross_validated_margins(descriptors, sides, groups)
    judged = [(sides == side) & np.isfinite(margins) for side in (0, 1)]  # not a group that is most of its class
    if not all(rows.any() for rows in judged):
        return None
    accuracy = float(np.mean([(margins[rows] > 0).mean() for rows in judged]))

    # A burst counts once, and the smaller class limits what is known.
    effective_count = 4 / sum(1 / len(set(groups[rows])) for rows in judged)
    low, _ = wilson_interval(accuracy, effective_count, 0.025 / parts_tried)
    clearest_first = np.argsort(-np.nan_to_num(margins, posinf=0)).tolist()
    return Mark(100 * accuracy, 100 * low, clearest_first)


def _cross_validated_margins(descriptors: np.ndarray, sides: np.ndarray, groups: np.ndarray) -> np.ndarray:
    features = torch.from_numpy(descriptors).float()
    features = features - features.mean(0)
    features = features / features.square().sum(1).mean().sqrt().clamp(min=1e-6)
    left, values, _ = torch.linalg.svd(features, full_matrices=False)
    features = left * values  # the same products, in no more channels than photographs

    numbered_groups = torch.from_numpy(np.unique(groups, return_inverse=True)[1])
    return cross_validate(features, torch.from_numpy(sides).long(), 2, numbered_groups, SHRINKAGE).margin.numpy()
