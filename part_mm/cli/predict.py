"""Name the class of each photograph, with calibrated scores."""

import argparse
from pathlib import Path
from typing import Any

from ..compat.quick_start import starting_quickly
from .shared import add_box_choices, add_model_arguments, add_taxonomy_argument, add_unknown_argument

_DTYPES = ("float32", "bfloat16", "float16", "auto")


class _Precision(argparse.Action):
    """A share of right answers or, by its name, the format of the numbers. Both may be given."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        if values in _DTYPES:
            namespace.dtype = values
            return
        try:
            namespace.precision = float(values)
        except ValueError:
            parser.error(f"--precision takes a share such as 0.95, or one of {', '.join(_DTYPES)}; not {values!r}")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument
    add("inputs", nargs="+", metavar="INPUT", help="files, or folders at any depth")
    add("--out", type=Path, metavar="FILE", help="a .csv or .json file (default: print CSV). A stopped run goes on")
    add("--top-k", type=int, default=3, metavar="K", help="classes to list (default: 3)")
    add("--threshold", type=float, default=0.0, metavar="SCORE", help='answer "not sure" under this score')
    add_unknown_argument(parser)
    add("--copy-into", type=Path, metavar="DIR", help="also copy each photograph into a folder for its label")
    add("--to-label", type=int, metavar="N", help="list only the N photographs whose labels would teach most")
    add("--batch-size", type=int, default=16, metavar="N")

    add = parser.add_argument_group("for a season's photographs").add_argument
    add("--boxes", metavar="FILE", help="a row for each box: MegaDetector's JSON, COCO, a table, or YOLO's folder")
    add_box_choices(add)
    add("--only", metavar="FILE", help="a checklist: the classes that can occur, everywhere or at each site")
    add_taxonomy_argument(add)
    about = (
        "such as 0.95: mark the rows that can be accepted, so that this share of them is right. Or the format of the "
        "numbers: float32 (default), bfloat16, float16, or auto for the fastest"
    )
    add("--precision", action=_Precision, metavar="P", help=about)
    add("--summary", type=Path, metavar="FILE", help="a .csv file that counts each label by site and day")
    add("--site-level", type=int, metavar="N", help="the sites are the folders N below the input (default: 1)")
    add("--encoding", metavar="NAME", help="of those files, such as cp1251")
    parser.set_defaults(dtype=None)


def run(arguments: argparse.Namespace) -> None:
    with starting_quickly():
        from ..apis.writers import save_predictions
        from ..inference.loading import recognizer_for
        from ..inference.prediction_files import check_output

        check_output(arguments.out)
        model = recognizer_for(arguments.checkpoint, arguments.device, fold=True)
    options = {name: value for name, value in vars(arguments).items() if name not in ("checkpoint", "modules")}
    save_predictions(model, **options)
