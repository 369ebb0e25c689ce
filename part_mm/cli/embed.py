"""Save photographs' embeddings, or list their nearest training photographs."""

import argparse
import sys

from ..errors import PartError
from .shared import add_model_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="files, or folders at any depth")
    parser.add_argument("--out", metavar="FILE.npz", help="gets the arrays paths and embeddings")
    parser.add_argument("--nearest", type=int, default=0, metavar="N", help="also find so many training photographs")


def run(arguments: argparse.Namespace) -> None:
    a = arguments
    if not (a.out or a.nearest):
        raise PartError("Pass --out FILE.npz, --nearest N, or both.")
    from ..apis.embed import embed

    found = embed(a.checkpoint, a.inputs, a.out, a.nearest, a.device)
    for path, reason in found.unreadable.items():
        print(f"Cannot read {path}: {reason}", file=sys.stderr)
    if a.out:
        print(f"{a.out}  {len(found.paths):,} embeddings of {found.embeddings.shape[1]:,} values")
        return
    for path, neighbours in zip(found.paths, found.nearest, strict=True):
        print(path, *(f"  {n.likeness:.2f}  {n.path}  ({n.label})" for n in neighbours), sep="\n")
