"""Each command: its function, which arguments it takes by position, and how its result is printed."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ..apis import making, resources
from ..utils.extensions import extension


def _show(result: object, parsed: Namespace) -> None:
    if result is not None:
        print(result)


def show_once(result: object, parsed: Namespace) -> None:
    """Every process of a launch has the result."""
    from ..compat.distributed import print_once

    print_once(result)


@dataclass(frozen=True)
class Command:
    function: Callable
    positional: Sequence[str] = ()
    show: Callable[[Any, Namespace], int | None] = _show  # It may give the exit status.
    prepare: Callable[[Namespace], None] = lambda parsed: None  # for what only the command line needs
    add_flags: Callable[[ArgumentParser], None] = lambda parser: None  # likewise


COMMANDS = {
    "train": Command(making.train, ["config"], show_once),
    "test": Command(making.test, ["config", "checkpoint"], show_once),
    "config": Command(resources.config, ["name"], lambda text, parsed: print(parsed.out or text)),
    "download": Command(resources.download, ["name", "folder"]),
    "convert": Command(making.convert, ["released", "out"], lambda notes, parsed: print(*notes, sep="\n")),
}


def all_commands() -> dict[str, Command]:
    return {**(extension("commands") or {}), **COMMANDS}
