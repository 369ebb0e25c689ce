"""Names and calibrated scores for photographs, a batch at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import torch

from ..compat.autocast import DTYPES, fastest_dtype
from ..datasets.images import UnreadableImage
from ..errors import PartError
from .batching import iter_features
from .inputs import Source, decode, each_source, path_of
from .recognizer import Outputs, Recognizer

UNKNOWN = "unknown"
NOT_SURE = "not sure"


@dataclass
class Prediction:
    path: str | None  # None for an array or a PIL image
    label: str | None = None  # or "unknown". None when the score is under the threshold, or the file is unreadable
    score: float | None = None  # of the best class
    top: list[tuple[str, float]] = field(default_factory=list)  # names and scores, best first
    error: str | None = None
    familiarity: float | None = None  # from 0 to 1, where the model measures it


class Predictor:
    """Turns a model's outputs into answers: a class, "not sure" under `threshold`, or "unknown"."""

    def __init__(
        self, recognizer: Recognizer, top_k: int = 3, threshold: float = 0.0, unknown_below: float | None = None
    ) -> None:
        if top_k < 1 or not 0 <= threshold <= 1 or not 0 <= (unknown_below or 0) <= 1:
            raise PartError("top_k must be at least 1, and threshold and unknown_below must be from 0 to 1.")
        self.recognizer = recognizer
        self.top_k = min(top_k, len(recognizer.classes))
        self.threshold = threshold
        self.unknown_below = recognizer.unknown_below if unknown_below is None else unknown_below
        self.unknown_label = f"{UNKNOWN} (none of the classes)" if UNKNOWN in recognizer.classes else UNKNOWN
        self.gives_familiarity = recognizer.always_measures_familiarity or self.unknown_below > 0
        if self.gives_familiarity:
            recognizer.prepare_familiarity()

    def answer(self, path: str | None, outputs: Outputs | UnreadableImage) -> Prediction:
        if isinstance(outputs, UnreadableImage):
            return Prediction(path, error=outputs.reason)
        scores, labels = (torch.from_numpy(outputs.logits) / self.recognizer.temperature).softmax(0).topk(self.top_k)
        names = [self.recognizer.classes[label] for label in labels.tolist()]
        top = list(zip(names, scores.tolist(), strict=True))
        best_name, best_score = top[0]

        label = best_name if best_score >= self.threshold else None
        if outputs.familiarity is not None and outputs.familiarity < self.unknown_below:
            label = self.unknown_label
        return Prediction(path, label, best_score, top, familiarity=outputs.familiarity)

    def predict(
        self, images: Source | Iterable[Source], batch_size: int = 16, precision: str = "float32", channels: str = "BGR"
    ) -> Iterator[Prediction]:
        for path, outputs in iter_outputs(self.recognizer, images, batch_size, precision, channels):
            yield self.answer(path, outputs)


def iter_outputs(
    recognizer: Recognizer,
    images: Source | Iterable[Source],
    batch_size: int = 16,
    precision: str = "float32",
    channels: str = "BGR",
) -> Iterator[tuple[str | None, Outputs | UnreadableImage]]:
    """Each image's path with its outputs, or with why it cannot be read. The next batch is read meanwhile."""
    if precision not in (*DTYPES, "auto") or batch_size < 1:
        raise PartError(f"precision must be one of {', '.join(DTYPES)}, auto; and batch_size at least 1.")
    dtype = DTYPES.get(precision) or fastest_dtype(recognizer.device)

    def view(source: Source) -> np.ndarray:
        return recognizer.preprocessing.view(decode(source, channels))

    rows = iter_features(each_source(images), view, lambda views: recognizer.forward_views(views, dtype), batch_size)
    for source, row in rows:
        yield path_of(source), row if isinstance(row, UnreadableImage) else Outputs.of_row(row)
