"""List the shipped configs, or write one out as a standalone file."""

import argparse
from pathlib import Path

from ..errors import PartError
from ..files import replacing, shipped_configs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", help="a shipped name or a file")
    parser.add_argument("-o", "--out", type=Path, metavar="FILE", help="default: print it")


def run(arguments: argparse.Namespace) -> None:
    if arguments.name is None:
        if arguments.out:
            raise PartError("Name the config to write, as in: part-mm config part_r50_cub -o my_config.py")
        print("\n".join(shipped_configs()))
        return
    from ..engine.settings import load_config

    text = load_config(arguments.name).pretty_text
    if arguments.out is None:
        print(text)
    elif arguments.out.exists():
        raise PartError(f"{arguments.out} exists. Choose another name, or remove it.")
    else:
        with replacing(arguments.out) as partial:
            partial.write_text(text, encoding="utf-8")
        print(arguments.out)
