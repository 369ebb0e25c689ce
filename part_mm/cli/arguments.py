"""From a function's signature and docstring to its flags, and from the parsed flags back to its arguments."""

import argparse
import inspect
import os
from collections.abc import Callable, Sequence
from typing import Any, Literal, get_args, get_origin

from ..datasets.reading import NONE, Reading
from ..utils.options import help_of_arguments

_ONLY_IN_PYTHON = ("channels", "progress", "reading")
_SPELLINGS = {"from_model": "--from", "with_panels": "--panels"}
_PLACEHOLDERS = {
    "MODEL": ("model", "first", "second", "from_model"),
    "DIR": ("data_root", "work_dir", "show_dir", "copy_into", "guide", "new"),
    "FILE": ("classes", "boxes", "only", "taxonomy", "summary", "table", "names", "decisions"),
    "NAME": ("backbone", "layout", "encoding", "path_column", "label_column", "split_column", "group_column"),
    "CLASS": ("label", "versus"),
    "WEIGHTS": ("pretrained",),
    "A,B,...": ("part_names", "box_categories"),
}


class _Overrides(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        from mmengine.config import DictAction  # here, because mmengine imports torch

        if bad := [value for value in values if "=" not in value]:
            parser.error(f"--cfg-options takes KEY=VALUE, not {bad[0]!r}")
        DictAction(self.option_strings, self.dest)(parser, namespace, values)


def _refuse_precision(text: str) -> None:
    raise argparse.ArgumentTypeError(f"the number format is now --dtype, so pass --dtype {text}")


# What an annotation does not say, by the function's name and the argument's.
_SPECIAL: dict[tuple[str | None, str], dict[str, Any]] = {
    (None, "images"): dict(nargs="+", metavar="INPUT"),
    (None, "cfg_options"): dict(nargs="+", action=_Overrides, metavar="KEY=VALUE"),
    (None, "drop"): dict(action="append", metavar="CLASS"),
    (None, "class_level"): dict(type=lambda text: int(text) if text.isdecimal() else text, metavar="N|last"),
    ("train", "resume"): dict(nargs="?", const=True, metavar="FILE"),
    ("fit", "part_names"): dict(type=lambda text: text.split(",")),
    ("compare", "names"): dict(nargs="+", metavar="NAME"),
}


def add_arguments(parser: argparse.ArgumentParser, function: Callable, positional: Sequence[str]) -> None:
    """A flag for each argument but the `positional` ones. Those on reading data come last, as a group."""
    parameters = inspect.signature(function).parameters
    for name in positional:
        optional: dict[str, Any] = {} if parameters[name].default is inspect.Parameter.empty else {"nargs": "?"}
        parser.add_argument(name, **_settings(function, name) | optional)
    for name in _flagged(function):
        if name not in positional:
            _add_flag(parser, function, name)
    about = "A module of yours that registers classes or readers. A model file never imports one."
    parser.add_argument("--import", dest="modules", action="append", default=[], metavar="MODULE", help=about)
    if function.__name__ == "train":
        parser.add_argument("--precision", type=_refuse_precision, help=argparse.SUPPRESS)
    if "launcher" in parameters:
        parser.add_argument("--local_rank", "--local-rank", type=int, help=argparse.SUPPRESS)
    if names := _reading_flags(function):
        group = parser.add_argument_group("how the data are read", "You need these only where a message asks for one.")
        for name in names:
            _add_flag(group, Reading, name)


def function_arguments(function: Callable, parsed: argparse.Namespace) -> dict[str, Any]:
    arguments = {name: getattr(parsed, name) for name in _flagged(function)}
    if names := _reading_flags(function):
        reading = Reading(**{name: getattr(parsed, name) for name in names}).as_dict()
        if reading.get("boxes", NONE) != NONE and os.path.exists(reading["boxes"]):
            reading["boxes"] = os.path.abspath(reading["boxes"])
        if reading.get("decisions", NONE) != NONE:
            reading["decisions"] = os.path.abspath(reading["decisions"])
        arguments["reading"] = reading or None
    return arguments


def _flagged(function: Callable) -> list[str]:
    return [name for name in inspect.signature(function).parameters if name not in _ONLY_IN_PYTHON]


def _reading_flags(function: Callable) -> list[str]:
    """The fields of `Reading`, less any that the function has an argument of its own for."""
    own = inspect.signature(function).parameters
    return [name for name in _flagged(Reading) if name not in own] if "reading" in own else []


def _add_flag(parser: Any, function: Callable, name: str) -> None:
    parameter = inspect.signature(function).parameters[name]
    is_required = parameter.default is parameter.empty and type(None) not in get_args(parameter.annotation)
    flags = [_SPELLINGS.get(name, "--" + name.replace("_", "-"))]
    if (function.__name__, name) == ("config", "out"):
        flags.insert(0, "-o")
    parser.add_argument(*flags, dest=name, required=is_required, **_settings(function, name))


def _settings(function: Callable, name: str) -> dict[str, Any]:
    """For `add_argument`."""
    parameter = inspect.signature(function).parameters[name]
    default = None if parameter.default is parameter.empty else parameter.default
    words = help_of_arguments(function).get(name, "").partition(" In Python")[0].replace("%", "%%")
    if parameter.annotation is bool:
        return dict(action="store_true", help=words)

    settings: dict[str, Any] = dict(default=default, help=f"{words} The default is {default}." if default else words)
    settings["metavar"] = next((shown for shown, names in _PLACEHOLDERS.items() if name in names), name.upper())
    for kind in parameter.annotation, *get_args(parameter.annotation):
        if get_origin(kind) is Literal:
            settings.update(choices=get_args(kind), metavar=None)
        elif kind in (int, float):
            settings.update(type=kind, metavar="N" if kind is int else "NUMBER")
    return settings | _SPECIAL.get((None, name), {}) | _SPECIAL.get((function.__name__, name), {})
