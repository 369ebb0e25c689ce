"""The one verdict on an answer, for `predict`, the pages and the report: its doubt, and whether it is accepted."""

from typing import Literal, NamedTuple

Doubt = Literal["unknown", "unusual", "ruled out", "low score"]  # the gravest first

UNUSUAL_BELOW = 0.1  # familiarity. About one known photograph in twenty is "unknown", and one more is unusual.
LOW_SCORE = 0.6


class Verdict(NamedTuple):
    doubt: Doubt | None
    accepted: bool | None  # None if no precision was asked for. An answer in doubt is never accepted.


def verdict(
    score: float,
    familiarity: float | None,
    unknown_below: float,
    accept_from: float | None = None,
    is_ruled_out: bool = False,
) -> Verdict:
    """
    Args:
        score: The answer's, among all classes.
        unknown_below: The familiarity under which the answer is "unknown". At 0, nothing is unusual either.
        accept_from: The threshold that keeps the precision which was asked for. A score that reaches it is not low.
        is_ruled_out: The model leans to classes that a checklist rules out.
    """
    is_above_threshold = accept_from is not None and score >= accept_from
    doubt: Doubt | None = None
    if familiarity is not None and familiarity < unknown_below:
        doubt = "unknown"
    elif familiarity is not None and familiarity < min(UNUSUAL_BELOW, 2 * unknown_below):
        doubt = "unusual"
    elif is_ruled_out:
        doubt = "ruled out"
    elif score < LOW_SCORE and not is_above_threshold:
        doubt = "low score"
    return Verdict(doubt, None if accept_from is None else is_above_threshold and doubt is None)
