"""Show which parts made a photograph one class rather than another, beside like parts of both."""

import argparse
import sys
from pathlib import Path

from ..errors import PartError
from .shared import add_box_choices, add_model_arguments, add_reading_arguments, reading_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="files, or folders at any depth")
    parser.add_argument("--out", required=True, metavar="DIR", help="where the pictures go")
    parser.add_argument("--label", metavar="CLASS", help="the class to explain (default: the prediction)")
    parser.add_argument("--versus", metavar="CLASS", help="the class to compare it with (default: the best other)")
    parser.add_argument("--data-root", metavar="DIR", help="the training photographs, if they have moved")
    parser.add_argument("--panels", action="store_true", help="also draw channel and gradient maps (models from train)")
    parser.add_argument("--boxes", metavar="FILE", help="a sheet for each box in this file, as for predict")
    add_box_choices(parser.add_argument)
    add_reading_arguments(parser, with_boxes=False)


def run(arguments: argparse.Namespace) -> None:
    from ..apis.explain import explain

    a, written = arguments, 0
    more = dict(boxes=a.boxes, box_threshold=a.box_threshold, box_categories=a.box_categories)
    more["reading"] = reading_of(a, with_boxes=False)
    for _, result in explain(a.checkpoint, a.inputs, a.out, a.label, a.versus, a.device, a.data_root, a.panels, **more):
        written += isinstance(result, Path)
        print(result, file=sys.stdout if isinstance(result, Path) else sys.stderr, flush=True)
    if not written:
        raise PartError("None of the inputs is a readable image.")
