"""The figures of the error report, from each image's logits. Accuracies and rates are percentages."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from .accuracy import Accuracy

MAX_PAIRS = 8
MAX_EXAMPLES = 3
MATRIX_CLASSES = 30
MATRIX_PICTURES = 300


class Scored(NamedTuple):
    path: str
    split: str
    label: int
    predicted: int
    score: float  # calibrated, of the prediction
    rival: int  # the best class other than the label
    margin: float  # the label's logit less the rival's


def score_image(path: str, split: str, label: int, logits: np.ndarray, temperature: float) -> Scored:
    rival = int(np.where(np.arange(len(logits)) == label, -np.inf, logits).argmax())
    best = float(softmax(logits / temperature).max())
    return Scored(path, split, label, int(logits.argmax()), best, rival, float(logits[label] - logits[rival]))


def accuracy(images: list[Scored], groups: Sequence[int] | None = None) -> dict[str, Any]:
    """Top-1, and its 95% interval, which allows for the images' `groups`."""
    labels = np.array([image.label for image in images])
    predicted = np.array([image.predicted for image in images])
    score = Accuracy.of(labels, predicted, np.arange(len(images)) if groups is None else np.array(groups))
    return {
        "top1": score.top1,
        "interval": [score.low, score.high],
        "right": int((labels == predicted).sum()),
        "images": len(images),
        "groups": score.groups,
        "mean_recall": score.mean_recall,
    }


def _by_label(images: list[Scored]) -> dict[int, list[Scored]]:
    groups = defaultdict(list)
    for image in images:
        groups[image.label].append(image)
    return groups


def recall(images: list[Scored], classes: list[str]) -> list[dict[str, Any]]:
    """The worst class first. A class with no scored image has no recall, and comes last."""
    groups, answers, rows = _by_label(images), Counter(image.predicted for image in images), []
    for label, name in enumerate(classes):
        right, count = sum(image.predicted == label for image in groups[label]), len(groups[label])
        rows.append({"class": name, "recall": 100 * right / count if count else None, "right": right, "images": count})
        rows[-1]["precision"] = 100 * right / answers[label] if answers[label] else None
    return sorted(rows, key=lambda row: 101 if row["recall"] is None else row["recall"])


def confusion(images: list[Scored], classes: list[str]) -> dict[str, Any]:
    """Rows are labels and columns answers. Of many classes, those with most mistakes. Each cell names some images."""
    paths_in_cell = defaultdict(list)  # the surest first
    mistakes: Counter[int] = Counter()
    for image in sorted(images, key=lambda image: -image.score):
        paths_in_cell[image.label, image.predicted].append(image.path)
        if image.label != image.predicted:
            mistakes.update([image.label, image.predicted])
    most_mistaken = sorted(range(len(classes)), key=lambda label: -mistakes[label])[:MATRIX_CLASSES]
    shown = sorted(most_mistaken)

    filled_cells = sum((label, answer) in paths_in_cell for label in shown for answer in shown)
    most_examples = int(np.clip(MATRIX_PICTURES // max(1, filled_cells), 1, 24))

    def cell(label: int, answer: int) -> dict[str, Any]:
        paths = paths_in_cell[label, answer]
        examples = min(most_examples, 4) if label == answer else most_examples
        return {"count": len(paths), "examples": paths[:examples]}

    cells = [[cell(label, answer) for answer in shown] for label in shown]
    return {"classes": [classes[label] for label in shown], "cells": cells}


def separation(mean_logits: np.ndarray, a: int, b: int) -> float:
    """By how many logits the model tells two classes apart. Row k of `mean_logits` is the mean over class k."""
    return float(mean_logits[a, a] - mean_logits[a, b] + mean_logits[b, b] - mean_logits[b, a]) / 2


def confused_pairs(images: list[Scored], classes: list[str], mean_logits: np.ndarray) -> list[dict[str, Any]]:
    """Pairs by the share of their images that were taken for the other; of equals, the less separated first."""
    groups, mistakes = _by_label(images), defaultdict(list)
    for image in sorted(images, key=lambda image: -image.score):
        if image.predicted != image.label:
            mistakes[min(image.label, image.predicted), max(image.label, image.predicted)].append(image)
    counts = {(a, b): len(groups[a]) + len(groups[b]) for a, b in mistakes}
    # Two more in the denominator, so that one error in one image does not outrank ten in twenty.
    order = sorted(
        mistakes, key=lambda pair: (-len(mistakes[pair]) / (counts[pair] + 2), separation(mean_logits, *pair))
    )
    pairs = []
    for pair in order[:MAX_PAIRS]:
        examples = []
        for label in pair:
            clearest = [i for i in sorted(groups[label], key=lambda i: -i.margin)[:1] if i.predicted == label]
            examples += clearest + [image for image in mistakes[pair] if image.label == label][:MAX_EXAMPLES]
        pairs.append(
            {
                "classes": [classes[k] for k in pair],
                "errors": len(mistakes[pair]),
                "images": counts[pair],
                "rate": 100 * len(mistakes[pair]) / counts[pair],
                "examples": [
                    {
                        "path": i.path,
                        "label": classes[i.label],
                        "predicted": classes[i.predicted],
                        "score": i.score,
                    }
                    for i in examples
                ],
            }
        )
    return pairs


def calibration(images: list[Scored]) -> dict[str, Any]:
    """Score against accuracy in five bins, their mean gap (ECE), and what each "not sure" threshold would give."""
    scores = np.array([image.score for image in images])
    right = np.array([image.predicted == image.label for image in images])
    members = [np.minimum((scores * 5).astype(int), 4) == b for b in range(5)]
    bins = [
        {"score": 100 * scores[m].mean(), "accuracy": 100 * right[m].mean(), "count": int(m.sum())}
        for m in members
        if m.any()
    ]
    thresholds = [
        {"threshold": t, "answered": 100 * (scores >= t).mean(), "top1": 100 * right[scores >= t].mean()}
        for t in (0.0, 0.5, 0.7, 0.9)
        if (scores >= t).any()
    ]
    error = sum(b["count"] * abs(b["score"] - b["accuracy"]) for b in bins) / len(images)
    return {"error": error, "bins": bins, "thresholds": thresholds}
