"""What top-1 alone would hide: the mean over the classes."""

import numpy as np

WORTH_PRINTING = 1.0  # points between top-1 and the mean over classes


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
