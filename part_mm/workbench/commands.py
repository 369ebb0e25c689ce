"""Each command of the workbench: its function, which arguments it takes by position, and how its result is printed."""

import json
import sys
from argparse import ArgumentParser, Namespace
from itertools import takewhile
from pathlib import Path
from typing import Any

from ..cli.commands import Command, show_once
from ..utils.errors import PartError, counted
from .apis import demo, fitting, pages, prediction, shipping


def _add_json_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="Print JSON.")
    parser.epilog = "It exits with 1 if training would stop."


def _show_check(result: Any, parsed: Namespace) -> int:
    print(json.dumps(result.as_json(), indent=1) if parsed.json else result)
    return 0 if result.trainable else 1


def _show_report(figures: Any, parsed: Namespace) -> None:
    from .pages.report_summary import in_the_terminal

    print(in_the_terminal(figures, Path(parsed.out, "report.html")))


def _show_explanations(explanations: Any, parsed: Namespace) -> None:
    for explained in explanations:
        if explained.sheet:
            print(explained.sheet)
        else:
            print(f"Cannot read {explained.path}: {explained.error}.", file=sys.stderr)
    if not any(explained.sheet for explained in explanations):
        raise PartError("None of the inputs is a readable image.")


def _check_embed(parsed: Namespace) -> None:
    if not (parsed.out or parsed.nearest):
        raise PartError("Pass --out FILE.npz, --nearest N, or both.")


def _check_explain(parsed: Namespace) -> None:
    if not parsed.out:
        raise PartError("Pass --out DIR, the folder for the sheets.")


def _gather_models(parsed: Namespace) -> None:
    """`compare` takes any number of models, and then any number of photographs."""
    others = list(takewhile(lambda path: path.lower().endswith(".pth"), parsed.images))
    parsed.second, parsed.images = [parsed.second, *others], parsed.images[len(others) :]


def _show_embeddings(found: Any, parsed: Namespace) -> None:
    for path, reason in found.unreadable.items():
        print(f"Cannot read {path}: {reason}", file=sys.stderr)
    if parsed.out:
        print(f"{parsed.out}  {counted(len(found.paths), 'embedding')} of {found.embeddings.shape[1]:,} values")
        return
    for path, neighbours in zip(found.paths, found.nearest, strict=True):
        print(path, *(f"  {n.likeness:.2f}  {n.path}  ({n.label})" for n in neighbours), sep="\n")


COMMANDS = {
    "demo": Command(demo.demo),
    "check": Command(fitting.check, ["data_root"], _show_check, add_flags=_add_json_flag),
    "fit": Command(fitting.fit, ["data_root"], show_once),
    "report": Command(pages.report, ["model"], _show_report),
    "explain": Command(pages.explain, ["model", "images"], _show_explanations, _check_explain),
    "guide": Command(pages.guide, ["model"]),
    "compare": Command(pages.compare, ["first", "second", "images"], prepare=_gather_models),
    "predict": Command(prediction.save_predictions, ["model", "images"]),
    "embed": Command(prediction.embed, ["model", "images"], _show_embeddings, _check_embed),
    "export": Command(shipping.export, ["checkpoint", "out"]),
    "serve": Command(shipping.serve, ["model"]),
}
