"""PART against its controls on cars, with the learning rate tuned for each arm.

    python benchmarks/cars.py DATA_ROOT [--runs N|all] [--arms ARM...] [--seeds 0 1 2]

Each arm tries the same rates on a hold-out of the training split. Its best rate is then trained on the whole training
split, once for each seed, and scored on the test split. Rates that tie are all trained. An invocation does the next
missing run, and prints the tables. A run that was interrupted goes on from its last checkpoint.
"""

import argparse
import hashlib
import json
import os
import platform
import shutil
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import torch
from intervals import paired_difference

from part_mm.compat.autocast import fastest_dtype
from part_mm.compat.devices import usable_device
from part_mm.engine.options import TrainOptions
from part_mm.engine.training import train
from part_mm.formats.results import RESULT_FILE, Result
from part_mm.utils.errors import PartError

RESULTS = Path(__file__).parent / "results" / "cars.jsonl"
RECORD_FORMAT = 1
CONFIGS = {"pooled": "short/pooled", "transformer": "short/transformer", "part": "short/part_r50_cub"}  # cheapest first
TITLES = {"pooled": "Pooled X^g", "transformer": "Transformer", "part": "PART"}
RATES = (0.002, 0.005, 0.012)  # SGD's. The classifiers' rates are multiples of it.
HOLDOUT = 0.3


class Run(NamedTuple):
    arm: str
    rate: float
    seed: int
    split: str  # that is scored: "val", which is the hold-out, or "test"


Records = dict[Run, dict[str, Any]]


def read_records(path: Path, experiment: dict[str, Any]) -> Records:
    lines = path.read_text("utf-8").splitlines() if path.exists() else []
    records = [record for record in map(json.loads, lines) if experiment.items() <= record.items()]
    for split in ("val", "test"):
        if len({record["scored"] for record in records if record["split"] == split}) > 1:
            raise PartError(f"The {split} runs in {path} were not scored on the same photographs. Remove the old ones.")
    return {Run(*(record[name] for name in Run._fields)): record for record in records}


def trials(arm: str) -> list[Run]:
    return [Run(arm, rate, 0, "val") for rate in RATES]


def best_rates(arm: str, records: Records) -> list[float]:
    """Empty until every rate has been tried. A tie is not broken, since the choice could flatter another arm."""
    if not all(run in records for run in trials(arm)):
        return []
    best = max(records[run]["top1"] for run in trials(arm))
    return [run.rate for run in trials(arm) if records[run]["top1"] == best]


def next_run(arms: Sequence[str], seeds: Sequence[int], records: Records) -> Run | None:
    """Every arm's trials come first. Then the arms take turns, so that they have the same seeds when time runs out."""
    wanted = [run for arm in arms for run in trials(arm)]
    for seed in seeds:
        wanted += [Run(arm, rate, seed, "test") for arm in arms for rate in best_rates(arm, records)]
    return next((run for run in wanted if run not in records), None)


def hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"{names[0] if names else platform.processor()} (threads: {torch.get_num_threads()})"


def measure(run: Run, args: argparse.Namespace, work_dir: Path) -> dict[str, Any]:
    device = usable_device(args.device)
    dtype = str(fastest_dtype(device)).removeprefix("torch.")
    is_trial = run.split == "val"
    options = TrainOptions(
        CONFIGS[run.arm],
        args.data_root,
        size=args.size,
        epochs=args.epochs,
        pretrained=args.pretrained,
        device=args.device,
        seed=run.seed,
        tune=is_trial,
        holdout=HOLDOUT if is_trial else None,
        work_dir=work_dir,
        resume=True,
        cfg_options={
            "optim_wrapper.optimizer.lr": run.rate,
            "optim_wrapper.dtype": dtype,
            "default_hooks.part_pictures": None,
        },
    )
    is_resumed = work_dir.exists()
    start = sum(os.times()[:4])  # with the loaders' workers
    if not (work_dir / RESULT_FILE).exists():
        train(options)
    core_seconds = None if is_resumed else round(sum(os.times()[:4]) - start)
    result = Result.load(work_dir / RESULT_FILE)
    if result.split != run.split:
        raise PartError(f"{args.data_root} needs a train and a test split, and no val split.")
    return {**asdict(result), "dtype": dtype, "hardware": hardware(device), "core_seconds": core_seconds}


