"""The exceptions that end a command with one line, and helpers for their words."""

import shlex
from collections.abc import Sequence


class PartError(ValueError):
    """Names a cause and its remedy. The commands print it without a traceback."""


class CannotDownload(PartError):
    """Published weights are out of reach."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with how to go on."""


def some_of(items: Sequence[object], limit: int = 3) -> str:
    """The first few items for a message, and how many were left out."""
    rest = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(str, items[:limit])) + rest


def counted(count: int, one: str, several: str | None = None) -> str:
    """As in "1 class" and "1,200 classes". With a verb, give both forms: `counted(n, "file is", "files are")`."""
    plural = several or one + ("es" if one.endswith(("s", "x")) else "s")
    return f"{count:,} {one if count == 1 else plural}"


def flag(name: str, value: object) -> str:
    """As it would be typed, for a message."""
    return f"`--{name} {shlex.quote(str(value))}`"
