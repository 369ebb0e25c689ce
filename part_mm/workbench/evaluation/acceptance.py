"""Which answers can be accepted unseen: the score above which a given share of them is right. It needs no torch.

Precision is the share of the accepted answers that are right, and coverage the share of all that are accepted.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ...evaluation.accuracy import effective_count
from ...utils.errors import PartError

CONFIDENCE = 0.95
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
    count: float  # of independent photographs that would tell as much as the accepted ones
    least_count: float  # the same, if all of a group answer as one


def precision_curve(answers: HeldOutAnswers) -> list[CurvePoint]:
    """From the highest threshold to the lowest. Each point's bounds hold for it alone, not for the best of many."""
    descending = np.sort(answers.scores)[::-1]
    places = np.linspace(0, len(descending) - 1, min(len(descending), _MOST_THRESHOLDS)).round().astype(int)
    points = []
    for threshold in np.unique(descending[places])[::-1].tolist():
        accepted = answers.scores >= threshold
        right = answers.right[accepted]
        groups = np.unique(answers.groups[accepted], return_inverse=True)[1]
        precision, count = float(right.mean()), effective_count(right, groups)
        low, high = _lower_bound(precision, count), 1 - _lower_bound(1 - precision, count)
        least_count = effective_count(np.ones_like(right), groups)
        points.append(CurvePoint(threshold, float(accepted.mean()), precision, low, high, count, least_count))
    return points


def _lower_bound(share: float, count: float, risk: float = 1 - CONFIDENCE) -> float:
    """Clopper and Pearson's, which holds near 100% where the normal one does not."""
    from scipy.special import betaincinv

    return float(betaincinv(share * count, (1 - share) * count + 1, risk)) if share else 0.0


def photographs_needed(precision: float) -> int:
    """With fewer, the bound stays below `precision` even if every answer is right."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log(precision))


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
            risk += (1 - CONFIDENCE) / len(starts)
        if risk and _lower_bound(point.precision, point.count, risk) >= precision:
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
    needed = photographs_needed(precision)
    groups = len(np.unique(answers.groups))
    if groups < needed:
        in_groups = f", in {groups:,} groups" if groups < len(answers.groups) else ""
        raise PartError(
            f"A precision of {precision:g} can be shown only on {needed:,} or more independent {answers.name} "
            f"photographs, and this model has {len(answers.groups):,}{in_groups}. Add labelled photographs"
            f"{_or_less(answers, precision)}."
        )
    chosen = widest_reaching(precision_curve(answers), precision)
    if chosen is None:
        raise PartError(
            f"No threshold shows a precision of {precision:g} on this model's {len(answers.scores):,} {answers.name} "
            f"photographs. Correct or add labelled photographs{_or_less(answers, precision)}."
        )
    if _is_refuted(answers, chosen, precision):
        right = answers.test_right[answers.test_scores >= chosen.threshold]
        raise PartError(
            f"The model's test split refutes a precision of {precision:g}: of the {len(right):,} test photographs that "
            f"would be accepted, {right.sum():,} are right. They differ from the {answers.name} photographs that set "
            "the threshold, as another shoot does. Put photographs like them into a val split, and make the model "
            f"again{_or_less(answers, precision)}."
        )
    return replace(chosen, low=precision)  # That much is shown of a point that was chosen among many.


def _is_refuted(answers: HeldOutAnswers, point: CurvePoint, precision: float) -> bool:
    """Each test photograph counts as independent, which errs towards a refusal."""
    right = answers.test_right[answers.test_scores >= point.threshold]
    return len(right) > 0 and 1 - _lower_bound(1 - right.mean(), len(right)) < precision


def most_promised(answers: HeldOutAnswers, below: float = 1.0) -> float:
    """The highest precision that `choose_threshold` grants, in whole percent, or 0 if it grants none."""
    curve, groups = precision_curve(answers), len(np.unique(answers.groups))
    for percent in range(math.ceil(100 * below) - 1, 0, -1):
        precision = percent / 100
        point = widest_reaching(curve, precision) if groups >= photographs_needed(precision) else None
        if point and not _is_refuted(answers, point, precision):
            return precision
    return 0.0


def _or_less(answers: HeldOutAnswers, precision: float) -> str:
    most = most_promised(answers, precision)
    return f", or ask for `--precision {most:g}`" if most else ""
