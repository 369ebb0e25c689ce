"""Draw what several models look at, side by side on the same photographs, as the paper's Figure 4 does."""

import argparse

from .shared import add_device_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("first", metavar="MODEL", help="a model.pth, such as the baseline's")
    add("second", metavar="MODEL", help="another")
    add("inputs", nargs="+", metavar="INPUT", help="up to 24 photographs: files or folders")
    add("--out", required=True, metavar="FILE", help="a .png or .pdf file")
    add("--names", nargs=2, metavar="NAME", help="the columns' titles (default: where the models' paths differ)")
    add_device_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..apis.compare import compare

    a = arguments
    print(compare(a.first, a.second, a.inputs, a.out, a.names, a.device))
