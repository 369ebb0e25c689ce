"""Runs a table of the paper over seeds, and prints our figures beside the paper's.

Finished runs are skipped and interrupted ones resume. Other flags go to tools/train.py.
"""

import argparse
import hashlib
import json
import re
import statistics
import subprocess
import sys
from pathlib import Path

TOOLS = Path(__file__).resolve().parent
DATA_ROOTS = {
    "cub": "data/CUB_200_2011",
    "aircraft": "data/fgvc-aircraft-2013b",
    "cars": "data/stanford_cars",
}
# table -> config -> the paper's top-1 on CUB, Aircraft and Cars, as far as it gives them
PAPER: dict[str, dict[str, tuple[float, ...]]] = {
    "main": {"part_r50_{data}": (89.6, 94.4, 95.1), "part_r101_{data}": (90.1, 94.6, 95.3)},
    "IV": {
        "ablations/baseline": (85.4, 90.7, 93.4),
        "ablations/global_relative": (88.2, 93.5, 94.7),
        "ablations/parts3_heads2": (89.2, 94.2, 95.1),
        "ablations/parts3_heads4": (89.3, 94.3, 95.1),
        "part_r50_{data}": (89.6, 94.4, 95.1),
    },
    "V": {
        "ablations/baseline_shuffled": (84.2,),
        "ablations/baseline": (85.4,),
        "ablations/global_none": (87.5,),
        "ablations/global_sine": (88.1,),
        "ablations/global_relative": (88.2,),
        "ablations/parts3_heads2": (89.2,),
    },
    "VI": {
        "ablations/global_relative": (88.2,),
        "ablations/parts1_heads2": (88.8,),
        "ablations/parts2_heads2": (89.0,),
        "ablations/parts3_heads2": (89.2,),
        "ablations/parts3_heads2_candidates32": (89.1,),
        "ablations/parts3_heads4": (89.3,),
        "part_r50_{data}": (89.6,),
        "ablations/parts5_heads4": (88.8,),
        "ablations/concat": (88.5,),
    },
}


def train(config: str, work_dir: Path, flags: list[str], processes: int) -> None:
    """Train, and leave the last line's top-1 in `work_dir`/result.json."""
    launch = [sys.executable, str(TOOLS / "train.py"), config]
    if processes > 1:
        launch = [
            "env",
            f"PYTHON={sys.executable}",
            "bash",
            str(TOOLS / "dist_train.sh"),
            config,
            str(processes),
        ]
    command, top1 = [*launch, "--work-dir", str(work_dir), "--resume", "auto", *flags], None
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or ():
            print(line, end="", file=sys.stderr)
            if found := re.search(r"top-1: ([\d.]+)$", line):
                top1 = float(found[1])
    if process.returncode or top1 is None:
        sys.exit(f"error: {config} did not finish. The same command goes on from its last checkpoint.")
    partial = work_dir / "result.partial"
    partial.write_text(json.dumps({"format_version": 1, "top1": top1, "flags": flags}))
    partial.replace(work_dir / "result.json")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("table", choices=PAPER, help="main is Tables I-III")
    parser.add_argument("--data", choices=DATA_ROOTS, default="cub", help="which benchmark's column")
    parser.add_argument("--data-root", help="default: that benchmark under data/")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--processes", type=int, default=1, help="GPUs for each run")
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/tables"))
    parser.add_argument("--print-only", action="store_true", help="train nothing; show what has finished")
    args, extra = parser.parse_known_args()
    column = list(DATA_ROOTS).index(args.data)
    if any(len(figures) <= column for figures in PAPER[args.table].values()):
        parser.error(f"Table {args.table} is on CUB only")
    root = Path(args.data_root or DATA_ROOTS[args.data])
    flags = ["--data-root", str(root.absolute()), *extra]
    # Other data or flags are another experiment, with a folder of its own.
    folder = args.work_dir / f"{args.data}_{hashlib.sha256(repr(flags).encode()).hexdigest()[:8]}"

    lines = [f"Table {args.table}. Ours: {' '.join([str(root), *extra])}", ""]
    lines += [f"| Config | Paper, {args.data} | Ours, mean ± sd | Seeds |", "|---|---|---|---|"]
    for pattern, figures in PAPER[args.table].items():
        config, scores = pattern.format(data=args.data), []
        for seed in args.seeds:
            work_dir = folder / config / f"seed{seed}"
            if not (work_dir / "result.json").exists() and not args.print_only:
                train(config, work_dir, [*flags, "--seed", str(seed)], args.processes)
            if (work_dir / "result.json").exists():
                scores.append(json.loads((work_dir / "result.json").read_text())["top1"])
        ours = f"{statistics.mean(scores):.1f}" if scores else "not run"
        spread = f" ± {statistics.stdev(scores):.1f}" if len(scores) > 1 else ""
        lines.append(f"| {config} | {figures[column]} | {ours}{spread} | {len(scores)} |")
    print("\n".join(lines))


if __name__ == "__main__":
    main()
