"""What `fit` reports: its figures as fit.json, and in words."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from ..errors import some_of
from ..files import replacing
from ..formats.fit_record import FitRecord
from ..formats.model_file import MODEL_FILE
from .changes import Changes, changes
from .plan import EarlierFit
from .run import Fitted

FIT_FORMAT = 1
FIT_FILE = "fit.json"
PARTS_FILE = "parts.png"


@dataclass
class FitResult:
    """Also written as fit.json. Accuracies are percentages, and None where there was nothing to score."""

    checkpoint: Path
    cross_validated_top1: float | None
    cross_validated_mean_recall: float | None
    test_top1: float | None
    val_top1: float | None
    classes: int
    photographs: int  # that it learned from
    groups: int
    embedded: int  # photographs that were not in the cache
    blend: dict[str, float]
    penalty: float
    names_weight: float
    parts: list[str]
    unknown_below: float
    changes: Changes | None = None
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, checkpoint: Path, fitted: Fitted, earlier: EarlierFit | None) -> "FitResult":
        card, record, solution = fitted.network.card, fitted.record, fitted.solution
        notes = list(fitted.notes)
        unjudged = {card.classes[record.labels[row]] for row in record.training_rows() if record.predicted[row] < 0}
        if unjudged:
            notes.append(
                "Learned, but left out of the cross-validated score, since each is one photograph or one group: "
                f"{some_of(sorted(unjudged))}."
            )
        if not solution.knows_strangers:
            notes.append('There are too few photographs to place the threshold of "unknown".')
        return cls(
            checkpoint=checkpoint,
            cross_validated_top1=_top1(record, "train"),
            cross_validated_mean_recall=_mean_recall(record, "train"),
            test_top1=_top1(record, "test"),
            val_top1=_top1(record, "val"),
            classes=len(card.classes),
            photographs=len(record.training_rows()),
            groups=max(record.groups) + 1,
            embedded=fitted.embedded,
            blend=solution.blend,
            penalty=record.penalty,
            names_weight=solution.hyperparameters.names_weight,
            parts=card.part_names,
            unknown_below=solution.head.unknown_below,
            changes=changes(earlier.record, earlier.card.classes, record, card.classes) if earlier else None,
            notes=notes,
        )

    def save(self, path: Path) -> None:
        figures = {"format_version": FIT_FORMAT, **asdict(self), "checkpoint": MODEL_FILE}
        with replacing(path) as partial:
            partial.write_text(json.dumps(figures, indent=1), "utf-8")

    def __str__(self) -> str:
        scores = {"test": self.test_top1, "hold-out": self.val_top1, "cross-validated": self.cross_validated_top1}
        for name, top1 in scores.items():
            if top1 is not None:
                return f"{self.checkpoint}  {name} top-1: {top1:.1f}"
        return f"{self.checkpoint}  not scored"

    def summary(self, grouped_by: list[str]) -> str:
        backbones = [
            f"{name} {weight:.0%}" if weight else f"{name} left out, as it adds nothing"
            for name, weight in self.blend.items()
        ]
        chosen = f"Chose: {', '.join(backbones)}; penalty {self.penalty:g}"
        if self.names_weight > 0.1:
            chosen += "; the classes' names help"
        lines = [f"Embedded {self.embedded:,} photographs that were not in the cache.", chosen]
        if self.parts:
            lines.append(
                f"Parts: {', '.join(self.parts)}. They are pictured in {self.checkpoint.with_name(PARTS_FILE)}"
            )
        if self.cross_validated_top1 is not None:
            scored = f"{self.photographs:,} training photographs"
            if grouped_by:
                scored += f", in {self.groups:,} groups by {' and '.join(grouped_by)}"
            lines.append(f"Cross-validated top-1 on {scored}: {self.cross_validated_top1:.1f}")
        lines += [f"Note: {note}" for note in self.notes]
        if self.changes:
            lines.append(str(self.changes))
        return "\n".join(lines)


def _scored(record: FitRecord, split: str) -> tuple[np.ndarray, np.ndarray]:
    """The labels and the answers of a split's photographs that have an answer."""
    labels, predicted = np.array(record.labels), np.array(record.predicted)
    rows = (np.array(record.splits) == split) & (predicted >= 0)
    return labels[rows], predicted[rows]


def _top1(record: FitRecord, split: str) -> float | None:
    labels, predicted = _scored(record, split)
    return 100 * float(np.mean(labels == predicted)) if len(labels) else None


def _mean_recall(record: FitRecord, split: str) -> float | None:
    from sklearn.metrics import recall_score

    labels, predicted = _scored(record, split)
    if not len(labels):
        return None
    return 100 * float(recall_score(labels, predicted, labels=np.unique(labels), average="macro"))
