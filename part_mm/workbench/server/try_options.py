"""The options of the Try tab, as a person types them, with what is wrong said in the page's own terms."""

import re
from contextlib import suppress
from typing import Any

from ...utils.errors import PartError
from ..evaluation.acceptance import choose_threshold, most_promised
from ..prediction.checklist import Checklist
from ..recognizers.recognizer import Recognizer
from ..tables.spellings import KnownNames

LEAST_PERCENT = 50
_MOST_PIECES = 6  # of one name that has commas in it


def listed_names(text: str, known: KnownNames) -> list[str]:
    """Lines, tabs, commas and semicolons part the names, unless a comma is within a class's own name."""
    names = []
    for line in text.replace("\t", "\n").splitlines():
        pieces = re.findall(r"[^,;]+[,;]*", line)
        while pieces:
            joined = ["".join(pieces[:count]).strip(",; ") for count in range(1, _MOST_PIECES + 1)]
            count = max((count for count, name in enumerate(joined, 1) if known.matches(name)), default=1)
            names.append(joined[count - 1])
            del pieces[:count]
    return [name for name in names if name]


def check_list(text: str, known: KnownNames) -> dict[str, Any]:
    """The `classes` that it allows and any `notes`, or an `error`."""
    if not (names := listed_names(text, known)):
        return dict(classes=None, notes=[])
    try:
        checklist = Checklist.of(names, known)
    except PartError as error:
        return dict(error=str(error))
    return dict(classes=checklist.classes_at(None), notes=checklist.notes)


def check_percent(text: str, recognizer: Recognizer) -> dict[str, Any]:
    """The `precision` as a share, or an `error`."""
    if not text.strip():
        return dict(precision=None)
    typed = re.fullmatch(r"\s*(\d+(?:[.,]\d+)?)\s*%?\s*", text)
    percent = float(typed[1].replace(",", ".")) if typed else 0
    if not LEAST_PERCENT <= percent < 100:
        return dict(error=f"Type a percentage from {LEAST_PERCENT} to 99.9.")
    with suppress(PartError):
        choose_threshold(recognizer.held_out_answers, percent / 100)
        return dict(precision=percent / 100)
    lower = highest_percent(recognizer, below=percent)
    remedy = f"It can promise {lower}%, and more with more labelled photographs." if lower else "Leave this empty."
    return dict(error=f"This model has not been shown to be right often enough to promise {percent:g}%. {remedy}")


def highest_percent(recognizer: Recognizer, below: float = 100) -> int | None:
    """The highest precision that the model can promise, if the field takes it."""
    try:
        percent = round(100 * most_promised(recognizer.held_out_answers, below / 100))
    except PartError:  # A model from `train` has left its photographs behind.
        return None
    return percent if percent >= LEAST_PERCENT else None
