"""The score on whole groups, which leads where a split cuts through bursts."""

from pathlib import Path
from statistics import fmean
from typing import Any

from ...compat.distributed import print_once
from ...datasets.wrapping import innermost, labelled_paths
from ...formats.model_file import ModelCard
from ...photos.files import relative
from .intervals import on_cut_bursts


def grouped_figure(card: ModelCard) -> tuple[str, float] | None:
    """The name and top-1 of the score on whole groups that were kept from training, if the model has one."""
    if record := card.fit:
        rows = [row for row in record.training_rows() if record.predicted[row] >= 0]
        right = [record.predicted[row] == record.labels[row] for row in rows]
        return ("cross-validated", 100 * fmean(right)) if right else None
    if card.split.holdout and card.history and "top1" in card.history[-1]:
        return "hold-out", card.history[-1]["top1"]
    return None


def figure_that_leads(card: ModelCard, dataset: Any, top1: float) -> tuple[str, float] | None:
    """For `train` and `test`: the `grouped_figure`, after a note, if the scored `dataset` cuts through bursts."""
    scored = [path for path, _ in labelled_paths(dataset)]
    root = Path(getattr(innermost(dataset), "data_root", None) or ".")
    in_bursts = {relative(Path(path), root) for path in scored} & set(card.split.in_bursts)
    grouped = grouped_figure(card)
    if note := on_cut_bursts(len(in_bursts), len(scored), top1, grouped[1] if grouped else None):
        print_once(f"Note: {note}")
        return grouped
    return None
