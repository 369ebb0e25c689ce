"""What `fit` reports: its figures as fit.json, and in words."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from ...datasets.groups.evidence import PHOTOGRAPH_MORE
from ...datasets.groups.seen import on_unscored_classes
from ...formats.model_file import MODEL_FILE
from ...utils.errors import counted, some_of
from ...utils.versions import FIT_FORMAT
from ..evaluation.intervals import Accuracy, leading, on_cut_bursts
from .changes import Changes, changes, in_words
from .choosing import NAMES_HELP
from .plan import FitPlan
from .run import Fitted

FIT_FILE = "fit.json"
PARTS_FILE = "parts.png"
_SCORES = {"test": "test", "val": "hold-out", "train": "cross-validated"}  # The first that there is leads.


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
    penalty: float  # the shrinkage of the leading backbone
    names_weight: float
    parts: list[str]
    unknown_below: float
    changes: Changes | None = None
    notes: list[str] = field(default_factory=list)
    accuracies: dict[str, Accuracy] = field(default_factory=dict)  # with intervals, the leading one first
    framing: dict[str, float] = field(default_factory=dict)  # of each backbone that predicts
    parts_classify: bool = False

    @classmethod
    def of(cls, checkpoint: Path, fitted: Fitted, plan: FitPlan) -> "FitResult":
        card, record, solution = fitted.network.card, fitted.record, fitted.learned.solution
        notes = [*fitted.notes, *_notes_on_the_score(fitted)]
        held_out = record.held_out_split()
        if labels := [label for label, split in zip(record.labels, record.splits, strict=True) if split == held_out]:
            notes += on_unscored_classes(card.classes, labels)
        if not solution.knows_strangers and len(record.learned_labels()) == len(card.classes):
            notes.append('There are too few photographs to place the threshold of "unknown".')
        accuracies, on_bursts = _with_the_leading_first(fitted, _accuracies(fitted))
        notes = [*filter(None, [on_bursts]), *notes]
        top1 = {name: accuracy.top1 for name, accuracy in accuracies.items()}
        cross_validated = accuracies.get("cross-validated")
        return cls(
            checkpoint=checkpoint,
            cross_validated_top1=top1.get("cross-validated"),
            cross_validated_mean_recall=cross_validated.mean_recall if cross_validated else None,
            test_top1=top1.get("test"),
            val_top1=top1.get("hold-out"),
            classes=len(card.classes),
            photographs=len(record.training_rows()),
            groups=len(set(record.groups)),
            embedded=fitted.embedded,
            blend=solution.blend,
            penalty=record.penalty,
            names_weight=solution.hyperparameters.names_weight,
            parts=card.part_names,
            unknown_below=solution.head.unknown_below,
            changes=changes(plan.earlier, plan, fitted) if plan.earlier else None,
            notes=notes,
            accuracies=accuracies,
            framing={network.name: network.framing for network in fitted.network.backbone.predicting},
            parts_classify=solution.head.part_weight is not None,
        )

    def save(self, path: Path) -> None:
        FIT_FORMAT.write(path, {**asdict(self), "checkpoint": MODEL_FILE})

    def __str__(self) -> str:
        if not self.accuracies:
            return f"{self.checkpoint}  not scored"
        name, first = next(iter(self.accuracies.items()))
        line = f"{self.checkpoint}  {name} top-1: {first.top1:.1f}"
        within = self.accuracies.get("cross-validated")
        if within and first.is_clearly_below(within):
            line += f", though {within.top1:.1f} within the training photographs: the shoots differ"
        return line

    def _choices(self) -> str:
        backbones = []
        for name, weight in self.blend.items():
            view = in_words(self.framing.get(name, 1))
            backbones.append(f"{name} {weight:.0%}, on {view}" if weight else f"{name} left out, as it adds nothing")
        names_help = "; the classes' names help" if self.names_weight > NAMES_HELP else ""
        parts_help = "; the parts help" if self.parts_classify else ""
        return f"Backbones chosen: {'; '.join(backbones)}{names_help}{parts_help}"

    def summary(self, grouped_by: list[str]) -> str:
        lines = []
        if self.photographs:
            embedded = counted(self.embedded, "photograph that was", "photographs that were")
            lines += [f"Embedded {embedded} not in the cache.", self._choices()]
        if self.parts:
            picture = self.checkpoint.with_name(PARTS_FILE)
            lines.append(f"Parts: {', '.join(self.parts)}. They are pictured in {picture}")
        if grouped_by:
            evidence = " and ".join(grouped_by)
            lines.append(f"Groups among the {self.photographs:,} training photographs, by {evidence}: {self.groups:,}.")
        for name, accuracy in self.accuracies.items():
            lines.append(f"{name.capitalize()} accuracy on {counted(accuracy.photographs, 'photograph')}: {accuracy}")
        lines += [f"Note: {note}" for note in self.notes]
        if self.changes:
            lines.append(str(self.changes))
        return "\n".join(lines)


def _accuracies(fitted: Fitted) -> dict[str, Accuracy]:
    """Of each split that has photographs with an answer."""
    record = fitted.record
    labels, predicted, splits = np.array(record.labels), np.array(record.predicted), np.array(record.splits, str)
    accuracies = {}
    for split, name in _SCORES.items():
        rows = (splits == split) & (predicted >= 0)
        if rows.any():
            accuracies[name] = Accuracy.of(labels[rows], predicted[rows], fitted.groups[rows])
    return accuracies


def _with_the_leading_first(fitted: Fitted, accuracies: dict[str, Accuracy]) -> tuple[dict[str, Accuracy], str]:
    """Also a note, if the user's split cuts through bursts."""
    record, split = fitted.record, fitted.record.held_out_split()
    if split is None:
        return accuracies, ""
    paths = {path for path, its_split in zip(record.paths, record.splits, strict=True) if its_split == split}
    in_bursts = len(paths & set(fitted.network.card.split.in_bursts))
    scored, grouped = accuracies[_SCORES[split]], accuracies.get("cross-validated")
    note = on_cut_bursts(in_bursts, len(paths), scored.top1, grouped.top1 if grouped else None)
    if grouped is None:
        return accuracies, note
    first, is_grouped = leading(scored, grouped, in_bursts)
    name = "cross-validated" if is_grouped else _SCORES[split]
    return {name: first} | {other: figure for other, figure in accuracies.items() if other != name}, note


def _notes_on_the_score(fitted: Fitted) -> list[str]:
    record, solution, classes = fitted.record, fitted.learned.solution, fitted.network.card.classes
    if not record.paths:
        return [
            "This model knows its classes by name alone. It has no score, promises no precision, and never answers "
            '"unknown". To improve it, label photographs with `part-mm serve MODEL --new DIR`, or sort them into '
            "class folders and run `part-mm fit DIR --from MODEL`."
        ]
    if 2 * len(record.learned_labels()) <= len(classes):
        return ["There is no score until most of the classes have photographs."]
    unscored = Counter(record.labels[row] for row in record.training_rows() if record.predicted[row] < 0)
    if unscored.total() == len(record.training_rows()):
        note = (
            "These photographs cannot be scored by cross-validation: each class is mostly one photograph or one group, "
            f"such as a burst. {PHOTOGRAPH_MORE}"
        )
        return [note + (' Until then, its scores and "unknown" may be too sure.' if solution.is_validated else "")]
    if not unscored:
        return []
    return [
        f"{counted(unscored.total(), 'photograph is', 'photographs are')} learned but not scored by cross-validation, "
        "which cannot leave out a photograph or a group that is most of its class. Photograph other specimens of "
        f"{some_of([classes[label] for label, _ in unscored.most_common()])}."
    ]
