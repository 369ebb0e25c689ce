"""Turn a checkpoint of the PART authors into a model.pth."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("released", help="the authors' file")
    parser.add_argument("out", help="the file to write")


def run(arguments: argparse.Namespace) -> None:
    from ..apis.convert import convert

    print("\n".join(convert(arguments.released, arguments.out)))
