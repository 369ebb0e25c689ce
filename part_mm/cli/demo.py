"""Draw look-alike birds, train a small PART on them and picture its parts. Needs no network."""

import argparse
import shlex


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--work-dir", metavar="DIR", help="default: work_dirs/demo")
    parser.add_argument("--data-only", action="store_true", help="draw the birds into DIR/birds, and train nothing")


def run(arguments: argparse.Namespace) -> None:
    from ..apis.demo import run_demo, write_demo_data

    if arguments.data_only:
        birds = write_demo_data(arguments.work_dir)
        print(f"To train on them: part-mm train demo --data-root {shlex.quote(str(birds))}")
    else:
        print(run_demo(arguments.work_dir))
