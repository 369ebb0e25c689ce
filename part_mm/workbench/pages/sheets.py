"""The sheet of `part-mm explain`, and the picture of a model's parts."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ...datasets.names import spaced
from ..evaluation.verdict import Doubt
from ..explanation.evidence import EXAMPLES, Evidence, framing_of
from ..overlays import draw_part_map, part_colour
from ..recognizers.recognizer import Recognizer
from .charts import new_figure, show
from .fonts import lettered, shortened

FOR, AGAINST = "#101010", "#c4004f"  # No part has a colour near either.
_NAMES_IN_A_ROW = 8
_ROW_HEIGHT = 1.15  # of the examples, in squares: one, and room for a title


def hex_colour(part: int) -> str:
    return "#{2:02x}{1:02x}{0:02x}".format(*part_colour(part)) if part else "#9aa3ad"


def headline(e: Evidence) -> str:
    """What decided, in a sentence."""
    winner, sign = (spaced(e.label), 1) if e.margin >= 0 else (spaced(e.versus), -1)
    named = [e.regions[region - 1] if region else "the background" for region in e.strongest()]
    if not named:
        return "Nothing in the picture favours either."
    if not any(sign * left < sign * e.margin for left in e.without):
        return f"No one region is needed: without any of them it is as surely {winner}."
    return f"Most for {winner}: {', '.join(named)}."


def on_the_numbers(e: Evidence) -> str:
    """What the figures beside the bars mean."""
    winner, loser = map(spaced, (e.label, e.versus) if e.margin >= 0 else (e.versus, e.label))
    odds = math.exp(min(abs(e.margin), 10))
    times = "over 1,000" if odds > 1000 else f"{odds:.{1 if odds < 10 else 0}f}"
    return (
        f"Each number is that region's share of the lead, and every 0.7 doubles the odds. They add up to "
        f"{e.margin:+.2f}, which makes {winner} {times} times as likely as {loser}."
    )


def notes_on_regions(recognizer: Recognizer, evidence: Evidence) -> list[str]:
    notes = []
    if recognizer.is_fitted and not evidence.has_parts:
        notes.append(f"{recognizer.why_no_parts}, so the regions are a grid.")
    if (side := framing_of(recognizer)) < 1:
        notes.append(f"The model looks only at the middle {side:.0%} of the width and height.")
    return notes


def caption(e: Evidence, note: str) -> str:
    """For `evidence_picture`."""
    if not e.deciding:
        return note
    kind = "part" if e.has_parts else "region"
    return f"{note} The bold outline shows the {kind} that counts most: {e.regions[e.deciding[0] - 1]}.".strip()


def evidence_picture(e: Evidence) -> np.ndarray:
    deciding = e.deciding[0] if e.deciding else None
    return draw_part_map(e.photo, e.labels, numbered=True, filled=e.has_parts, deciding=deciding)


def evidence_sheet(e: Evidence, note: str = "", doubt: Doubt | None = None) -> Figure:
    heights = [5.6]  # in inches: the photograph with its bars, and then any rows of examples
    if e.rows:
        heights.append(1.95 * len(e.rows) + 0.4)
    figure = new_figure(12, sum(heights))
    sections = figure.subfigures(len(heights), 1, height_ratios=heights, squeeze=False)[:, 0]

    e = replace(e, label=spaced(e.label), versus=spaced(e.versus))
    title = f"Why {e.label} ({e.score:.0%}) rather than {e.versus} ({e.versus_score:.0%})"
    subtitle = headline(e)
    if doubt in ("unknown", "unusual"):
        title = "Unknown: probably none of the classes" if doubt == "unknown" else "It may be none of the classes"
        subtitle = f"Below, for what it is worth, is how it compares with {e.label} and {e.versus}."
    words = lettered("\n".join([*textwrap.wrap(title, 100), *textwrap.wrap(subtitle, 100)]))
    sections[0].suptitle(words.pop("s"), fontsize=13, **words)
    photo, bars = sections[0].subplots(1, 2, width_ratios=[1.15, 1])
    show(photo, evidence_picture(e), textwrap.fill(caption(e, note), 75), size=9)
    _bars(bars, e)
    if e.rows:
        _examples(sections[1], e)
    return figure


def _examples(section: Any, e: Evidence) -> None:
    """In each row: this photograph's part, then the nearest of one class, then those of the other.

    They share one set of axes, with a square of side 1 for each, since matplotlib takes seconds to lay out 21.
    """
    axes = section.subplots()
    for number, row in enumerate(e.rows):
        top = number * _ROW_HEIGHT
        title = "This photograph" if row.region is None else f"{e.regions[row.region - 1]}  {e.shares[row.region]:+.1f}"
        axes.text(0.5, top, **lettered(title), ha="center", va="bottom", in_layout=False)
        _place(axes, row.own, 0, top, frame=None)
        for side, colour in enumerate([FOR, AGAINST]):
            for place, example in enumerate(row.examples[side]):
                _place(axes, example.picture, 1 + side * EXAMPLES + place, top, colour)
    for side, (name, colour) in enumerate([(e.label, FOR), (e.versus, AGAINST)]):
        middle = 1 + (side + 0.5) * EXAMPLES
        heading = lettered(f"Nearest in {shortened(name, 49)}")
        axes.text(middle, 0, **heading, color=colour, ha="center", va="bottom", in_layout=False)
    axes.set(xlim=(0, 1 + 2 * EXAMPLES), ylim=(len(e.rows) * _ROW_HEIGHT - 0.1, -0.15))
    axes.axis("off")


def _place(axes: Any, picture: np.ndarray, left: float, top: float, frame: str | None) -> None:
    """A BGR picture in the middle of a square."""
    height, width = 0.94 * np.array(picture.shape[:2]) / max(picture.shape[:2])
    x = left + (1 - width) / 2
    y = top + (1 - height) / 2
    axes.imshow(picture[..., ::-1], extent=(x, x + width, y + height, y))
    if frame:
        axes.plot([x, x + width, x + width, x, x], [y, y, y + height, y + height, y], frame, lw=2)


def _bars(axes: Any, e: Evidence) -> None:
    names = ["background", *e.regions]
    rows = sorted((e.shares[part], names[part], part) for part in np.unique(e.labels).tolist())
    reach = 1.25 * max(0.1, *(abs(share) for share, *_ in rows))
    for y, (share, name, part) in enumerate(rows):
        shown = name if not part or str(part) in name.split() else f"{part}  {name}"
        words = lettered(shortened(shown, 28))
        axes.text(-0.02, y, **words, ha="right", va="center", transform=axes.get_yaxis_transform())
        axes.barh(y, share, color=hex_colour(part if e.has_parts else 0))
        beside, align = share + np.copysign(0.02 * reach, share), "left" if share >= 0 else "right"
        axes.text(beside, y, f"{round(share, 2) + 0:+.2f}", ha=align, va="center", fontsize=9)
    axes.axvline(0, color="#444", lw=0.8)
    axes.set(xlim=(-reach, reach), yticks=[], xticks=[])
    axes.spines[:].set_visible(False)
    for x, name, colour, align in (
        (0.48, f"← {shortened(e.versus, 30)}", AGAINST, "right"),
        (0.52, f"{shortened(e.label, 30)} →", FOR, "left"),
    ):
        axes.text(x, 1.0, **lettered(name), color=colour, ha=align, fontsize=9, transform=axes.transAxes)
    words = lettered(textwrap.fill(on_the_numbers(e), 70))
    axes.set_xlabel(words.pop("s"), fontsize=9, **words)


def parts_sheet(
    photos: Sequence[np.ndarray], maps: Sequence[np.ndarray], names: Sequence[str], columns: int = 4
) -> Figure:
    """Each photograph with its parts, over a key to their names."""
    row_height = 10 / columns + (0.3 if columns > 4 else 0)
    columns = min(columns, len(photos))
    rows = math.ceil(len(photos) / columns)
    key_rows = math.ceil(len(names) / _NAMES_IN_A_ROW)
    heights = [row_height] * rows + [0.3 * key_rows]
    figure = new_figure(12, sum(heights) + 0.2)
    grid = figure.add_gridspec(rows + 1, columns, height_ratios=heights)
    for i, (photo, labels) in enumerate(zip(photos, maps, strict=True)):
        show(figure.add_subplot(grid[divmod(i, columns)]), draw_part_map(photo, labels))

    key = figure.add_subplot(grid[-1, :], xlim=(0, _NAMES_IN_A_ROW), ylim=(key_rows - 0.5, -0.5))
    key.axis("off")
    for index, name in enumerate(names):
        row, column = divmod(index, _NAMES_IN_A_ROW)
        key.plot(column + 0.08, row, "s", color=hex_colour(index + 1), markersize=13)
        key.text(column + 0.2, row, **lettered(shortened(name, 16)), va="center")
    return figure
