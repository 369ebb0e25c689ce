"""Each command: its function, which arguments it takes by position, and how its result is printed."""

import json
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from ..apis import making, resources, writers
from ..utils.errors import PartError
from ..workbench.apis import demo, pages, prediction, shipping
from .arguments import add_arguments


def _show(result: object, parsed: Namespace) -> None:
    if result is not None:
        print(result)


def _show_once(result: object, parsed: Namespace) -> None:
    """Every process of a launch has the result."""
    from ..compat.distributed import print_once

    print_once(result)


def _show_check(result: Any, parsed: Namespace) -> int:
    print(json.dumps(result.as_json(), indent=1) if parsed.json else result)
    return 0 if result.trainable else 1


def _show_report(figures: Any, parsed: Namespace) -> None:
    from ..workbench.pages.report_summary import in_the_terminal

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
        print(f"{parsed.out}  {len(found.paths):,} embeddings of {found.embeddings.shape[1]:,} values")
        return
    for path, neighbours in zip(found.paths, found.nearest, strict=True):
        print(path, *(f"  {n.likeness:.2f}  {n.path}  ({n.label})" for n in neighbours), sep="\n")


@dataclass(frozen=True)
class Command:
    function: Callable
    positional: Sequence[str] = ()
    show: Callable[[Any, Namespace], int | None] = _show  # It may give the exit status.
    prepare: Callable[[Namespace], None] = lambda parsed: None  # for what only the command line needs

    def add_to(self, subparsers: Any, name: str) -> None:
        summary = (self.function.__doc__ or "").partition("\n")[0]
        parser = subparsers.add_parser(name, help=summary, description=summary)
        if name == "check":
            parser.add_argument("--json", action="store_true", help="Print JSON.")
            parser.epilog = "It exits with 1 if training would stop."
        add_arguments(parser, self.function, self.positional)


COMMANDS = {
    "demo": Command(demo.demo),
    "check": Command(resources.check, ["data_root"], _show_check),
    "fit": Command(making.fit, ["data_root"], _show_once),
    "train": Command(making.train, ["config"], _show_once),
    "test": Command(making.test, ["config", "checkpoint"], _show_once),
    "report": Command(pages.report, ["model"], _show_report),
    "explain": Command(pages.explain, ["model", "images"], _show_explanations, _check_explain),
    "guide": Command(pages.guide, ["model"]),
    "compare": Command(pages.compare, ["first", "second", "images"], prepare=_gather_models),
    "predict": Command(writers.save_predictions, ["model", "images"]),
    "embed": Command(prediction.embed, ["model", "images"], _show_embeddings, _check_embed),
    "export": Command(shipping.export, ["checkpoint", "out"]),
    "serve": Command(shipping.serve, ["model"]),
    "config": Command(resources.config, ["name"], lambda text, parsed: print(parsed.out or text)),
    "download": Command(resources.download, ["name", "folder"]),
    "convert": Command(making.convert, ["released", "out"], lambda notes, parsed: print(*notes, sep="\n")),
}
