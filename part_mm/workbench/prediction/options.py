"""What can be asked of `predict`. This needs no torch, so that the command line's help is quick."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from ...formats.taxonomy import Taxonomy
from ...utils.errors import PartError
from ...utils.options import NumberFormat
from ..arguments import require_types

if TYPE_CHECKING:
    from ..recognizers.exported import ExportedModel
    from ..recognizers.loading import Model
    from .checklist import ChecklistSource
    from .inputs import BoxSource, Source


@dataclass(kw_only=True)
class AnswerOptions:
    """How a model's outputs become an answer, in the command, in Python and over HTTP alike.

    Args:
        top_k: How many classes to list.
        threshold: The score under which the answer is "not sure".
        unknown_below: The familiarity under which the answer is "unknown", or 0 for never. The default is the
            model's own, which is mostly 0.05.
        precision: A share such as 0.95. It marks the rows that can be accepted, so that this share of them is right.
        only: A checklist: a file of the classes that can occur, everywhere or at each site. In Python, also a list of
            names, or a dict of such lists by site.
        taxonomy: A table of each class with its wider ranks, such as genus and family, or none. The default is the
            model's own.
        encoding: The encoding of the checklist, the taxonomy and the boxes, such as cp1251.
    """

    top_k: int = 3
    threshold: float = 0.0
    unknown_below: float | None = None
    precision: float | None = None
    only: "ChecklistSource | None" = None
    taxonomy: "str | Path | Taxonomy | None" = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        require_types(type(self), **vars(self))
        if not isinstance(self.taxonomy, str | os.PathLike | Taxonomy | None):
            raise PartError('A taxonomy is the path of a table, or "none".')
        if self.top_k < 1 or not 0 <= self.threshold <= 1 or not 0 <= (self.unknown_below or 0) <= 1:
            raise PartError("top_k must be at least 1, and threshold and unknown_below must be from 0 to 1.")


@dataclass
class PredictOptions(AnswerOptions):
    """Which photographs are answered, and how the model runs.

    Args:
        model: A model.pth, or a model.onnx from export. In Python, also what `fit` or `load_model` returns.
        images: Files, or folders at any depth. In Python, also bytes, open files, PIL images and arrays.
        boxes: A detector's file, for a row for each box: MegaDetector's JSON, COCO, a table, or YOLO's folder. With
            none, a model that learned from boxes takes each photograph whole. In Python, also a dict from paths to
            lists of [x, y, width, height] in pixels, or one image's list.
        box_threshold: The confidence under which a detection is passed over. The default is 0.2.
        box_categories: The detector's categories to keep. The default is all but people and vehicles.
        site_level: The sites are the folders that lie so far below the input. The default is 1.
        dtype: The number format. The default is the fastest that the device has, and float32 is exact.
        batch_size: How many images the model takes at once.
        device: Such as cpu or cuda:0. The default is a GPU if there is one.
        channels: The order of an array's colours, "RGB" or "BGR". Arrays need it.
    """

    model: "Model | ExportedModel"
    images: "Source | Iterable[Source]"
    _: KW_ONLY
    boxes: "BoxSource | None" = None
    box_threshold: float | None = None
    box_categories: str | Sequence[str] | None = None
    site_level: int | None = None
    dtype: NumberFormat | None = None
    batch_size: int = 16
    device: str | None = None
    channels: str | None = None

    def __post_init__(self) -> None:
        self.device = None if self.device is None else str(self.device)  # as from a torch.device
        super().__post_init__()
        if self.dtype not in (None, *get_args(NumberFormat)) or self.batch_size < 1:
            raise PartError(f"dtype must be one of {', '.join(get_args(NumberFormat))}, and batch_size at least 1.")

    @property
    def sites_lie_at(self) -> int:
        return 1 if self.site_level is None else self.site_level


@dataclass
class SaveOptions(PredictOptions):
    """Where the answers go.

    Args:
        out: A .csv or .json file. A stopped run goes on when it is repeated. The default is to print CSV.
        summary: A .csv file that counts each label by site and day.
        copy_into: A folder that gets a copy of each photograph, under its label.
        to_label: List only so many photographs: those whose labels would teach most.
    """

    out: str | Path | None = None
    _: KW_ONLY
    summary: str | Path | None = None
    copy_into: str | Path | None = None
    to_label: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        out, summary = self.out and Path(self.out), self.summary and Path(self.summary)
        if out and out.suffix.lower() not in (".csv", ".json"):
            raise PartError(f"--out must end in .csv or .json, not be {out}.")
        if summary and (summary.suffix.lower() != ".csv" or summary.resolve() == (out and out.resolve())):
            raise PartError(f"--summary must be a .csv file other than --out, and not {summary}.")
        if self.to_label is not None and self.to_label < 1:
            raise PartError(f"--to-label {self.to_label} must be at least 1.")
        if self.to_label and summary:
            raise PartError("--summary counts every photograph, so it cannot go with --to-label.")
