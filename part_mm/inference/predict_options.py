"""What can be asked of `predict`, in the command, in Python and over HTTP alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from ..compat.autocast import DTYPES, fastest_dtype
from ..datasets.checklist import Checklist, ChecklistSource
from ..datasets.names import KnownNames
from ..datasets.taxonomy import Taxonomy, read_taxonomy
from ..errors import PartError
from ..evaluation.acceptance import choose_threshold
from .inputs import BoxSource, Input, give_boxes
from .prediction import Acceptance, Predictor
from .recognizer import Recognizer


@dataclass
class PredictOptions:
    """`part_mm.apis.iter_predictions` describes each."""

    top_k: int = 3
    threshold: float = 0.0
    batch_size: int = 16
    precision: str | float | None = None
    unknown_below: float | None = None
    channels: str = "BGR"
    boxes: BoxSource | None = None
    box_threshold: float | None = None
    box_categories: str | Sequence[str] | None = None
    only: ChecklistSource | None = None
    taxonomy: str | Path | Taxonomy | None = None
    site_level: int | None = None
    dtype: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.precision, str):  # This argument also takes the format of the numbers, by its name.
            self.dtype, self.precision = self.dtype or self.precision, None
        if (self.dtype or "float32") not in (*DTYPES, "auto") or self.batch_size < 1:
            formats = ", ".join([*DTYPES, "auto"])
            raise PartError(f"precision must be a share such as 0.95, or one of {formats}; and batch_size at least 1.")
        if self.boxes is None and (self.box_threshold is not None or self.box_categories):
            raise PartError("--box-threshold and --box-categories choose among a detector's boxes. Pass --boxes FILE.")

    @property
    def sites_lie_at(self) -> int:
        return 1 if self.site_level is None else self.site_level

    def torch_dtype(self, device: torch.device) -> torch.dtype:
        return DTYPES.get(self.dtype or "float32") or fastest_dtype(device)

    def give_boxes(self, inputs: list[Input]) -> list[str]:
        """Returns notes for the user."""
        if self.boxes is None:
            return []
        categories = self.box_categories or []
        if isinstance(categories, str):
            categories = [name.strip() for name in categories.split(",")]
        return give_boxes(inputs, self.boxes, self.box_threshold, categories, self.encoding)

    def predictor(self, recognizer: Recognizer) -> Predictor:
        taxonomy = taxonomy_for(recognizer, self.taxonomy, self.encoding)
        checklist = None
        if self.only is not None:
            known = taxonomy.known_names(recognizer.classes) if taxonomy else KnownNames(recognizer.classes)
            checklist = Checklist.of(self.only, known, self.encoding)
        acceptance = None
        if self.precision is not None:
            precision = float(self.precision)
            acceptance = Acceptance(precision, choose_threshold(recognizer.held_out_answers, precision))
        return Predictor(recognizer, self.top_k, self.threshold, self.unknown_below, checklist, taxonomy, acceptance)


def taxonomy_for(
    recognizer: Recognizer, asked: str | Path | Taxonomy | None, encoding: str | None = None
) -> Taxonomy | None:
    """By default the model's own, and for "none" none."""
    if asked is None:
        return recognizer.card.taxonomy
    if isinstance(asked, Taxonomy):
        return asked
    return None if asked == "none" else read_taxonomy(asked, recognizer.classes, encoding)
