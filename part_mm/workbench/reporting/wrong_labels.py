"""The one ranking of doubted labels, for the report and the served page."""

from collections.abc import Iterable

from ..evaluation.label_margins import LabelMargin
from ..evaluation.scored import Scored

LEAST_SUSPICION = 0.05  # Less would be printed as 0.0.
LIKELY_FROM = 2.5  # suspicion: odds of 12 to 1. Below it, nearly all are hard photographs with the right label


def likely_wrong_labels(margins: Iterable[LabelMargin], answers: Iterable[Scored] = ()) -> list[LabelMargin]:
    """Those that lean to their rival, the most suspicious first.

    Margins come from other classifiers than the model's `answers` for photographs that it had not learned from.
    A photograph has one guess: the answer, where there is one. If that is its label, it is not doubted.
    """
    answer_for = {answer.path: answer for answer in answers}
    leaning = []
    for doubt in margins:
        answer = answer_for.get(doubt.path)
        if doubt.suspicion < LEAST_SUSPICION or (answer and answer.predicted == doubt.label):
            continue
        leaning.append(doubt._replace(rival=answer.predicted) if answer else doubt)
    return sorted(leaning, key=lambda doubt: doubt.margin)
