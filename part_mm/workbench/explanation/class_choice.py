"""The two classes that an explanation compares."""

import difflib

import torch
from torch import Tensor

from ...datasets.names import Spellings
from ...utils.errors import PartError
from ..evaluation.confusions import pair_of


def class_index(classes: list[str], name: str) -> int:
    matches = Spellings(classes).matches(name)
    if len(matches) != 1:
        nearest = ", ".join(map(repr, difflib.get_close_matches(name, classes, cutoff=0)))
        raise PartError(f"The model has no class {name!r}. The nearest are {nearest}.")
    return classes.index(matches[0])


def named_pair(classes: list[str], label: str | None, versus: str | None) -> tuple[int, int] | None:
    """The lower index first. None if neither is named."""
    if label is None and versus is None:
        return None
    if label is None or versus is None:
        raise PartError("A pair takes both --label and --versus.")
    return pair_of(*choose_pair(classes, torch.zeros(len(classes)), label, versus))


def choose_pair(classes: list[str], scores: Tensor, label: str | None, versus: str | None) -> tuple[int, int]:
    """By default the prediction, and the best other class."""
    ranking = scores.argsort(descending=True).tolist()
    second = None if versus is None else class_index(classes, versus)
    first = next(k for k in ranking if k != second) if label is None else class_index(classes, label)
    if second is None:
        second = next(k for k in ranking if k != first)
    if first == second:
        raise PartError(f"--label and --versus are both {classes[first]!r}. Name two classes.")
    return first, second
