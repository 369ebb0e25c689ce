"""The columns of a table, from its rows' finished runs."""

import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from paper_tables import cost
from paper_tables.paired import Difference, paired_difference
from paper_tables.part_metrics import PART_METRICS
from paper_tables.rows import Row, say
from part_mm.compat.devices import usable_device
from part_mm.formats.model_file import MODEL_FILE, ModelFile
from part_mm.models.building import build_model, fold_batch_norm
from part_mm.utils.errors import PartError
from part_mm.utils.user_modules import import_users_modules

_COSTS = ["M parameters, training", "M parameters, inference", "GFLOPs", "Images/s, training", "Images/s, inference"]
_ONE_SEED = "over photographs only"


class Gain(NamedTuple):
    difference: Difference
    seeds: int  # that both rows have finished


def gain_over(first: Row, row: Row) -> Gain | None:
    """Seed by seed. Only where both were scored on the same photographs, and say which were right."""
    ours, theirs = row.by_seed(), first.by_seed()
    seeds = sorted(ours.keys() & theirs.keys())
    scored = {runs[seed].scored for runs in (ours, theirs) for seed in seeds}
    if row is first or len(scored) != 1 or None in scored:
        return None
    answers = ([runs[seed].correct or "" for seed in seeds] for runs in (ours, theirs))
    return Gain(paired_difference(*answers), len(seeds))


def costs(row: Row) -> list[str]:
    """As `_COSTS` names them. None depends on the weights, so the model is built without them."""
    model_file = next((folder / MODEL_FILE for folder in row.runs if (folder / MODEL_FILE).exists()), None)
    if model_file is None:
        return [""] * len(_COSTS)
    import_users_modules(row.imported)
    try:
        card = ModelFile.load(model_file).card
        in_training = cost.million_parameters(build_model(card.config, with_parts=True))
        model = build_model(card.config).to(usable_device(row.options.device)).eval()
    except PartError as error:  # Its scores stand all the same.
        say(f"Note: {row.config} has no costs. {error}")
        return [""] * len(_COSTS)
    size = card.preprocessing and card.preprocessing.crop
    speeds = [result.images_per_second for result in row.runs.values() if result.images_per_second]
    figures = [in_training, cost.million_parameters(model), size and cost.gigaflops(model, size)]
    figures.append(statistics.median(speeds) if speeds else None)
    fold_batch_norm(getattr(model, "backbone", model))
    figures.append(size and cost.images_per_second(model, size))
    return ["" if figure is None else f"{figure:.1f}" for figure in figures]


def _mean_and_spread(values: Sequence[float]) -> list[str]:
    mean = f"{statistics.fmean(values):.1f}" if values else ""
    spread = f"{statistics.stdev(values):.1f}" if len(values) > 1 else ""
    return [mean, spread]


def _joined(mean_and_spread: Sequence[str]) -> str:
    return " ± ".join(filter(None, mean_and_spread))


def _part_metric(row: Row, key: str) -> list[str]:
    """Over all of the row's seeds or none, so that the column of seeds holds for it too."""
    is_complete = all(key in result.metrics for result in row.runs.values())
    return _mean_and_spread([result.metrics[key] for result in row.runs.values()] if is_complete else [])


def tabulate(
    rows: Sequence[Row], published: Mapping[str, float | None], data: str, flags: str, with_part_metrics: bool
) -> tuple[list[list[str]], list[list[str]]]:
    """For reading, and with a number in each cell."""
    gains = [gain_over(rows[0], row) for row in rows]
    paired_seeds = {gain.seeds for gain in gains if gain}
    interval = f"95% interval, {_ONE_SEED}" if paired_seeds == {1} else "95% interval"
    metrics = PART_METRICS if with_part_metrics else {}
    to_read = [["Config", f"Paper, {data}", "Ours, mean ± sd", "Seeds", f"Difference ({interval})", *metrics, *_COSTS]]
    numbers = [["config", "paper", "top1", "sd", "seeds", "difference", "low", "high", *_COSTS, "paired_seeds"]]
    numbers[0] += [name.lower() + suffix for name in metrics for suffix in ("", "_sd")] + ["flags"]

    for row, gain in zip(rows, gains, strict=True):
        names = [row.config, str(published[row.config] or "")]
        scores = [result.top1 for result in row.runs.values() if result.top1 is not None]
        top1, seeds, cost_cells = _mean_and_spread(scores), str(len(scores)), costs(row)
        parts = [_part_metric(row, key) for key in metrics.values()]
        gain_text = str(gain.difference) if gain else ""
        if gain and gain.seeds == 1 and paired_seeds != {1}:
            gain_text += f", {_ONE_SEED}"
        elif gain and gain.seeds < max(len(row.runs), len(rows[0].runs)):
            gain_text += f", on {gain.seeds} of the seeds"
        to_read.append([*names, _joined(top1) or "not run", seeds, gain_text, *map(_joined, parts), *cost_cells])

        gain_cells = [f"{value:.2f}" for value in gain.difference] if gain else [""] * 3
        numbers.append([*names, *top1, seeds, *gain_cells, *cost_cells, str(gain.seeds) if gain else ""])
        numbers[-1] += [cell for metric in parts for cell in metric] + [flags]
    return to_read, numbers
