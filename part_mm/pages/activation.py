"""Pictures of activation maps: one model's nine panels, or two models side by side."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from ..datasets.images import fit_within, resize
from ..formats.preprocessing import Preprocessing
from ..inference.activation import Explanation
from ..inference.recognizer import Recognizer
from ..pictures import draw_contrast, draw_heat, draw_parts
from .charts import new_figure, show

Panel = tuple[str, np.ndarray]


def draw_panels(steps: Preprocessing, image: np.ndarray, e: Explanation) -> list[Panel]:
    """Titled pictures with the photograph's own proportions. The border that the model never sees is faded."""
    photo = fit_within(image, 480)
    left, top, right, bottom = (
        (steps.box(*image.shape[:2]) * max(photo.shape[:2]) / max(image.shape[:2])).round().astype(int)
    )
    top, left = min(top, photo.shape[0] - 1), min(left, photo.shape[1] - 1)
    rows, cols = slice(top, max(top + 1, bottom)), slice(left, max(left + 1, right))
    view = np.ascontiguousarray(photo[rows, cols])

    def placed(overlay: np.ndarray) -> np.ndarray:
        out = photo // 3 + 170
        out[rows, cols] = resize(overlay, view.shape[1], view.shape[0])
        return out

    guided = np.clip(128 + 127 * e.guided / (np.percentile(np.abs(e.guided), 99.8) or 1), 0, 255).astype(np.uint8)
    parts = ("This model has no part branches", view)
    if e.parts is not None:
        parts = ("Parts guide training only. The prediction does not use them.", draw_parts(view, e.parts))
    contrast = f"Gradient x activation: {e.label} (orange) less {e.versus} (blue, {e.versus_score:.0%})"
    return [
        (f"Predicted: {e.predicted}", photo),
        (f"Activation for {e.label} ({e.score:.0%}), summed over channels", placed(draw_heat(view, e.activation))),
        (contrast, placed(draw_contrast(view, e.contrast))),
        *((f"Channel {c} alone", placed(draw_heat(view, heat))) for c, heat in e.channels.items()),
        ("Guided Grad-CAM", placed(guided)),
        (parts[0], placed(parts[1])),
    ]


def panel_sheet(pictures: list[Panel]) -> Figure:
    height, width = pictures[0][1].shape[:2]
    figure = new_figure(12, 3 * (4 * min(1.2, height / width) + 0.6))
    for i, (title, picture) in enumerate(pictures, 1):
        show(figure.add_subplot(3, 3, i), picture, textwrap.fill(title, 48))
    return figure


def comparison(photographs: Sequence[np.ndarray], models: Sequence[Recognizer], names: Sequence[str]) -> Figure:
    """A row for each photograph, and in it three panels for each of two models."""
    heights = [2 * min(1.3, image.shape[0] / image.shape[1]) + 0.35 for image in photographs]
    figure = new_figure(14, sum(heights) + 0.4)
    grid = figure.subplots(len(photographs), 7, squeeze=False, height_ratios=heights)
    for row, (axes, image) in enumerate(zip(grid, photographs, strict=True)):
        titled = [("Photograph", "", fit_within(image, 480))]  # heading, caption, picture
        for model, name in zip(models, names, strict=True):
            explanation = model.activation_maps(image)
            pictures = [picture for _, picture in draw_panels(model.preprocessing, image, explanation)]
            guess = f"{_shortened(explanation.predicted)} {explanation.score:.0%}"
            titled.append((f"{name}: all channels", guess, pictures[1]))
            titled.append((f"{name}: one channel", "", pictures[3]))
            titled.append((f"{name}: guided Grad-CAM", "", pictures[-2]))
        for cell, (heading, caption, picture) in zip(axes, titled, strict=True):
            show(cell, picture, f"{heading}\n{caption}" if row == 0 else caption, size=8)
    return figure


def _shortened(name: str) -> str:
    return textwrap.shorten(name, 26, placeholder="...") if " " in name else name[:26]
