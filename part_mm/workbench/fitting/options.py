"""The options of `fit`. This needs no torch, so that the command line's help is quick."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, SupportsFloat

from ...utils.options import NumberFormat
from ..arguments import require_types

Progress = Callable[[str, int, int], None]  # what is being done, and how many of how many
Framing = str | SupportsFloat  # a share, or "auto"


@dataclass
class FitOptions:
    """The options of `fit`.

    Args:
        data_root: Class folders, a label table or a benchmark. With --classes it can be left out.
        work_dir: Where model.pth and fit.json go. The default is a new folder in work_dirs.
        classes: The classes' names, one on each line. A class without photographs is known by its name alone. none
            drops the earlier model's list. In Python it may be a list.
        backbone: Up to three of dinov2-small, dinov2-small-378, dinov2-base, siglip2-base, timm's models, hf-hub:REPO
            and local-dir:FOLDER, with + between them. The default is dinov2-small+siglip2-base.
        framing: The share of each photograph's width and height, round its middle, that the backbones see: 1 is all of
            it. The default, auto, takes 0.6 for a backbone that does clearly better so. Updates keep it.
        parts: How many parts to find, or 0 for none. The default is 8.
        part_names: The parts' names, in the order of parts.png.
        from_model: An earlier fit. Its settings and parts are kept unless given, and the result says what changed.
        drop: A class to withdraw, whose files stay. Repeat it for more. Updates remember them, until --drop none.
        unknown_below: The familiarity under which the answer is "unknown", or 0 for never. The default is 0.05.
        taxonomy: A table of each class with its wider ranks, which the model stores. none drops the earlier model's.
        skip_unreadable: Fit without the images that cannot be read.
        device: Such as cpu or cuda:0. The default is a GPU if there is one.
        dtype: The number format. The default is the fastest that the device has, and float32 is exact.
        reading: How the data are read, such as `layout`. See docs/layouts.md.
        progress: Is called with a stage, and how many of how many are done, in place of the bar.
    """

    data_root: str | Path | None = None
    work_dir: str | Path | None = None
    _: KW_ONLY
    classes: str | Path | Sequence[str] | None = None
    backbone: str | Sequence[str] | None = None
    framing: Framing | None = None
    parts: int | None = None
    part_names: Sequence[str] | None = None
    from_model: str | Path | None = None
    drop: str | Sequence[str] | None = None
    unknown_below: float | None = None
    taxonomy: str | Path | None = None
    skip_unreadable: bool = False
    device: str | None = None
    dtype: NumberFormat | None = None
    reading: Mapping[str, Any] | None = None
    progress: Progress | None = None

    def __post_init__(self) -> None:
        require_types(FitOptions, **vars(self))
