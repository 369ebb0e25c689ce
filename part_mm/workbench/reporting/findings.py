"""The figures of the error report, from each image's logits. Accuracies and rates are percentages."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ...formats.fit_record import FitRecord
from ...formats.taxonomy import Taxonomy
from ...utils.errors import PartError
from ..evaluation.acceptance import HeldOutAnswers, choose_threshold, most_promised, precision_curve
from ..evaluation.confusions import mistakes_by_pair, recorded_answers
from ..evaluation.intervals import Accuracy
from ..evaluation.scored import Scored

MAX_PAIRS = 8
MAX_EXAMPLES = 3
MATRIX_CLASSES = 30
MATRIX_PICTURES = 400  # of mistakes
PRECISIONS = (0.9, 0.95, 0.99)
_OF_THE_RECOGNISED = 4  # pictures for a cell on the diagonal


def accuracy(images: list[Scored], found: Accuracy) -> dict[str, Any]:
    """Top-1 of the best guesses, with the 95% interval that was `found` for them, and what "unknown" costs."""
    return {
        "top1": found.top1,
        "interval": [found.low, found.high],
        "right": sum(image.predicted == image.label for image in images),
        "images": len(images),
        "groups": found.groups,
        "mean_recall": found.mean_recall,
        "unknown": sum(image.is_unknown for image in images),
        "right_labels": sum(image.predicted == image.label and not image.is_unknown for image in images),
    }


def score(images: list[Scored], groups: Sequence[int]) -> Accuracy:
    labels = np.array([image.label for image in images])
    return Accuracy.of(labels, np.array([image.predicted for image in images]), np.array(groups))


def cross_validated(record: FitRecord | None, images: list[Scored], groups: Sequence[int]) -> dict[str, Any] | None:
    """The top-1 that `fit` found among its training photographs of these images' classes, held against theirs."""
    labels = {image.label for image in images}
    training = [answer for answer in recorded_answers(record) if answer.split == "train" and answer.label in labels]
    if record is None or not training:
        return None
    group_of = dict(zip(record.paths, record.groups, strict=False))
    grouped = score(training, [group_of[answer.path] for answer in training])
    return {"top1": grouped.top1, "is_clearly_higher": score(images, groups).is_clearly_below(grouped)}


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
        rows[-1].update(precision=100 * right / answers[label] if answers[label] else None, answers=answers[label])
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

    # Every mistake is pictured if they fit. Otherwise the largest cells give way first.
    sizes = np.array([len(paths_in_cell[label, answer]) for label in shown for answer in shown if label != answer])
    fitting = [limit for limit in range(1, MATRIX_PICTURES + 1) if np.minimum(sizes, limit).sum() <= MATRIX_PICTURES]
    most_examples = max(fitting, default=1)

    def cell(label: int, answer: int) -> dict[str, Any]:
        paths = paths_in_cell[label, answer]
        examples = _OF_THE_RECOGNISED if label == answer else most_examples
        return {"count": len(paths), "examples": paths[:examples]}

    cells = [[cell(label, answer) for answer in shown] for label in shown]
    return {"classes": [classes[label] for label in shown], "cells": cells}


def confused_pairs(images: list[Scored], classes: list[str]) -> list[dict[str, Any]]:
    """The most confused first, each with a clear image of both classes and its surest mistakes."""
    of_class, pairs = _by_label(images), []
    for pair, errors in [(pair, errors) for pair, errors in mistakes_by_pair(images).items() if errors][:MAX_PAIRS]:
        shown = []
        for label, other in pair, pair[::-1]:
            clearest = sorted(of_class[label], key=lambda image: -image.margin)[:1]
            surest_first = sorted(of_class[label], key=lambda image: -image.score)
            shown += [image for image in clearest if image.predicted == label]
            shown += [image for image in surest_first if image.predicted == other][:MAX_EXAMPLES]
        examples = [
            dict(path=image.path, label=classes[image.label], predicted=classes[image.predicted], score=image.score)
            for image in shown
        ]
        names, count = [classes[label] for label in pair], sum(len(of_class[label]) for label in pair)
        pairs.append(dict(classes=names, errors=errors, images=count, rate=100 * errors / count, examples=examples))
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
    is_known = np.array([not image.is_unknown for image in images])
    thresholds = []
    for threshold in 0.0, 0.5, 0.7, 0.9:
        answered = is_known & (scores >= threshold)
        if answered.any():
            row = {"threshold": threshold, "answered": 100 * answered.mean(), "top1": 100 * right[answered].mean()}
            thresholds.append(dict(row, counts=dict(answered=int(answered.sum()), right=int(right[answered].sum()))))
    error = sum(b["count"] * abs(b["score"] - b["accuracy"]) for b in bins) / len(images)
    return {"error": error, "bins": bins, "thresholds": thresholds}


