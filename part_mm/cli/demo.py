"""Draw look-alike birds, train a small PART on them and picture its parts. Needs no network."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--work-dir", metavar="DIR", help="default: work_dirs/demo")


def run(arguments: argparse.Namespace) -> None:
    from ..apis.demo import run_demo

    print(run_demo(arguments.work_dir))
