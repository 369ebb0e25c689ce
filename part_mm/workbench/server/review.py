"""The Review tab: the likely wrong labels that still wait for a person."""

from typing import Any

from ...photos.files import is_present
from ..evaluation.confusions import recorded_answers
from ..evaluation.label_margins import LabelMargin
from ..reporting.wrong_labels import LIKELY_FROM, likely_wrong_labels
from ..tables.decisions import Outcome
from .decision_log import DecisionLog
from .served_model import ServedModel

PAGE = 50


def to_review(served: ServedModel, log: DecisionLog, held_out: bool, start: int, key: str) -> dict[str, Any]:
    """Some of them, the worst first. Test and val photographs are a list apart, since their labels set the score."""
    card, classes, outcome = served.recognizer.card, served.recognizer.classes, log.outcome()
    suspects = likely_wrong_labels((LabelMargin(*row) for row in card.likely_wrong_labels), recorded_answers(card.fit))
    waiting = [suspect for suspect in suspects if _waits(suspect.path, classes[suspect.label], outcome)]
    of_test = [suspect for suspect in waiting if outcome.after[suspect.path].split != "train"]
    of_training = [suspect for suspect in waiting if outcome.after[suspect.path].split == "train"]
    shown = of_test if held_out else of_training
    start = served.photographs.place_in([suspect.path for suspect in shown], log.root, key, start)
    items = []
    for suspect in shown[start : start + PAGE]:
        decision = outcome.latest.get(suspect.path)
        items.append(
            dict(
                served.photographs.offer(log.root, suspect.path),
                decision=decision.id if decision else None,
                label=classes[suspect.label],
                suggested=classes[suspect.rival],
                is_likely=suspect.suspicion >= LIKELY_FROM,
                typical=[served.typical(suspect.label, suspect.path), served.typical(suspect.rival, suspect.path)],
            )
        )
    return dict(
        items=items,
        start=start,
        waiting=len(shown),
        likely=sum(suspect.suspicion >= LIKELY_FROM for suspect in shown),
        in_training=len(of_training),
        held_out=len(of_test),
        gone=sum(not is_present(log.root / suspect.path) for suspect in suspects),
    )


def _waits(path: str, learned_label: str, outcome: Outcome) -> bool:
    """A label that a person gave is doubted like any other, once the model has learned it. `keep` settles it."""
    if outcome.label_of(path) != learned_label:
        return False
    return path not in outcome.latest or outcome.latest[path].action != "keep"
