"""PART against its three controls, under the paper's recipe and the authors'. benchmarks/gpu.sh runs it.

The eight runs share one device, side by side. One timed epoch of them all says how many epochs fit into the minutes.
An invocation stops at its time limit and exits with 3. The same command then goes on from the last checkpoints.
Other flags go to `part-mm train`.
"""

import argparse
import hashlib
import math
import os
import signal
import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from intervals import paired_difference

from part_mm.datasets.layouts import read_catalog
from part_mm.formats.results import RESULT_FILE, Result
from part_mm.utils.errors import PartError
from part_mm.utils.files import locked, write_text
from part_mm.utils.versions import Format

UNFINISHED = 3  # the exit status
CONTROLS_FORMAT = Format(1, "a record of the controls")
RECIPES = {"The paper's": "", "The authors'": "released/"}
# name -> config, its overrides, and the paper's top-1 on all of CUB after 250 epochs
ARMS = {
    "Baseline": ("ablations/baseline", [], 85.4),
    "Pooled X^g": ("part_r50_cub", ["model.head.parts=None", "model.neck.num_layers=0"], None),
    "Transformer": ("part_r50_cub", ["model.head.parts=None"], 88.2),
    "PART": ("part_r50_cub", [], 89.6),
}
RUNS = [(recipe, arm) for recipe in RECIPES for arm in ARMS]
_SECONDS_BETWEEN_CHECKPOINTS = 30
Results = dict[tuple[str, str], Result]


@dataclass
class Length:
    epochs: int
    checkpoint_interval: int


class OutOfTime(Exception):
    pass


def side_by_side(folder: Path, length: Length, flags: list[str], deadline: float, log: Path) -> Results:
    """Start or resume each run that has no result yet, and wait for them all."""
    work_dirs = {(recipe, arm): folder / RECIPES[recipe] / arm.split()[0].lower() for recipe, arm in RUNS}
    waiting = [run for run in RUNS if not (work_dirs[run] / RESULT_FILE).exists()]
    processes = {}
    try:
        for run in waiting:
            processes[run] = _start(*run, work_dirs[run], length, flags)
        while any(process.poll() is None for process in processes.values()):
            if any(process.returncode for process in processes.values()):
                break
            if time.monotonic() > deadline:
                raise OutOfTime
            time.sleep(1)
        for run, process in processes.items():
            if process.returncode:
                raise PartError(f"{run[0]} {run[1]} failed. Its output is at the end of its part of {log}.")
    finally:
        with log.open("a", encoding="utf-8") as file:
            for run, process in processes.items():
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)  # Its checkpoints are written whole or not at all.
                    process.wait()
                print(f"== {work_dirs[run]}", (work_dirs[run] / "output.txt").read_text(), sep="\n", file=file)
    return {run: Result.load(work_dirs[run] / RESULT_FILE) for run in RUNS}


def _start(recipe: str, arm: str, work_dir: Path, length: Length, flags: list[str]) -> subprocess.Popen:
    config, overrides, _ = ARMS[arm]
    saving = [f"default_hooks.checkpoint.interval={length.checkpoint_interval}", "default_hooks.part_pictures=None"]
    command = [sys.executable, "-m", "part_mm", "train", RECIPES[recipe] + config, *flags]
    command += ["--epochs", str(length.epochs), "--no-validate", "--work-dir", str(work_dir), "--resume"]
    command += ["--cfg-options", *overrides, *saving]
    # So that each takes its share of the cores and of the shared memory.
    environment = {**os.environ, "LOCAL_WORLD_SIZE": str(len(RUNS)), "OMP_NUM_THREADS": "1"}
    work_dir.mkdir(parents=True, exist_ok=True)
    with (work_dir / "output.txt").open("w") as output:
        return subprocess.Popen(command, stdout=output, stderr=output, env=environment, start_new_session=True)


def length_for(minutes: float, images: int, timed: Results, seconds_at_once: float) -> Length:
    """By the slowest run. It gains speed as the others end, so the minutes are rather too many than too few."""
    seconds_an_epoch = images / min(result.images_per_second or math.inf for result in timed.values())
    if 2 * seconds_an_epoch > seconds_at_once:
        raise PartError(f"An epoch takes {seconds_an_epoch:.0f} s, so no invocation would finish one. Raise PATIENCE.")
    epochs = max(1, min(250, round(60 * minutes / seconds_an_epoch)))
    return Length(epochs, max(1, round(_SECONDS_BETWEEN_CHECKPOINTS / seconds_an_epoch)))


def table(results: Results, timed: Results, length: Length, flags: list[str], is_cub: bool) -> str:
    lines = [
        "| Recipe | Arm | Paper: all of CUB | Ours: top-1 | PART's gain over it (95% interval, over "
        "photographs only) | Images a second |",
        "|---|---|---|---|---|---|",
    ]
    for (recipe, arm), result in results.items():
        part = results[recipe, "PART"]
        if result.scored != part.scored or not (part.correct and result.correct):
            raise PartError(f"{recipe} {arm} and PART were not scored on the same photographs.")
        gain = "" if arm == "PART" else paired_difference([part.correct], [result.correct])
        speed = timed[recipe, arm].images_per_second
        published = ARMS[arm][2] if is_cub else None  # One benchmark's figures never stand beside runs on another.
        lines.append(f"| {recipe} | {arm} | {published or ''} | {result.top1:.1f} | {gain} | {speed:.0f} |")
    method = (
        f"Epochs: {length.epochs}, with the schedule shrunk to fit. The last is scored once, on "
        f"{len(part.correct or ''):,} {part.split} photographs. The flags were `{' '.join(flags)}`. There is one seed, "
        "so the intervals leave out the spread between seeds. The speeds are of training, with all eight runs sharing "
        f"{part.device}."
    )
    return "\n".join([*lines, "", method, ""])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--data-root", required=True)
    parser.add_argument("--minutes", type=float, required=True, help="of training, over all invocations")
    parser.add_argument("--seconds", type=float, required=True, help="the limit of this invocation")
    parser.add_argument("--state", type=Path, required=True, help="keeps the checkpoints between invocations")
    parser.add_argument("--out", type=Path, required=True, help="gets controls.md, .json and .log")
    args, extra = parser.parse_known_args()
    deadline, log = time.monotonic() + args.seconds, args.out / "controls.log"
    flags = ["--data-root", args.data_root, *extra]
    state = args.state / f"controls_{hashlib.sha256(repr(flags).encode()).hexdigest()[:8]}"
    state.mkdir(parents=True, exist_ok=True)
    catalog = read_catalog(args.data_root)
    images = len(catalog.splits["train"])
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the runs end with this process

    try:
        with locked(state / ".lock", f"Another invocation is using {state}."):
            timed = side_by_side(state / "timing", Length(1, 1), flags, deadline, log)
            length = length_for(args.minutes, images, timed, args.seconds)
            print(f"Epochs that fit into {args.minutes:g} minutes: {length.epochs}", flush=True)
            results = side_by_side(state / f"{length.epochs}_epochs", length, flags, deadline, log)
    except (OutOfTime, KeyboardInterrupt):
        print("Unfinished. The same command goes on from the last checkpoints.")
        return UNFINISHED
    text = table(results, timed, length, [Path(flag).name for flag in flags], catalog.layout == "cub")
    write_text(args.out / "controls.md", text)
    runs = [{"recipe": recipe, "arm": arm, **asdict(result)} for (recipe, arm), result in results.items()]
    CONTROLS_FORMAT.write(args.out / "controls.json", {"epochs": length.epochs, "runs": runs})
    print(text)
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except PartError as error:
        sys.exit(f"error: {error}")
