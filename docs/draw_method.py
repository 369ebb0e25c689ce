"""Draws the README's figure of the method, on a synthetic bird."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

from part_mm.workbench.demo_birds import SPECIES, draw_bird

ALWAYS = dict(facecolor="#dcecf7", edgecolor="#0072b2")
IN_TRAINING = dict(facecolor="#fdf0d9", edgecolor="#b87400")
TOP, BOTTOM = 3.35, 1.05  # the middle of each row
WIDTH, HEIGHT = 2.2, 1.25

figure = Figure((12, 4.1))
axes = figure.add_axes((0, 0, 1, 1), xlim=(0, 13.5), ylim=(0, 4.6))
axes.axis("off")


def box(x: float, y: float, title: str, text: str, colours: dict[str, str]) -> None:
    axes.add_patch(FancyBboxPatch((x - WIDTH / 2, y - HEIGHT / 2), WIDTH, HEIGHT, "round,pad=0.04", **colours))
    axes.text(x, y + 0.33, title, ha="center", va="center", size=12.5, weight="bold")
    axes.text(x, y - 0.2, text, ha="center", va="center", size=10.5)


def arrow(start: tuple[float, float], end: tuple[float, float]) -> None:
    axes.annotate("", end, start, arrowprops=dict(arrowstyle="-|>", color="#333333", linewidth=1.4))


def row(y: float, colours: dict[str, str], boxes: list[tuple[str, str]]) -> None:
    for column, (title, text) in enumerate(boxes):
        x = 3.75 + 2.8 * column
        box(x, y, title, text, colours)
        if column:
            arrow((x - 2.8 + WIDTH / 2 + 0.04, y), (x - WIDTH / 2 - 0.04, y))


bird = draw_bird(next(iter(SPECIES)), np.random.default_rng(0), 256)
axes.imshow(bird[..., ::-1], extent=(0.2, 2.0, TOP - 0.9, TOP + 0.9), aspect="auto")
arrow((2.0, TOP), (2.6, TOP))
row(
    TOP,
    ALWAYS,
    [
        ("ResNet", "makes a grid of\n28 x 28 cells"),
        ("Transformer", "relates each cell\nto every other"),
        ("Classifier", "reads the mean\nof all cells"),
        ("The class", "and its loss,\nin training"),
    ],
)
arrow((3.75, TOP - HEIGHT / 2 - 0.04), (3.75, BOTTOM + HEIGHT / 2 + 0.04))
row(
    BOTTOM,
    IN_TRAINING,
    [
        ("Part discovery", "picks 4 strong channels\nwhose regions differ"),
        ("4 transformers", "each sees only\nits own part's cells"),
        ("4 classifiers", "each names the class\nfrom one part"),
        ("The parts' loss", "trains the same\nResNet"),
    ],
)
axes.text(13.3, TOP + 0.85, "Training and inference", ha="right", size=12, color=ALWAYS["edgecolor"])
axes.text(13.3, BOTTOM + 0.85, "Training only", ha="right", size=12, color=IN_TRAINING["edgecolor"])
figure.savefig(Path(__file__).with_name("method.png"), dpi=90)
