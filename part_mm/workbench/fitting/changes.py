"""What an update changed, evaluated on photographs that neither model had learned from when it answered."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import fmean

from ...formats.fit_record import FitRecord
from ...formats.model_file import ModelCard
from ...photos.content import digests
from ...utils.errors import counted, some_of
from ..recognizers.loading import recognizer_for
from ..recognizers.outputs import Outputs
from ..tables.spellings import KnownNames
from .plan import EarlierFit, FitPlan
from .run import Fitted


@dataclass
class Changes:
    classes_added: list[str]
    classes_removed: list[str]
    added: int  # training photographs
    removed: int
    relabelled: int
    compared_on: str  # "test", "val" or "cross-validation"
    compared: int
    top1_before: float | None
    top1_after: float | None
    turned_right: list[str]
    turned_wrong: list[str]
    held_out_relabelled: int = 0  # test and val photographs
    held_out_removed: int = 0
    held_out_unscored: int = 0  # They are still in the data, but the new model cannot be scored on them.
    top1_after_by_earlier_labels: float | None = None  # of the compared ones, if any of them was relabelled
    classes_renamed: dict[str, str] = field(default_factory=dict)  # the new name, by the old one
    earlier_answers: dict[str, str] = field(default_factory=dict)  # by path, of those that turned right or wrong
    answers: dict[str, str] = field(default_factory=dict)  # the new model's, likewise
    other: list[str] = field(default_factory=list)  # a sentence for each setting that differs

    def __str__(self) -> str:
        lines = [
            f"Since the earlier model: {counted(self.added, 'photograph')} added, {self.removed:,} removed, "
            f"{self.relabelled:,} relabelled."
        ]
        lines += [f"  Renamed {old} to {new}." for old, new in self.classes_renamed.items()]
        lines += [f"  {sentence}" for sentence in self.other]
        if self.compared:
            where = f"{counted(self.compared, 'photograph')} that neither had seen ({self.compared_on})"
            lines.append(f"  Top-1 on {where}: {self.top1_before:.1f} -> {self.top1_after:.1f}")
        if self.held_out_relabelled or self.held_out_removed or self.held_out_unscored:
            counts = f"{self.held_out_relabelled:,} relabelled, {self.held_out_removed:,} removed"
            lines.append(f"  Test and val photographs: {counts}, {self.held_out_unscored:,} no longer scored.")
        if self.top1_after_by_earlier_labels is not None:
            lines.append(f"  By their earlier labels, top-1 is now {self.top1_after_by_earlier_labels:.1f}.")
        lists = {
            "New classes": self.classes_added,
            "Classes gone": self.classes_removed,
            "Turned right": self.turned_right,
            "Turned wrong": self.turned_wrong,
        }
        lines += [f"  {title} ({len(items):,}): {some_of(items, 5)}" for title, items in lists.items() if items]
        return "\n".join(lines)


def changes(earlier: EarlierFit, plan: FitPlan, fitted: Fitted) -> Changes:
    """Photographs are matched by content. Both models' answers are held against the labels as they are now."""
    old, old_classes = earlier.record, earlier.card.classes
    new, card = fitted.record, fitted.network.card
    new_classes = card.classes
    unscored = set(digests(plan.catalog.root / path for path in card.split.unscored))
    renamed = _renamed(old, old_classes, new, new_classes)
    old_classes = [renamed.get(name, name) for name in old_classes]
    old_labels, old_held_out = _labels(old, old_classes)
    new_labels, new_held_out = _labels(new, new_classes)
    old_predicted = zip(old.digests, old.predicted, strict=True) if old.paths else _by_names_alone(earlier, plan, new)
    old_answers = {digest: old_classes[label] for digest, label in old_predicted if label >= 0}
    predicted = [*fitted.learned.solution.held_out_labels.tolist(), *new.predicted[len(new.training_rows()) :]]
    answered_by_both = [row for row, digest in enumerate(new.digests) if digest in old_answers and predicted[row] >= 0]
    available = {new.splits[row] for row in answered_by_both}
    split = next((name for name in ("test", "val") if name in available), "train")
    rows = [row for row in answered_by_both if new.splits[row] == split]

    was_right = {row: old_answers[new.digests[row]] == new_classes[new.labels[row]] for row in rows}
    is_right = {row: predicted[row] == new.labels[row] for row in rows}
    turned = [row for row in rows if is_right[row] != was_right[row]]
    relabelled = {digest for digest, label in new_held_out.items() if old_held_out.get(digest, label) != label}
    by_earlier_labels = None
    if any(new.digests[row] in relabelled for row in rows):
        earlier_labels = new_held_out | old_held_out
        by_earlier_labels = 100 * fmean(new_classes[predicted[i]] == earlier_labels[new.digests[i]] for i in rows)
    before, after = _settings(earlier.card), _settings(card)
    return Changes(
        classes_added=[name for name in new_classes if name not in old_classes],
        classes_removed=[name for name in old_classes if name not in new_classes],
        classes_renamed=renamed,
        added=len(new_labels.keys() - old_labels.keys()),
        removed=len(old_labels.keys() - new_labels.keys()),
        relabelled=sum(old_labels[digest] != new_labels[digest] for digest in old_labels.keys() & new_labels.keys()),
        compared_on="cross-validation" if split == "train" else split,
        compared=len(rows),
        top1_before=100 * fmean(was_right.values()) if rows else None,
        top1_after=100 * fmean(is_right.values()) if rows else None,
        turned_right=[new.paths[row] for row in turned if is_right[row]],
        turned_wrong=[new.paths[row] for row in turned if was_right[row]],
        held_out_relabelled=len(relabelled),
        held_out_removed=len(old_held_out.keys() - set(new.digests) - unscored),
        held_out_unscored=len(old_held_out.keys() & unscored),
        top1_after_by_earlier_labels=by_earlier_labels,
        earlier_answers={new.paths[row]: old_answers[new.digests[row]] for row in turned},
        answers={new.paths[row]: new_classes[predicted[row]] for row in turned},
        other=[f"{name}: {after[name]}. Before: {before[name]}." for name in after if after[name] != before[name]],
    )