def table_of_rates(records: Records) -> list[str]:
    lines = ["| Top-1 on the hold-out, at the rate | " + " | ".join(map(str, RATES)) + " |"]
    lines.append("|---" * (1 + len(RATES)) + "|")
    for arm, title in TITLES.items():
        cells = [f"{records[run]['top1']:.1f}" if run in records else "not run" for run in trials(arm)]
        lines.append(f"| {title} | {' | '.join(cells)} |")
    return lines


def table_of_seeds(records: Records) -> list[str]:
    rows = {(arm, rate): _by_seed(arm, rate, records) for arm in CONFIGS for rate in best_rates(arm, records)}
    of_part = {rate: runs for (arm, rate), runs in rows.items() if arm == "part"}
    gains = [f"The gain of PART at {rate} over it (95% interval)" for rate in of_part]
    table = [["Arm", "Rate", "Top-1 on the test split", "Each seed", *gains], ["---"] * (4 + len(gains))]
    for (arm, rate), runs in rows.items():
        mean = f"{fmean(record['top1'] for record in runs.values()):.1f}" if runs else "not run"
        each_seed = ", ".join(f"{seed}: {record['top1']:.1f}" for seed, record in runs.items())
        gains = ["" if arm == "part" else _gain(ours, runs) for ours in of_part.values()]
        table.append([TITLES[arm], str(rate), mean, each_seed, *gains])
    return [f"| {' | '.join(cells)} |" for cells in table]


def _by_seed(arm: str, rate: float, records: Records) -> dict[int, dict[str, Any]]:
    return {run.seed: records[run] for run in sorted(records) if run == Run(arm, rate, run.seed, "test")}


def _gain(ours: dict[int, dict[str, Any]], theirs: dict[int, dict[str, Any]]) -> str:
    """Over the seeds that both have."""
    seeds = [seed for seed in ours if seed in theirs]
    if not seeds:
        return ""
    difference = paired_difference(*([runs[seed]["correct"] for seed in seeds] for runs in (ours, theirs)))
    return f"{difference}, over photographs only" if len(seeds) == 1 else str(difference)


def report(records: Records, experiment: dict[str, Any]) -> str:
    settings = ", ".join(f"{name}={value}" for name, value in experiment.items() if value is not None)
    machines = sorted({f"{record['dtype']} on {record['hardware']}" for record in records.values()})
    method = f"Settings: {settings}. Runs: {len(records)}, in {' and '.join(machines) or 'no format yet'}."
    return "\n".join([*table_of_rates(records), "", *table_of_seeds(records), "", method])


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("data_root", type=Path)
    add("--runs", default=1, type=lambda word: sys.maxsize if word == "all" else int(word), help="0 only prints")
    add("--arms", nargs="+", choices=CONFIGS, default=list(CONFIGS))
    add("--seeds", nargs="+", type=int, default=[0, 1, 2])
    add("--size", type=int, default=128)
    add("--epochs", type=int, default=14)
    add("--pretrained", help="default: the configs' own, which are torchvision's V1 weights")
    add("--device")
    add("--results", type=Path, default=RESULTS, help="one JSON record a line")
    add("--work-dir", type=Path, default=Path("work_dirs/cars"), help="holds a run's checkpoints until it ends")
    args = parser.parse_args(words)
    weights = args.pretrained and Path(args.pretrained).name
    experiment = dict(data=args.data_root.resolve().name, size=args.size, epochs=args.epochs, pretrained=weights)
    arms = [arm for arm in CONFIGS if arm in args.arms]

    for _ in range(args.runs):
        run = next_run(arms, args.seeds, read_records(args.results, experiment))
        if run is None:
            break
        digest = hashlib.sha256(repr(experiment).encode()).hexdigest()[:8]
        work_dir = args.work_dir / "_".join(map(str, [*run, digest]))
        record = {"format_version": RECORD_FORMAT, **experiment, **run._asdict(), **measure(run, args, work_dir)}
        with args.results.open("a", encoding="utf-8") as file:
            print(json.dumps(record), file=file)
        shutil.rmtree(work_dir)
    print(report(read_records(args.results, experiment), experiment))


if __name__ == "__main__":
    try:
        main()
    except PartError as error:
        sys.exit(f"error: {error}")
