"""The sentences that open the report: how good the model is, how sure that is, its worst classes, and what to do."""

from pathlib import Path

from ...datasets.groups.seen import WHY_UNSCORED
from ...datasets.names import spaced
from ...evaluation.accuracy import on_mean_recall
from ...utils.errors import counted
from ..reporting.report import Report

_PHOTOGRAPHS = {
    "test": ("test photograph", ", which it has never learned from"),
    "hold-out": ("photograph", " held out of its training"),
    "cross-validated": ("training photograph", ", each left out of the learning in turn (cross-validation)"),
    "all": ("photograph", ""),
}
_WORST_NAMED = 3
_WIDE_INTERVAL = 10  # points


def summary(figures: Report) -> list[str]:
    """Its paragraphs."""
    return [" ".join(_on_accuracy(figures)), *_beside_the_accuracy(figures), _on_the_worst(figures)]


def warnings(figures: Report) -> list[str]:
    """What makes the accuracy say less than it seems to."""
    notes = []
    if (in_training := figures["cross_validated"]) and in_training["is_clearly_higher"]:
        notes.append(
            f"The shoots differ: among its training photographs the model scores {in_training['top1']:.1f}% "
            f"(cross-validated), and on these {figures['accuracy']['top1']:.1f}%. Expect the lower figure on new "
            "photographs. To raise it, add training photographs from more days and places."
        )
    if (background := figures["background"]) and background["decides_much"]:
        hidden = "the object" if background["is_outlined"] else "the middle of the photograph"
        notes.append(
            f"The background may decide much. With {hidden} hidden, the model's answer keeps "
            f"{background['share']:.0f}% of its lead over the next class, in {background['images']} photographs. "
            "Unless the object fills the frame, it has learned the surroundings, and will do worse elsewhere. "
            "Photograph each class in several places, or crop to the object."
        )
    return [*notes, *figures["notes"]]


def _on_accuracy(figures: Report) -> list[str]:
    accuracy = figures["accuracy"]
    low, high = accuracy["interval"]
    photograph, which = _PHOTOGRAPHS[figures["scored_on"]]
    sentences = [
        f"Its best guess is right for {accuracy['right']:,} of {counted(accuracy['images'], photograph)}{which}.",
        f"On others like them, expect {low:.1f}% to {high:.1f}% (the 95% interval).",
    ]
    if accuracy["groups"] < accuracy["images"]:
        groups = counted(accuracy["groups"], "group")
        sentences.append(f"They come in {groups}, such as bursts, and the interval allows for that.")
    return sentences


def _beside_the_accuracy(figures: Report) -> list[str]:
    """What top-1 does not show. The terminal says it too."""
    accuracy, sentences = figures["accuracy"], []
    if remark := on_mean_recall(accuracy["top1"], accuracy["mean_recall"]):
        sentences.append(remark)
    if accuracy["unknown"]:
        sentences.append(
            f'`predict` answers "unknown" in place of its best guess for {counted(accuracy["unknown"], "photograph")}, '
            f"so its label is right for {accuracy['right_labels'] / accuracy['images']:.1%}."
        )
    if left_out := figures["not_scored"]:
        sentences.append(f"{counted(left_out, 'photograph is', 'photographs are')} not scored: {WHY_UNSCORED}.")
    return sentences


def _on_the_worst(figures: Report) -> str:
    with_mistakes = [row for row in figures["recall"] if row["right"] < row["images"]][:_WORST_NAMED]
    worst = [f"{spaced(row['class'])} ({row['right']} of {row['images']} right)" for row in with_mistakes]
    if worst:
        return f"The worst {'class is' if len(worst) == 1 else 'classes are'} {', '.join(worst)}."
    scored = sum(row["images"] > 0 for row in figures["recall"])
    if scored < len(figures["recall"]):
        return f"That covers only {scored} of its {len(figures['recall'])} classes."
    return "It made no mistake here, so no class is the worst."


def next_steps(figures: Report, review_command: str) -> list[str]:
    steps = []
    if likely := [wrong for wrong in figures["likely_wrong_labels"] if wrong["is_likely"]]:
        steps.append(f"Look at the {counted(len(likely), 'likely wrong label')} below.")
        if any(wrong["split"] == "train" for wrong in likely):
            steps[-1] += f" To correct {'it' if len(likely) == 1 else 'them'}, run `{review_command}` and open Review."
    if pairs := figures["confused_pairs"]:
        steps.append(f"Add photographs of {spaced(' and '.join(pairs[0]['classes']))}, which it confuses most.")
    low, high = figures["accuracy"]["interval"]
    if high - low > _WIDE_INTERVAL:
        steps.append("Add photographs to score on, which would make the figure surer.")
    return steps or ["Try it on photographs from another day or place."]


def in_the_terminal(figures: Report, page: Path) -> str:
    """What `part-mm report` prints."""
    accuracy, lines = figures["accuracy"], []
    if figures["unreadable"]:
        lines.append(f"{counted(len(figures['unreadable']), 'file')} could not be read. The report says which.")
    lines += [f"Note: {note}" for note in warnings(figures)]
    lines += _beside_the_accuracy(figures)
    lines += [f"Top-1 by {rank['rank']}: {rank['top1']:.1f}" for rank in figures["ranks"][1:]]
    low, high = accuracy["interval"]
    lines.append(f"{page}  {figures['scored_on']} top-1: {accuracy['top1']:.1f} (95% interval {low:.1f} to {high:.1f})")
    return "\n".join(lines)
