"""Pictures of activation maps: one model's panels, for one photograph."""

import textwrap

import numpy as np
from matplotlib.figure import Figure

from ...formats.preprocessing import Preprocessing
from ...photos.drawing import draw_parts
from ...photos.images import fit_within, resize
from ..explanation.activation import Explanation
from ..overlays import draw_contrast, draw_heat
from .charts import new_figure, show

Panel = tuple[str, np.ndarray]


def draw_panels(steps: Preprocessing, image: np.ndarray, e: Explanation) -> list[Panel]:
    """Titled pictures with the photograph's own proportions. The border that the model never sees is faded."""
    photo = fit_within(image, 480)
    box = steps.box(*image.shape[:2]) * max(photo.shape[:2]) / max(image.shape[:2])
    left, top, right, bottom = box.round().astype(int)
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
