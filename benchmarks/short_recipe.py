"""Prints the short recipe's table of docs/results.md, and draws its learning curves, from the trials of tuning.py.

python benchmarks/short_recipe.py
"""

from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from tuning import RESULTS, read_records

from part_mm.evaluation.paired import paired_difference

PICTURE = Path(__file__).parents[1] / "docs" / "curves.png"
RECIPE = dict(images_per_class=None, augmentation="light", frozen_stages=2)
# Each row's arm, and its settings. They are those of configs/short/.
ROWS = {
    "Baseline": ("baseline", dict(RECIPE, classifier_rate=2.5e-3)),
    "Pooled X^g": ("pooled", RECIPE),
    "Transformer": ("transformer", RECIPE),
    "PART": ("part", RECIPE),
}
Runs = list[dict[str, Any]]  # a record for each seed


def runs_by_row() -> dict[str, Runs]:
    records = [record for record in read_records(RESULTS) if record["data"] == "cub50"]
    return {
        name: [record for record in records if (record["arm"], record["set"]) == trial] for name, trial in ROWS.items()
    }


def print_table(rows: dict[str, Runs]) -> None:
    print("| Arm | Seeds | Top-1 | PART's gain over it (95% interval) | Log loss | Core-minutes |")
    print("|---" * 6 + "|")
    of_part = [run["correct"] for run in rows["PART"]]
    for name, runs in rows.items():
        gain = "" if name == "PART" else paired_difference(of_part, [run["correct"] for run in runs])
        top1 = fmean(run["top1"] for run in runs)
        log_loss = fmean(run["nll"] for run in runs)
        minutes = fmean(run["core_seconds"] for run in runs) / 60
        print(f"| {name} | {len(runs)} | {top1:.1f} | {gain} | {log_loss:.2f} | {minutes:.0f} |")


def draw_curves(rows: dict[str, Runs]) -> None:
    figure = Figure((10, 3.6), layout="constrained")
    loss_axes, top1_axes = figure.subplots(1, 2)
    for (name, runs), marker in zip(rows.items(), "osv^", strict=True):
        losses = np.mean([run["curves"]["loss_global"] for run in runs], 0)
        top1 = np.mean([run["curves"]["top1"] for run in runs], 0)
        epochs = np.arange(1, len(losses) + 1)
        interval = len(losses) // len(top1)
        loss_axes.plot(epochs, losses, marker=marker, markersize=4, label=name)
        top1_axes.plot(epochs[interval - 1 :: interval], top1, marker=marker, label=name)
    loss_axes.set(xlabel="Epoch", title="Training loss of the global classifier")
    top1_axes.set(xlabel="Epoch", title="Top-1 on the hold-out, in percent")
    top1_axes.legend()
    figure.savefig(PICTURE, dpi=90)


if __name__ == "__main__":
    rows = runs_by_row()
    print_table(rows)
    draw_curves(rows)
