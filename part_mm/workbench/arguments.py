"""Checks of what a caller passes, and of the libraries that a command needs."""

import importlib
import inspect
import numbers
import os
from collections.abc import Callable
from pathlib import Path
from types import ModuleType, NoneType
from typing import Any, get_args

from ..utils.errors import PartError

# For each plain annotation: what it takes, and that in words.
_PLAIN: dict[Any, tuple[type, str]] = {
    int: (numbers.Integral, "a whole number"),
    float: (numbers.Real, "a number"),
    str: (str, "text"),
    Path: (os.PathLike, "a path"),
    NoneType: (NoneType, "None"),
}


def require_types(function: Callable, /, **arguments: object) -> None:
    """Of those arguments that `function` annotates as numbers, text or paths."""
    parameters = inspect.signature(function).parameters
    for name, value in arguments.items():
        kinds = get_args(parameters[name].annotation) or [parameters[name].annotation]
        if all(kind in _PLAIN for kind in kinds) and not any(isinstance(value, _PLAIN[kind][0]) for kind in kinds):
            raise PartError(f"{name} must be {' or '.join(_PLAIN[kind][1] for kind in kinds)}, and not {value!r}.")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise PartError(f"{module} is not installed. In the part_mm checkout, run: pip install '.[{extra}]'") from error
