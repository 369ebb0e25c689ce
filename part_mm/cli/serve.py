"""Try, review and label photographs in a browser, and answer POST /predict."""

import argparse

from .shared import add_model_arguments, add_reading_arguments, add_taxonomy_argument, reading_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_model_arguments(parser)
    add("--data-root", metavar="DIR", help="the model's photographs, to review labels and to update")
    add("--new", metavar="DIR", help="photographs without labels, to label")
    add("--port", type=int, default=8000, metavar="N", help="default: 8000; 0 for any that is free")
    add("--host", default="127.0.0.1", help="default: this machine alone. Any other needs a token")
    add("--token", help="default: PART_MM_TOKEN, or a new one, which is printed")
    add_taxonomy_argument(add)
    add_reading_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..apis.serve import serve

    a = arguments
    serve(a.checkpoint, a.data_root, a.new, a.port, a.host, a.token, a.device, reading_of(a), a.taxonomy)
