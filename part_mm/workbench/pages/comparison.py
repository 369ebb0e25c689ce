"""The paper's Figure 4: models' activation maps on the same photographs."""

import textwrap
from collections.abc import Iterable, Sequence
from itertools import accumulate, islice
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ...photos.images import fit_within
from ...utils.errors import PartError, counted
from ...utils.files import write_bytes
from ..explanation.activation import activation_maps
from ..own_files import require_ours_or_absent
from ..prediction.inputs import Source, decode, each_source
from ..recognizers.loading import Model, recognizer_for
from ..recognizers.recognizer import Recognizer
from .activation import draw_panels
from .charts import figure_bytes, new_figure, show
from .fonts import shortened

MAX_PHOTOGRAPHS, MAX_MODELS, MAX_CHANNELS = 24, 8, 6
_INCHES = 2  # of a panel's width


def write_comparison(
    models: Sequence[Model],
    images: Source | Iterable[Source],
    out: Path,
    names: Sequence[str] | None,
    device: str | None,
    channels: str | None,
    top_channels: int,
    masks: bool,
) -> Path:
    if out.suffix.lower() not in (".png", ".pdf"):
        raise PartError(f"--out must end in .png or .pdf, not be {out}.")
    if not 2 <= len(models) <= MAX_MODELS:
        raise PartError(f"One figure takes 2 to {MAX_MODELS} models.")
    if names and len(names) != len(models):
        raise PartError(f"--names gives {counted(len(names), 'title')} for {len(models)} models.")
    if not 1 <= top_channels <= MAX_CHANNELS:
        raise PartError(f"--top-channels must be from 1 to {MAX_CHANNELS}.")
    require_ours_or_absent(out, "a picture")
    photographs = [decode(source, channels) for source in islice(each_source(images), MAX_PHOTOGRAPHS + 1)]
    if not 0 < len(photographs) <= MAX_PHOTOGRAPHS:
        raise PartError(f"One figure takes 1 to {MAX_PHOTOGRAPHS} photographs.")
    recognizers = [recognizer_for(model, device, with_parts=masks) for model in models]
    figure = comparison(photographs, recognizers, names or _titles(models), top_channels, masks)
    write_bytes(out, figure_bytes(figure, out.suffix[1:].lower()))
    return out


def _titles(models: Sequence[Model]) -> list[str]:
    """What tells the models' paths apart: runs of one table all end in `seed0/model.pth`."""
    paths = [Path(model).absolute().with_suffix("").parts for model in models if isinstance(model, str | Path)]
    if len(set(paths)) < len(models):
        return [f"model {number}" for number in range(1, len(models) + 1)]
    for names in zip(*(reversed(path) for path in paths), strict=False):  # The nearest level at which all differ.
        if len(set(names)) == len(models):
            return list(names)
    shared = set.intersection(*map(set, paths))
    return ["/".join(part for part in path if part not in shared) or path[-2] for path in paths]


def comparison(
    photographs: Sequence[np.ndarray],
    models: Sequence[Recognizer],
    names: Sequence[str],
    top_channels: int = 1,
    masks: bool = False,
) -> Figure:
    """A row for each photograph, and in it a few panels for each model. A model's name stands once, over its panels."""
    if masks and not any(model.has_parts for model in models):
        raise PartError("--masks needs a model that was trained with parts, and loaded with them.")
    with_masks = [masks and model.has_parts for model in models]
    edges = list(accumulate((2 + top_channels + shown for shown in with_masks), initial=1))  # of each model's columns
    titles = [textwrap.fill(name, 44) for name in names]
    heights = [0.1 + 0.2 * max(len(title.splitlines()) for title in titles)]
    heights += [_INCHES * min(1.3, image.shape[0] / image.shape[1]) + 0.35 for image in photographs]
    columns = edges[-1]
    figure = new_figure(_INCHES * columns, sum(heights) + 0.3)
    grid = figure.add_gridspec(len(heights), columns, height_ratios=heights)
    for number, title in enumerate(titles):
        heading = figure.add_subplot(grid[0, edges[number] : edges[number + 1]])
        heading.set_axis_off()
        heading.axhline(0, color="0.3")
        heading.text(0.5, 0.15, title, ha="center", va="bottom", size=11, weight="bold", transform=heading.transAxes)

    for row, image in enumerate(photographs, 1):
        panels = [("Photograph", "", fit_within(image, 480))]  # kind, caption, picture
        for model, shown in zip(models, with_masks, strict=True):
            panels += _panels(model, image, top_channels, shown)
        for column, (kind, caption, picture) in enumerate(panels):
            show(figure.add_subplot(grid[row, column]), picture, f"{kind}\n{caption}" if row == 1 else caption, size=8)
    return figure


def _panels(model: Recognizer, image: np.ndarray, channels: int, masks: bool) -> list[tuple[str, str, np.ndarray]]:
    maps = activation_maps(model, image, channels=channels)
    _, summed, _, *singles, guided, parts = (picture for _, picture in draw_panels(model.preprocessing, image, maps))
    return [
        ("all channels", f"{shortened(maps.predicted, 26)} {maps.score:.0%}", summed),
        *(("one channel", f"no. {number}", picture) for number, picture in zip(maps.channels, singles, strict=True)),
        ("guided Grad-CAM", "", guided),
        *([("the parts' masks", "", parts)] if masks else []),
    ]
