"""A command's options are declared once: as its function's arguments, or as the dataclass that the function takes.

Their help is the `Args:` section of that docstring. `help()` and the command line both show it.
"""

import functools
import inspect
import numbers
import os
import re
import textwrap
from collections.abc import Callable
from pathlib import Path
from types import NoneType
from typing import Any, Literal, ParamSpec, TypeVar, get_args

from .errors import PartError

P = ParamSpec("P")
Options = TypeVar("Options")
R = TypeVar("R")
NumberFormat = Literal["float32", "bfloat16", "float16"]
# For each plain annotation: what it takes, and that in words.
_PLAIN: dict[Any, tuple[type, str]] = {
    int: (numbers.Integral, "a whole number"),
    float: (numbers.Real, "a number"),
    str: (str, "text"),
    Path: (os.PathLike, "a path"),
    NoneType: (NoneType, "None"),
}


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


def require_types(function: Callable, /, **arguments: object) -> None:
    """Of those arguments that `function` annotates as numbers, text or paths."""
    parameters = inspect.signature(function).parameters
    for name, value in arguments.items():
        kinds = get_args(parameters[name].annotation) or [parameters[name].annotation]
        if all(kind in _PLAIN for kind in kinds) and not any(isinstance(value, _PLAIN[kind][0]) for kind in kinds):
            raise PartError(f"{name} must be {' or '.join(_PLAIN[kind][1] for kind in kinds)}, and not {value!r}.")


def help_of_arguments(documented: Any) -> dict[str, str]:
    section = (inspect.getdoc(documented) or "").partition("Args:")[2]
    entries = re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", section, re.MULTILINE)
    return {name: " ".join(text.split()) for name, text in entries}


def refuse_number_format(precision: object) -> None:
    if isinstance(precision, str) and precision in ("auto", *get_args(NumberFormat)):
        raise PartError(
            f"--precision is the share of right answers, such as 0.95. For the number format, pass --dtype {precision} "
            f'or, in Python, dtype="{precision}".'
        )
