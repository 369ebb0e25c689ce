"""Arguments that several commands take."""

import argparse
import os
from collections.abc import Callable
from dataclasses import fields
from typing import Any

from ..datasets.reading import NONE, Reading


class _Overrides(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        from mmengine.config import DictAction  # here, because mmengine imports torch

        if bad := [value for value in values if "=" not in value]:
            parser.error(f"--cfg-options takes KEY=VALUE, not {bad[0]!r}")
        DictAction(self.option_strings, self.dest)(parser, namespace, values)


def add_runner_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--data-root", metavar="DIR", help="the data: a benchmark, class folders or a label table")
    add("--size", type=int, metavar="PX", help="side of the model's input")
    add("--work-dir", metavar="DIR", help="where logs and models go")
    add("--cfg-options", nargs="+", action=_Overrides, metavar="KEY=VALUE", help="override keys of the config")
    add("--no-pin-memory", action="store_true", help="do not pin the loaders' memory")
    add(
        "--launcher",
        choices=["none", "pytorch", "slurm", "mpi"],
        default="none",
        help="set by the launch scripts",
    )
    add("--verbose", action="store_true", help="show mmengine's log, which otherwise goes to its file alone")
    add_device_arguments(parser)
    add_reading_arguments(parser)
    add("--local_rank", "--local-rank", type=int, help=argparse.SUPPRESS)


def runner_options(arguments: argparse.Namespace) -> dict[str, Any]:
    reading = reading_of(arguments)
    return {name: value for name, value in vars(arguments).items() if name not in ("local_rank", "modules")} | {
        "reading": reading
    }


def add_reading_arguments(parser: argparse.ArgumentParser, with_boxes: bool = True) -> None:
    add = parser.add_argument_group("how the data are read", "needed only where a message asks for one").add_argument
    add("--layout", metavar="NAME", help="folders, table, yolo, cub, cars, aircraft or flowers")
    add("--table", metavar="FILE", help="the label table to use")
    add("--path-column", metavar="NAME", help="a heading or a number")
    for role in "label", "split", "group":
        add(f"--{role}-column", metavar="NAME", help="a heading or a number, or none")
    add("--names", metavar="FILE", help="the file that names numbered classes, or none")
    add("--encoding", metavar="NAME", help="of the table, such as cp1251")
    add("--skip-unlabelled", action="store_true", help="leave out rows whose label is empty")
    add("--class-level", type=int, metavar="N", help="which level of nested folders holds the classes")
    add("--group-level", type=int, metavar="N", help="the folder that names a photograph's group: 1 is its own folder")
    add("--no-groups", action="store_true", help="every photograph shows another specimen, whatever its time or look")
    add("--decisions", metavar="FILE", help="the table that `serve` keeps (default: in the data root), or none")
    if with_boxes:
        add("--boxes", metavar="FILE", help="labelled boxes, or a detector's; none takes the photographs whole")
        add_box_choices(add)


def add_box_choices(add: Callable[..., Any]) -> None:
    add("--box-threshold", type=float, metavar="C", help="pass over detections under this confidence (default: 0.2)")
    add("--box-categories", metavar="A,B", help="the detector's categories to keep (default: not people or vehicles)")


def reading_of(arguments: argparse.Namespace, with_boxes: bool = True) -> dict[str, Any] | None:
    """Takes those flags out of `arguments`."""
    names = [field.name for field in fields(Reading) if with_boxes or not field.name.startswith("box")]
    given = {name: vars(arguments).pop(name) for name in names}
    if given.get("boxes") not in (None, NONE) and os.path.exists(given["boxes"]):
        given["boxes"] = os.path.abspath(given["boxes"])
    if given["decisions"] not in (None, NONE):
        given["decisions"] = os.path.abspath(given["decisions"])
    return {name: value for name, value in given.items() if value is not None and value is not False} or None


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", help="a model.pth")
    add_device_arguments(parser)


def add_device_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="such as cpu or cuda:0 (default: a GPU if there is one)")
    add_import_argument(parser)


def add_import_argument(parser: argparse.ArgumentParser) -> None:
    about = "a module of yours that registers the model's classes; a model file never imports one"
    parser.add_argument("--import", dest="modules", action="append", default=[], metavar="MODULE", help=about)


def add_taxonomy_argument(add: Callable[..., Any]) -> None:
    about = "a table of each class with its wider ranks, such as genus and family (default: the model's own), or none"
    add("--taxonomy", metavar="FILE", help=about)


def add_unknown_argument(parser: argparse.ArgumentParser) -> None:
    about = 'answer "unknown" under this familiarity (default: 0.05 after fit, and 0, which is never, after train)'
    parser.add_argument("--unknown-below", type=float, metavar="F", help=about)
