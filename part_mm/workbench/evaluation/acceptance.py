"""Which answers can be accepted unseen: the score above which a given share of them is right. It needs no torch.

Precision is the share of the accepted answers that are right, and coverage the share of all that are accepted.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ...utils.errors import PartError, counted
from .intervals import effective_count, lower_bound

_RISK = 0.05  # A promise is made with 95% confidence.
_MOST_THRESHOLDS = 200


class HeldOutAnswers(NamedTuple):
    """Arrays (N,) on photographs that the classifier had not learned from. They set the threshold."""

    scores: np.ndarray
    right: np.ndarray
    groups: np.ndarray
    name: str = "held-out"
    # Of the test split, which can only refute a threshold.
    test_scores: np.ndarray = np.zeros(0)
    test_right: np.ndarray = np.zeros(0, bool)
    is_val: np.ndarray = np.zeros(0, bool)  # (N,), where a val split adds to cross-validated answers

    def as_dict(self) -> dict[str, Any]:
        """In types that JSON has."""
        return {key: np.asarray(value).tolist() for key, value in self._asdict().items()}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "HeldOutAnswers":
        arrays = {key: np.array(value) for key, value in stored.items() if key != "name"}
        return cls(name=stored["name"], **arrays)


@dataclass
class CurvePoint:
    """All but the counts are shares from 0 to 1."""

    threshold: float
    coverage: float
    precision: float
    low: float  # the precision is at least this, with 95% confidence
    high: float  # and at most this, with the same
    groups: int  # of the accepted photographs
    count: float  # of independent photographs that would tell as much as they do
    least_count: float  # the same, if all of a group answer as one
    among: str  # the photographs that the shares are of, such as "314 cross-validated"


def precision_curve(answers: HeldOutAnswers) -> list[CurvePoint]:
    """From the highest threshold to the lowest. Each point's bounds hold for it alone, not for the best of many."""
    descending = np.sort(answers.scores)[::-1]
    places = np.linspace(0, len(descending) - 1, min(len(descending), _MOST_THRESHOLDS)).round().astype(int)
    among = f"{len(answers.scores):,} {answers.name}"
    points = []
    for threshold in np.unique(descending[places])[::-1].tolist():
        accepted = answers.scores >= threshold
        right = answers.right[accepted]
        groups = np.unique(answers.groups[accepted], return_inverse=True)[1]
        precision, count = float(right.mean()), effective_count(right, groups)
        low, high = lower_bound(precision, count, _RISK), 1 - lower_bound(1 - precision, count, _RISK)
        least_count = effective_count(np.ones_like(right), groups)
        coverage, in_groups = float(accepted.mean()), int(groups.max()) + 1
        points.append(CurvePoint(threshold, coverage, precision, low, high, in_groups, count, least_count, among))
    return points


def photographs_needed(precision: float) -> int:
    """With fewer, the bound stays below `precision` even if every answer is right."""
    return math.ceil(math.log(_RISK) / math.log(precision))


def widest_reaching(curve: list[CurvePoint], precision: float) -> CurvePoint | None:
    """The point of widest coverage that is shown to reach `precision`. The chance that it does not is at most 5%.

    Of many thresholds, one would pass by luck. So they are tested in a fixed sequence from the highest down, and a
    failure spends the risk that was at hand. More is handed out at a few places, which the answers' being right has
    no part in choosing, so that one sure mistake does not end the search (Wiens' fallback procedure).
    """
    starts = _starts(curve, precision)
    widest, risk = None, 0.0
    for place, point in enumerate(curve):
        if place in starts:
            risk += _RISK / len(starts)
        if risk and lower_bound(point.precision, point.count, risk) >= precision:
            widest = point
        else:
            risk = 0.0
    return widest


def _starts(curve: list[CurvePoint], precision: float) -> set[int]:
    """Where the curve first holds two, four, eight... times the photographs that are needed, or else its end."""
    starts, wanted = set(), 2 * photographs_needed(precision)
    for place, point in enumerate(curve):
        if point.least_count >= wanted:
            starts.add(place)
            wanted = 2 * math.floor(point.least_count)
    return starts or {len(curve) - 1}


