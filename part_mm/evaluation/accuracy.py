"""What top-1 alone would hide: the mean over the classes, and a split that cuts through bursts."""

import numpy as np

WORTH_PRINTING = 1.0  # points between top-1 and the mean over classes
# A split cuts through bursts beyond doubt when this share of it has a next frame in training, and it scores this many
# points above the grouped figure. Separate shoots of the shared sets have up to 2.4% of next frames.
_MANY_NEXT_FRAMES, _CLEAR_LEAD = 0.1, 3.0
_PSEUDO_COUNT = 60  # A smaller split counts as this large, so that one frame weighs little.


def on_mean_recall(top1: float | None, mean: float | None) -> str:
    """A sentence if the two differ, as they do when large classes hide the mistakes in small ones."""
    if top1 is None or mean is None or abs(mean - top1) < WORTH_PRINTING:
        return ""
    return f"With every class counting the same, accuracy is {mean:.1f} (the mean recall)."


def mean_recall(labels: np.ndarray, right: np.ndarray) -> float:
    """In percent, over the classes that occur."""
    counts = np.bincount(labels)
    occurs = counts > 0
    return 100 * float(np.mean(np.bincount(labels, right)[occurs] / counts[occurs]))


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
