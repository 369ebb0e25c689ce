"""Trains a table of the paper, or any configs, over seeds, and writes the table as Markdown, CSV and LaTeX.

Differences are from the first row. It first says what the table will cost. Finished runs are skipped and interrupted
ones resume, unless their config, a module of yours or our model code has changed. Other flags go to tools/train.py,
and come after the configs.
"""

import argparse
import hashlib
import os
import shlex
import subprocess
import sys
from pathlib import Path

from part_mm.cli import make_parser
from part_mm.cli.arguments import function_arguments
from part_mm.datasets.layouts import read_catalog

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # so that a checkout needs no install
from paper_tables import writing as tables
from paper_tables.columns import tabulate
from paper_tables.part_metrics import add_part_metrics, require_keypoints
from paper_tables.rows import Row, folder_name, say, say_cost
from part_mm.engine.options import TrainOptions
from part_mm.utils.errors import PartError

TOOLS = Path(__file__).resolve().parent
SEEDS = [0, 1, 2]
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


def open_row(config: str, flags: list[str], parent: Path, seeds: list[int], keep_older: bool = False) -> Row:
    parsed = make_parser().parse_args(["train", config, *flags])
    return Row.open(TrainOptions(**function_arguments(TrainOptions, parsed)), parsed.modules, parent, seeds, keep_older)


def require_benchmark(root: str, data: str, flags: list[str]) -> None:
    """The paper's figures on one benchmark must not stand beside ours on another."""
    reading = function_arguments(TrainOptions, make_parser().parse_args(["train", *flags]))["reading"]
    catalog = read_catalog(root, data, reading=reading)
    if catalog.is_benchmark and catalog.layout != data:
        raise PartError(f"{root} holds {catalog.layout}, and the table is for {data}. Pass --data {catalog.layout}.")


def released_config(config: str) -> str | None:
    """The row as the authors' code trains it. That code has learned positions, and no list of candidates."""
    if "candidates" in config:
        return None
    return "released/" + config.replace("global_relative", "global_learned")


def papers_figures(tables_wanted: list[str], data: str, recipe: str) -> dict[str, float | None]:
    """Config -> the paper's top-1 on that data. Where tables share a config, the last has its way."""
    column = list(DATA_ROOTS).index(data)
    figures = {}
    for table in tables_wanted:
        for pattern, published in PAPER[table].items():
            config: str | None = pattern.format(data=data)
            if config and recipe == "released":
                config = released_config(config)
            if config:
                figures[config] = published[column] if column < len(published) else None
    return figures


def train(config: str, work_dir: Path, flags: list[str], processes: int) -> None:
    launch = [sys.executable, str(TOOLS / "train.py"), config]
    if processes > 1:
        launch = ["bash", str(TOOLS / "dist_train.sh"), config, str(processes)]
    command = [*launch, "--work-dir", str(work_dir), "--resume", "auto", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env={**os.environ, "PYTHON": sys.executable}) as process:
        for line in process.stdout or ():  # The table alone goes to standard output.
            print(line.decode(errors="replace"), end="", file=sys.stderr, flush=True)
    if process.returncode:
        raise PartError(f"{config} did not finish. The same command goes on from its last checkpoint.")