def _by_names_alone(earlier: EarlierFit, plan: FitPlan, new: FitRecord) -> Iterator[tuple[str, int]]:
    """Digests and answers. A model from names has learned from no photograph, so it may answer any."""
    model = recognizer_for(earlier.path, str(plan.device), dtype=str(plan.dtype).removeprefix("torch."))
    for row, outputs in model.cached_outputs([plan.catalog.root / path for path in new.paths], plan.catalog.banner):
        if isinstance(outputs, Outputs):
            yield new.digests[row], int(outputs.logits.argmax())


def _settings(card: ModelCard) -> dict[str, str]:
    backbone, head = card.config["model"]["backbone"], card.config["model"]["head"]
    used = [member for member in backbone["members"] if member["name"] in backbone["used"]]
    return {
        "Backbones": " and ".join(f"{member['name']} on {in_words(member.get('framing', 1))}" for member in used),
        "Parts": ", ".join(card.part_names) or "none",
        "Parts help to classify": "yes" if backbone.get("pooling") else "no",
        'The threshold of "unknown"': f"{head['unknown_below']:g}",
    }


def in_words(framing: float) -> str:
    return "the whole photograph" if framing == 1 else f"the middle {framing:.0%} of the photograph"


def _renamed(old: FitRecord, old_classes: list[str], new: FitRecord, new_classes: list[str]) -> dict[str, str]:
    """Each class that is gone, with the class that most of its photographs have now. That may be a merger.

    A class that had no photographs may only have been spelt anew.
    """
    (old_labels, _), (new_labels, _) = _labels(old, old_classes), _labels(new, new_classes)
    gone = set(old_classes) - set(new_classes)
    went_to: dict[str, Counter[str]] = defaultdict(Counter)
    for digest, name in old_labels.items():
        if name in gone and digest in new_labels:
            went_to[name][new_labels[digest]] += 1
    counts = Counter(old_classes[label] for label in old.labels[: len(old.training_rows())])
    commonest = {name: classes.most_common(1)[0] for name, classes in went_to.items()}
    renamed = {name: new_name for name, (new_name, count) in commonest.items() if 2 * count > counts[name]}
    known = KnownNames(new_classes)
    return {name: matches[0] for name in sorted(gone) if (matches := known.matches(name))} | renamed


def _labels(record: FitRecord, classes: list[str]) -> tuple[dict[str, str], dict[str, str]]:
    """By digest: of the training photographs, and of the others."""
    pairs = [(digest, classes[label]) for digest, label in zip(record.digests, record.labels, strict=True)]
    count = len(record.training_rows())
    return dict(pairs[:count]), dict(pairs[count:])
