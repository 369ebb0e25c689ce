"""What a model made of one labelled photograph."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from .verdict import Verdict, verdict


class Scored(NamedTuple):
    path: str
    split: str
    label: int
    predicted: int
    score: float  # calibrated, of the prediction
    rival: int  # the best class other than the label
    margin: float  # the label's logit less the rival's
    familiarity: float | None = None  # A cross-validated answer has none.
    unknown_below: float = 0.0  # the model's

    @property
    def is_unknown(self) -> bool:
        """`predict` answers "unknown", whatever the best class."""
        return self.verdict().doubt == "unknown"

    def verdict(self, accept_from: float | None = None) -> Verdict:
        """As `predict` gives it, where a precision's threshold is `accept_from`."""
        return verdict(self.score, self.familiarity, self.unknown_below, accept_from)


def score_image(path: str, split: str, label: int, logits: np.ndarray, temperature: float) -> Scored:
    rival = int(np.where(np.arange(len(logits)) == label, -np.inf, logits).argmax())
    best = float(softmax(logits / temperature).max())
    return Scored(path, split, label, int(logits.argmax()), best, rival, float(logits[label] - logits[rival]))