def choose_threshold(answers: HeldOutAnswers, precision: float) -> CurvePoint:
    """The one rule for a promise of `precision`: its threshold, or a refusal that says what is lacking."""
    if not 0 < precision < 1:
        raise PartError(f"--precision {precision:g} must be a share between 0 and 1, such as 0.95.")
    chosen = _first_reaching(_curves(answers), precision)
    if chosen is None:
        raise PartError(f"{_what_is_lacking(answers, precision)}{_or_less(answers, precision)}.")
    if refuted := _refutation(answers, chosen, precision):
        split, right = refuted
        raise PartError(
            f"The model's {split} split refutes a precision of {precision:g}: of the {len(right):,} {split} "
            f"photographs that would be accepted, {right.sum():,} are right. They differ from the photographs that set "
            "the threshold, as another shoot does. Add photographs like them to the training split, and make the model "
            f"again{_or_less(answers, precision)}."
        )
    return replace(chosen, low=precision)  # That much is shown of a point that was chosen among many.


def most_promised(answers: HeldOutAnswers, below: float = 1.0) -> float:
    """The highest precision that `choose_threshold` grants, in whole percent, or 0 if it grants none."""
    curves = _curves(answers)
    for percent in range(math.ceil(100 * below) - 1, 0, -1):
        precision = percent / 100
        point = _first_reaching(curves, precision)
        if point and not _refutation(answers, point, precision):
            return precision
    return 0.0


def _curves(answers: HeldOutAnswers) -> list[list[CurvePoint]]:
    """With the val split and then without, so that it takes a promise away only by refuting it."""
    curves = [precision_curve(answers)]
    if answers.is_val.any():
        scores, right, groups = (each[~answers.is_val] for each in (answers.scores, answers.right, answers.groups))
        curves.append(precision_curve(HeldOutAnswers(scores, right, groups, "cross-validated")))
    return [curve for curve in curves if curve]


def _first_reaching(curves: list[list[CurvePoint]], precision: float) -> CurvePoint | None:
    for curve in curves:
        if curve[-1].groups >= photographs_needed(precision) and (point := widest_reaching(curve, precision)):
            return point
    return None


def _refutation(answers: HeldOutAnswers, point: CurvePoint, precision: float) -> tuple[str, np.ndarray] | None:
    """The split that shows a lower precision, and which of its accepted answers are right.

    Each photograph counts as independent, which errs towards a refusal.
    """
    val = np.flatnonzero(answers.is_val)
    splits = {"val": (answers.scores[val], answers.right[val]), "test": (answers.test_scores, answers.test_right)}
    for split, (scores, is_right) in splits.items():
        right = is_right[scores >= point.threshold]
        if len(right) and 1 - lower_bound(1 - right.mean(), len(right), _RISK) < precision:
            return split, right
    return None


def _what_is_lacking(answers: HeldOutAnswers, precision: float) -> str:
    needed, photographs = photographs_needed(precision), len(answers.scores)
    groups = np.unique(answers.groups, return_inverse=True)[1]
    count = len(np.unique(groups))
    too_few = (
        f"A precision of {precision:g} can be shown only on {needed:,} or more independent {answers.name} "
        f"photographs, and this model has {photographs:,}"
    )
    if count == photographs < needed:
        return f"{too_few}. That takes at least {needed - count:,} more. Add labelled photographs"
    if count < needed:
        return (
            f"{too_few}, in {counted(count, 'group')}, such as bursts. That takes at least "
            f"{counted(needed - count, 'more group')}. Photograph other specimens"
        )
    if (worth := math.floor(effective_count(answers.right, groups))) < needed:
        return (
            f"{too_few}. They count as {worth:,}, since most lie in a few large groups, such as bursts. "
            "Photograph other specimens, a few frames of each"
        )
    return (
        f"No threshold shows a precision of {precision:g} on this model's {photographs:,} {answers.name} photographs. "
        "Correct or add labelled photographs"
    )


def _or_less(answers: HeldOutAnswers, precision: float) -> str:
    most = most_promised(answers, precision)
    return f", or ask for `--precision {most:g}`" if most else ""
