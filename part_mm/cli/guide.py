"""Write a field guide: for each pair of confused classes, the parts that tell them apart."""

import argparse

from .shared import add_model_arguments, add_reading_arguments, reading_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("--data-root", metavar="DIR", help="the training photographs (default: where they were)")
    parser.add_argument("--out", required=True, metavar="DIR", help="where index.html and the pages go")
    parser.add_argument("--pairs", type=int, default=10, metavar="N", help="at most so many (default: 10)")
    add_reading_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..apis.guide import guide

    reading = reading_of(arguments)
    written = guide(
        arguments.checkpoint, arguments.data_root, arguments.out, arguments.pairs, arguments.device, reading
    )
    if written.why_no_parts:
        print(f"Note: {written.why_no_parts}, so the pages show whole photographs.")
    for pair in written.pairs:
        otherwise = "no single part tells them apart" if pair.parts else "whole photographs"
        print(f"{' / '.join(pair.classes)}: {', '.join(pair.telling) or otherwise}")
    print(written.index)
