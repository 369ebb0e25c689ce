"""The paper's Figure 4: models' activation maps on the same photographs."""

import textwrap
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ...formats.outputs import require_ours_or_absent
from ...photos.images import fit_within
from ...utils.errors import PartError
from ...utils.files import replacing
from ..explanation.activation import activation_maps
from ..prediction.inputs import Source, decode, each_source
from ..recognizers.loading import Model, recognizer_for
from ..recognizers.recognizer import Recognizer
from .activation import draw_panels
from .charts import figure_bytes, new_figure, show

MAX_PHOTOGRAPHS, MAX_MODELS = 24, 8
_PANELS = ("all channels", "one channel", "guided Grad-CAM")
_INCHES = 2  # of a panel's width


def write_comparison(
    models: Sequence[Model],
    images: Source | Iterable[Source],
    out: Path,
    names: Sequence[str] | None,
    device: str | None,
    channels: str | None,
) -> Path:
    if out.suffix.lower() not in (".png", ".pdf"):
        raise PartError(f"--out must end in .png or .pdf, not be {out}.")
    if not 2 <= len(models) <= MAX_MODELS:
        raise PartError(f"One figure takes 2 to {MAX_MODELS} models.")
    if names and len(names) != len(models):
        raise PartError(f"--names gives {len(names)} titles for {len(models)} models.")
    require_ours_or_absent(out, "a picture")
    photographs = [decode(source, channels) for source in islice(each_source(images), MAX_PHOTOGRAPHS + 1)]
    if not 0 < len(photographs) <= MAX_PHOTOGRAPHS:
        raise PartError(f"One figure takes 1 to {MAX_PHOTOGRAPHS} photographs.")
    figure = comparison(photographs, [recognizer_for(model, device) for model in models], names or _titles(models))
    with replacing(out) as partial:
        partial.write_bytes(figure_bytes(figure, out.suffix[1:].lower()))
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


def comparison(photographs: Sequence[np.ndarray], models: Sequence[Recognizer], names: Sequence[str]) -> Figure:
    """A row for each photograph, and in it three panels for each model. A model's name stands once, over its three."""
    titles = [textwrap.fill(name, 44) for name in names]
    heights = [0.1 + 0.2 * max(len(title.splitlines()) for title in titles)]
    heights += [_INCHES * min(1.3, image.shape[0] / image.shape[1]) + 0.35 for image in photographs]
    columns = 1 + len(_PANELS) * len(models)
    figure = new_figure(_INCHES * columns, sum(heights) + 0.3)
    grid = figure.add_gridspec(len(heights), columns, height_ratios=heights)
    for number, title in enumerate(titles):
        heading = figure.add_subplot(grid[0, 1 + len(_PANELS) * number : 1 + len(_PANELS) * (number + 1)])
        heading.set_axis_off()
        heading.axhline(0, color="0.3")
        heading.text(0.5, 0.15, title, ha="center", va="bottom", size=11, weight="bold", transform=heading.transAxes)

    for row, image in enumerate(photographs, 1):
        panels = [("Photograph", "", fit_within(image, 480))]  # kind, caption, picture
        for model in models:
            explanation = activation_maps(model, image)
            pictures = [picture for _, picture in draw_panels(model.preprocessing, image, explanation)]
            guess = f"{_shortened(explanation.predicted)} {explanation.score:.0%}"
            panels += zip(_PANELS, (guess, "", ""), (pictures[1], pictures[3], pictures[-2]), strict=True)
        for column, (kind, caption, picture) in enumerate(panels):
            show(figure.add_subplot(grid[row, column]), picture, f"{kind}\n{caption}" if row == 1 else caption, size=8)
    return figure


def _shortened(name: str) -> str:
    return textwrap.shorten(name, 26, placeholder="...") if " " in name else name[:26]
