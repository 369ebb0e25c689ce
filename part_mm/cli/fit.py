"""Make a model from a folder of photographs in minutes, with no GPU, or update one in seconds."""

import argparse

from ..compat.quick_start import importing_quickly
from .shared import add_reading_arguments, add_taxonomy_argument, reading_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data_root", metavar="DIR", help="class folders, a label table or a benchmark")
    add("--work-dir", metavar="DIR", help="where model.pth and fit.json go (default: a new folder in work_dirs)")
    names = "dinov2-small, dinov2-small-378, dinov2-base, siglip2-base or timm's (default: dinov2-small+siglip2-base)"
    add("--backbone", metavar="NAME[+NAME]", help=names)
    add("--parts", type=int, metavar="K", help="how many parts to find (default: 8); 0 for none")
    add("--part-names", type=lambda text: text.split(","), metavar="A,B,...", help="in the order of parts.png")
    add("--from", dest="from_model", metavar="MODEL", help="an earlier fit: keep its settings, and say what changed")
    add("--unknown-below", type=float, metavar="F", help='answer "unknown" under this familiarity (default: 0.05)')
    add_taxonomy_argument(add)
    add("--skip-unreadable", action="store_true", help="fit without the images that cannot be read")
    add("--device", help="such as cpu or cuda:0 (default: a GPU if there is one)")
    add_reading_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    with importing_quickly():
        from ..apis.fit import fit
        from ..compat.distributed import print_once

    reading = reading_of(arguments)
    print_once(fit(**vars(arguments), reading=reading))
