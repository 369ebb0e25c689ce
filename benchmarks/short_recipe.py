"""Prints the short recipe's table of docs/results.md, and draws its learning curves.

    python benchmarks/short_recipe.py

The table is from the runs' result.json files, which are kept in results/short/. The curves are from the trials of
tuning.py, since the test split is scored only once.
"""

from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from intervals import paired_difference
from matplotlib.figure import Figure
from tuning import RESULTS, read_records

from part_mm.formats.results import Result

PICTURE = Path(__file__).parents[1] / "docs" / "curves.png"
SCORED = Path(__file__).parent / "results" / "short"
CONFIGS = {"Baseline": "baseline", "Pooled X^g": "pooled", "Transformer": "transformer", "PART": "part_r50_cub"}
RECIPE = dict(images_per_class=None, augmentation="light", frozen_stages=2)
# Each row's arm, and its settings. They are those of configs/short/.
ROWS = {
    "Baseline": ("baseline", dict(RECIPE, classifier_rate=2.5e-3)),
    "Pooled X^g": ("pooled", RECIPE),
    "Transformer": ("transformer", RECIPE),
    "PART": ("part", RECIPE),
}
Runs = list[dict[str, Any]]  # a record for each seed


def holdout_runs() -> dict[str, Runs]:
    records = [record for record in read_records(RESULTS) if record["data"] == "cub50"]
    return {
        name: [record for record in records if (record["arm"], record["set"]) == trial] for name, trial in ROWS.items()
    }


def runs_on_the_test_split() -> dict[str, list[Result]]:
    return {
        name: [Result.load(path) for path in sorted(SCORED.glob(f"{config}_seed*.json"))]
        for name, config in CONFIGS.items()
    }


def print_table(rows: dict[str, list[Result]]) -> None:
    if len({run.scored for runs in rows.values() for run in runs}) != 1:
        raise SystemExit(f"The runs in {SCORED} were not scored on the same photographs.")
    correct = {name: [str(run.correct) for run in runs] for name, runs in rows.items()}
    print("| Arm | Top-1 | Each seed | PART's gain over it (95% interval) |")
    print("|---" * 4 + "|")
    for name, runs in correct.items():
        gain = "" if name == "PART" else paired_difference(correct["PART"], runs)
        top1 = [100 * run.count("1") / len(run) for run in runs]
        each_seed = ", ".join(f"{value:.1f}" for value in top1)
        print(f"| {name} | {fmean(top1):.1f} | {each_seed} | {gain} |")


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
    print_table(runs_on_the_test_split())
    draw_curves(holdout_runs())
