"""Train a model, from a config or from a folder of photographs alone."""

import argparse

from ..compat.quick_start import importing_quickly
from .shared import add_runner_arguments, runner_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("config", nargs="?", help="a file or a shipped name (default: the recipe for own photographs)")
    add_runner_arguments(parser)
    add("--pretrained", metavar="WEIGHTS", help="hf://REPO, a file (an earlier model.pth too), or none")
    add("--epochs", type=int, metavar="N", help="length of the run; the schedule stretches with it")
    add("--batch-size", type=int, metavar="N", help="images in a step, over all processes")
    add("--seed", type=int, metavar="N", help="seed of the weights, order and augmentation")
    add(
        "--holdout",
        type=float,
        metavar="SHARE",
        help="share of train to validate on, where there is no val split",
    )
    add(
        "--tune",
        action="store_true",
        help="score on the hold-out (the paper's 10%%) and leave the test split alone",
    )
    add("--skip-unreadable", action="store_true", help="train without the images that cannot be read")
    add(
        "--precision",
        choices=["float32", "bfloat16", "float16"],
        help="default: the fastest that the device has",
    )
    add("--compile", action="store_true", help="torch.compile the model; it takes minutes, so for long runs")
    add("--low-memory", action="store_true", help="recompute the backbone's activations instead of storing them")
    add(
        "--resume",
        nargs="?",
        const="auto",
        metavar="FILE",
        help="go on from FILE, or from the latest checkpoint",
    )
    add("--amp", action="store_true", help="mixed precision, which the shipped configs use already")
    add("--no-validate", action="store_true", help="do not evaluate during training")
    add("--auto-scale-lr", action="store_true", help="scale the learning rate with the global batch")
    add("--no-persistent-workers", action="store_true", help="start the loaders' workers anew each epoch")


def run(arguments: argparse.Namespace) -> None:
    with importing_quickly():
        from ..compat.distributed import print_once
        from ..engine.training import TrainOptions, train

    print_once(train(TrainOptions(**runner_options(arguments))))