def ranks(
    images: list[Scored],
    groups: Sequence[int],
    classes: list[str],
    taxonomy: Taxonomy,
    scores: Iterable[tuple[int, np.ndarray]],
) -> list[dict[str, Any]]:
    """Top-1 at each rank, from the classes to the widest. The answer is the taxon whose classes' scores sum highest.

    `scores` gives rows of `images` with their scores (K,). For any other image, the best class decides.
    """
    taxa_by_rank = [classes, *(taxonomy.taxa_at(rank, classes) for rank in range(len(taxonomy.ranks)))]
    taxon_of = np.array([np.unique(taxa, return_inverse=True)[1] for taxa in taxa_by_rank])  # (ranks,K)
    labels = taxon_of[:, [image.label for image in images]]
    answers = taxon_of[:, [image.predicted for image in images]]
    by_best_class = len(images)
    for index, of_classes in scores:
        answers[1:, index] = [np.bincount(taxa, of_classes).argmax() for taxa in taxon_of[1:]]
        by_best_class -= 1
    rows = []
    for level, rank in enumerate([taxonomy.class_rank, *taxonomy.ranks]):
        score = Accuracy.of(labels[level], answers[level], np.array(groups))
        row = dict(rank=rank, taxa=len(set(taxa_by_rank[level])), top1=score.top1, interval=[score.low, score.high])
        rows.append(dict(row, right=int((labels[level] == answers[level]).sum()), by_best_class=by_best_class))
    return rows


def acceptance(
    images: list[Scored], groups: Sequence[int], classes: list[str], held_out: HeldOutAnswers | None
) -> dict[str, Any]:
    """Precision against coverage on these images, and what `predict --precision` makes of them.

    Its thresholds come from the model's `held_out` answers, if those are at hand. Of the precisions that hold on these
    images, the highest that accepts half of them is recommended, or else the one that accepts most.
    """
    is_known = np.array([image.verdict(accept_from=0).accepted for image in images])
    scores = np.array([image.score for image in images])[is_known]
    right = np.array([image.predicted == image.label for image in images])[is_known]
    curve = [
        {
            "threshold": point.threshold,
            "coverage": 100 * point.coverage * float(is_known.mean()),
            "precision": 100 * point.precision,
            "low": 100 * point.low,
            "high": 100 * point.high,
        }
        for point in precision_curve(HeldOutAnswers(scores, right, np.array(groups)[is_known]))
    ]
    levels = [_level(precision, images, classes, held_out) for precision in PRECISIONS]
    held = [level for level in levels if level["holds"]]
    recommended = next((level for level in reversed(held) if level["accepted"] >= 50), held[0] if held else None)
    lower = None  # the most that the model can promise, where that is none of the levels
    if held_out is not None and all(level["why_not"] for level in levels) and (most := most_promised(held_out)):
        lower = _level(most, images, classes, held_out)
    return {"curve": curve, "levels": levels, "lower": lower, "recommended": recommended and recommended["precision"]}


def _level(precision: float, images: list[Scored], classes: list[str], held_out: HeldOutAnswers | None) -> dict:
    level = dict(precision=precision, threshold=None, accepted=None, right=None, holds=False, why_not=None)
    if held_out is None:
        return level | dict(why_not="The model's hold-out is not at hand.")
    try:
        threshold = choose_threshold(held_out, precision).threshold
    except PartError as refusal:
        return level | dict(why_not=str(refusal))
    accepted = [image for image in images if image.verdict(threshold).accepted]
    right = sum(image.predicted == image.label for image in accepted)
    never = {image.label for image in images} - {image.predicted for image in accepted}
    return level | dict(
        threshold=threshold,
        accepted=100 * len(accepted) / len(images),
        right=100 * right / len(accepted) if accepted else None,
        holds=bool(accepted) and right / len(accepted) >= precision,
        counts=dict(accepted=len(accepted), right=right),
        never_accepted=[classes[label] for label in sorted(never)],
    )
