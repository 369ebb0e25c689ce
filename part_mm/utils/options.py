"""A command's options are declared once: as its function's arguments, or as the dataclass that the function takes.

Their help is the `Args:` section of that docstring. `help()` and the command line both show it.
"""

import functools
import inspect
import re
import textwrap
from collections.abc import Callable
from typing import Any, Literal, ParamSpec, TypeVar

from .errors import PartError

P = ParamSpec("P")
Options = TypeVar("Options")
R = TypeVar("R")
NumberFormat = Literal["float32", "bfloat16", "float16"]


def takes(record: Callable[P, Options]) -> Callable[[Callable[[Options], R]], Callable[P, R]]:
    """Give a function of one record that record's fields as its arguments."""

    def decorate(function: Callable[[Options], R]) -> Callable[P, R]:
        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            if "precision" in kwargs and "precision" not in signature.parameters and "dtype" in signature.parameters:
                raise PartError(f"The number format is now dtype. Pass dtype={kwargs['precision']!r}, not precision.")
            return function(record(*args, **kwargs))

        signature = inspect.signature(record).replace(return_annotation=function.__annotations__["return"])
        vars(call)["__signature__"] = signature
        described: dict[str, str] = {}
        for each in reversed(getattr(record, "__mro__", ())):
            described |= help_of_arguments(each)
        entries = [f"{name}: {described[name]}" for name in signature.parameters if name in described]
        lines = [textwrap.fill(entry, 116, initial_indent=" " * 4, subsequent_indent=" " * 8) for entry in entries]
        call.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Args:", *lines])
        return call

    return decorate


def help_of_arguments(documented: Any) -> dict[str, str]:
    section = (inspect.getdoc(documented) or "").partition("Args:")[2]
    entries = re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", section, re.MULTILINE)
    return {name: " ".join(text.split()) for name, text in entries}