def write_table(
    rows: list[Row], published: dict[str, float | None], flags: list[str], args: argparse.Namespace, path: Path
) -> None:
    """`path` has no suffix. Other seeds, or runs still to come, make another table with a name of its own."""
    seeds = list(map(str, args.seeds))
    name = path.name if args.seeds == SEEDS else "_".join([path.name, "seeds", *seeds])
    if any(row.unfinished() for row in rows):
        name += "_unfinished"
    stated = shlex.join(["--seeds", *seeds, *flags])
    caption = f"Trained as in the configs, with {stated}"
    to_read, numbers = tabulate(rows, published, args.data, stated, args.part_metrics)
    markdown = tables.as_markdown(to_read, caption)
    texts = {".md": markdown, ".csv": tables.as_csv(numbers), ".tex": tables.as_latex(to_read, caption)}
    if kept_in := tables.save(path.parent, name, texts):
        say(f"Note: the earlier table of this name is now in {kept_in}.")
    print(f"Also in {path.parent / name}.md, .csv and .tex.\n")
    print(markdown, end="")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add(
        "table",
        nargs="+",
        metavar="TABLE|CONFIG",
        help=f"one of {', '.join(PAPER)} (Tables I-III are main), or configs",
    )
    add(
        "--data",
        choices=DATA_ROOTS,
        help="the benchmark to train on, and to take the paper's figures from (default: cub)",
    )
    add(
        "--recipe",
        choices=["paper", "released"],
        default="paper",
        help="of a named table: the paper's text, or the authors' code, which gave the paper's figures",
    )
    add("--data-root", help="default: that benchmark under data/, or each config's own")
    add("--seeds", nargs="+", type=int, default=SEEDS)
    add("--processes", type=int, default=1, help="GPUs for each run")
    add("--work-dir", type=Path, default=Path("work_dirs/tables"))
    add("--part-metrics", action="store_true", help="add the parts' NMI and ARI against CUB's keypoints")
    add("--print-only", action="store_true", help="train nothing; show what has finished")
    add("--cost-only", action="store_true", help="train nothing; say what the table will cost")
    add("--keep-older-runs", action="store_true", help="reuse runs from before part_mm's own model code changed")
    args, extra = parser.parse_known_args()
    names_its_data, args.data = args.data is not None, args.data or "cub"
    args.seeds = sorted(set(args.seeds))
    if "--seed" in extra:
        parser.error("use --seeds")
    is_papers = len(args.table) == 1 and args.table[0] in PAPER
    if is_papers:
        configs = papers_figures(args.table, args.data, args.recipe)
        if None in configs.values():
            parser.error(f"Table {args.table[0]} is on CUB only")
        if len(configs) < len(PAPER[args.table[0]]):
            say("Note: the authors' code has no list of candidates, so the row that shortens it is left out.")
        name = f"table_{args.table[0]}" + ("_released" if args.recipe == "released" else "")
    else:
        if args.recipe != "paper":
            parser.error("--recipe is for a named table. Name the configs under released/ instead")
        every_table = list(reversed(PAPER))
        published = papers_figures(every_table, args.data, "paper") | papers_figures(every_table, args.data, "released")
        names = {config: folder_name(config) for config in args.table}
        configs = {config: published.get(name) for config, name in names.items()}
        name = f"table_{hashlib.sha256(repr(names).encode()).hexdigest()[:8]}"
    root = args.data_root or (DATA_ROOTS[args.data] if is_papers or names_its_data else None)
    if root and any(configs.values()) and (not args.print_only or Path(root).exists()):
        require_benchmark(root, args.data, extra)
    flags = [*(["--data-root", str(Path(root).absolute())] if root else []), *extra]
    # Other data or flags are another experiment, with a folder of its own.
    folder = args.work_dir / f"{args.data}_{hashlib.sha256(repr(flags).encode()).hexdigest()[:8]}"

    rows = [open_row(config, flags, folder, args.seeds, args.keep_older_runs) for config in configs]
    if args.part_metrics and not args.print_only:
        for row in rows:
            require_keypoints(row)
    if args.cost_only or not args.print_only:
        say_cost(rows, args.processes)
    if args.cost_only:
        return
    if not args.print_only:
        for row in rows:
            for seed, work_dir in row.unfinished().items():
                row.before_run()
                train(row.config, work_dir, ["--seed", str(seed), *flags], args.processes)
            row.read_results()
    if args.part_metrics:
        for row in rows:
            add_part_metrics(row)
    write_table(rows, configs, flags, args, folder / name)


if __name__ == "__main__":
    try:
        main()
    except PartError as error:
        sys.exit(f"error: {error}")
