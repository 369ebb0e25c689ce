"""Picture what a prediction rests on, the discovered parts, and why one class rather than another."""

import argparse
import sys
from pathlib import Path

from ..errors import PartError
from .shared import add_model_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="files, or folders at any depth")
    parser.add_argument("--out", required=True, metavar="DIR", help="where the pictures go")
    parser.add_argument("--label", metavar="CLASS", help="the class to explain (default: the prediction)")
    parser.add_argument("--versus", metavar="CLASS", help="the class to compare it with (default: the best other)")


def run(arguments: argparse.Namespace) -> None:
    from ..apis.explain import PARTS_NOTE, explain

    a, written = arguments, 0
    for _, result in explain(a.checkpoint, a.inputs, a.out, a.label, a.versus, a.device):
        written += isinstance(result, Path)
        print(result, file=sys.stdout if isinstance(result, Path) else sys.stderr, flush=True)
    if not written:
        raise PartError("None of the inputs is a readable image.")
    print(PARTS_NOTE)
