"""Name the class of each photograph, with calibrated scores."""

import argparse
from pathlib import Path

from ..compat.quick_start import starting_quickly
from .shared import add_model_arguments, add_unknown_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument
    add("inputs", nargs="+", metavar="INPUT", help="files, or folders at any depth")
    add("--out", type=Path, metavar="FILE", help="a .csv or .json file (default: print CSV)")
    add("--top-k", type=int, default=3, metavar="K", help="classes to list (default: 3)")
    add("--threshold", type=float, default=0.0, metavar="SCORE", help='answer "not sure" under this score')
    add_unknown_argument(parser)
    add("--copy-into", type=Path, metavar="DIR", help="also copy each photograph into a folder for its label")
    add("--to-label", type=int, metavar="N", help="list only the N photographs whose labels would teach most")
    add("--batch-size", type=int, default=16, metavar="N")
    add(
        "--precision",
        choices=["float32", "bfloat16", "float16", "auto"],
        default="float32",
        help="auto is the fastest",
    )


def run(arguments: argparse.Namespace) -> None:
    with starting_quickly():
        from ..apis.writers import save_predictions
        from ..inference.loading import recognizer_for
        from ..inference.prediction_files import check_output

        check_output(arguments.out)
        model = recognizer_for(arguments.checkpoint, arguments.device, fold=True)
    names = "top_k", "threshold", "batch_size", "device", "precision", "unknown_below", "copy_into", "to_label"
    options = {name: getattr(arguments, name) for name in names}
    save_predictions(model, arguments.inputs, arguments.out, **options)
