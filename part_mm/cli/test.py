"""Score a checkpoint on the test split."""

import argparse

from ..compat.quick_start import importing_quickly
from .shared import add_runner_arguments, runner_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("config", nargs="?", help="a file or a shipped name (default: the checkpoint describes itself)")
    add("checkpoint", help="a model.pth or an epoch_N.pth")
    add_runner_arguments(parser)
    add("--split", choices=["val", "test"], help="val is the checkpoint's hold-out")
    add("--part-metrics", action="store_true", help="also score the parts against CUB's boxes and keypoints")
    add("--out", metavar="FILE", help="save predictions (.pkl) or metrics")
    add("--out-item", choices=["metrics", "pred"], help="what --out saves (default: pred)")
    add("--amp", action="store_true", help="test in mixed precision")
    add("--tta", action="store_true", help="average over each image and its mirror")
    add("--show-dir", metavar="DIR", help="save pictures of the predictions")
    add("--show", action="store_true", help="show the predictions in a window")
    add("--interval", type=int, default=1, metavar="N", help="draw every Nth image")
    add("--wait-time", type=float, default=2, metavar="SECONDS", help="how long each window stays")


def run(arguments: argparse.Namespace) -> None:
    with importing_quickly():
        from ..compat.distributed import print_once
        from ..engine.testing import EvaluateOptions, evaluate

    print_once(evaluate(EvaluateOptions(**runner_options(arguments))))
