"""Write one HTML page on a model's accuracy, confusions, likely wrong labels and calibration."""

import argparse
from pathlib import Path

from .shared import add_model_arguments, add_reading_arguments, add_taxonomy_argument, reading_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument(
        "--data-root", required=True, metavar="DIR", help="the data that it was trained on, or new data"
    )
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="where report.html and report.json go")
    parser.add_argument("--guide", metavar="DIR", help="a guide to link to (default: one in or beside --out)")
    add_taxonomy_argument(parser.add_argument)
    add_reading_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..apis.report import report
    from ..datasets.seen import WHY_UNSCORED
    from ..evaluation.accuracy import on_mean_recall

    figures = report(
        arguments.checkpoint,
        arguments.data_root,
        arguments.out,
        arguments.device,
        arguments.guide,
        reading_of(arguments),
        arguments.taxonomy,
    )
    if figures["unreadable"]:
        print(f"{len(figures['unreadable']):,} files could not be read; the report lists them.")
    for note in figures["notes"]:
        print(f"Note: {note}")
    if figures["not_scored"]:
        print(f"{figures['not_scored']:,} photographs are not scored, as {WHY_UNSCORED}.")
    if remark := on_mean_recall(figures["accuracy"]["top1"], figures["accuracy"]["mean_recall"]):
        print(remark)
    for rank in figures["ranks"][1:]:
        print(f"Top-1 by {rank['rank']}: {rank['top1']:.1f}")
    top1, (low, high) = figures["accuracy"]["top1"], figures["accuracy"]["interval"]
    page = arguments.out / "report.html"
    print(f"{page}  {figures['scored_on']} top-1: {top1:.1f} (95% interval {low:.1f} to {high:.1f})")
