"""Figures, and the report's charts. They are made without pyplot, so they need no display."""

import io
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .fonts import lettered

_BLUE = "#0072b2"


def new_figure(width: float, height: float) -> Figure:
    return Figure((width, height), layout="constrained")


def figure_bytes(figure: Figure, kind: str = "png") -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=110, metadata={"Software" if kind == "png" else "Creator": "part_mm"})
    return buffer.getvalue()


def show(axes: Any, picture: np.ndarray, title: str = "", size: int = 10) -> None:
    """A BGR picture under a title that stays text."""
    axes.imshow(picture[..., ::-1])
    words = lettered(title)
    axes.set_title(words.pop("s"), fontsize=size, **words)
    axes.axis("off")


def _chart(figure: Figure, *place: int, **settings: Any) -> Any:
    axes = figure.add_subplot(*place, **settings)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def training_curves(history: list[dict[str, float]]) -> bytes:
    figure = new_figure(9, 2.8)
    titles = {"loss": "Training loss", "top1": "Validation top-1 (%)"}
    shown = [key for key in titles if any(key in epoch for epoch in history)]
    for i, key in enumerate(shown, 1):
        axes = _chart(figure, 1, 2, i, title=titles[key], xlabel="Epoch")
        points = [(epoch["epoch"], epoch[key]) for epoch in history if key in epoch]
        axes.plot(*zip(*points, strict=True), ".-", color=_BLUE)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure_bytes(figure)


def reliability(bins: list[dict[str, Any]]) -> bytes:
    figure = new_figure(4.2, 3.6)
    axes = _chart(figure, xlabel="Mean score (%)", ylabel="Share that is right (%)", xlim=(0, 104), ylim=(-4, 110))
    axes.plot([0, 100], [0, 100], ":", color="grey")
    axes.plot([b["score"] for b in bins], [b["accuracy"] for b in bins], "o-", color=_BLUE)
    for b in bins:
        axes.text(b["score"], b["accuracy"] + 4, f"{b['count']:,}", ha="center", fontsize=8)
    axes.set_title("Each point has its number of photographs", fontsize=9)
    return figure_bytes(figure)


def precision_against_coverage(curve: list[dict[str, float]], marked: dict[str, Any] | None) -> bytes:
    """From points in percent. The band lies between the two one-sided 95% bounds. `marked` is a level of precision."""
    figure = new_figure(4.8, 3.6)
    axes = _chart(figure, xlabel="Share that is accepted (%)", ylabel="Right, of those (%)", xlim=(0, 100))
    keys = "coverage", "precision", "low", "high"
    coverage, precision, low, high = ([point[key] for point in curve] for key in keys)
    axes.fill_between(coverage, low, high, color=_BLUE, alpha=0.2, lw=0)
    axes.plot(coverage, precision, color=_BLUE)
    in_view = [90, *low[len(low) // 4 :]]  # The first few bounds would squash the rest.
    if marked and marked["accepted"]:
        flag = f"--precision {marked['precision']:g}"
        axes.plot(marked["accepted"], marked["right"], "ko", clip_on=False, label=flag)
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False)
        in_view.append(marked["right"])
    axes.set_ylim(max(0, min(in_view) - 5), 101)
    axes.grid(axis="y", color="#e6ebf1")
    axes.set_axisbelow(True)
    return figure_bytes(figure)
