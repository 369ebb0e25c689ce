"""The files of the error report."""

import base64
import csv
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ...formats.outputs import require_ours_or_absent
from ...photos.files import relative
from ...photos.images import read_image
from ...utils.errors import PartError
from ...utils.files import write_text
from ..prediction.runners import learned_from_boxes
from ..recognizers.recognizer import Recognizer
from ..reporting.report import Assessment
from ..tables.cells import spreadsheet_text
from . import charts
from .commands import command_line
from .html import data_url, jpeg, render
from .report_summary import next_steps, summary, warnings

PICTURED_LABELS = 120
_THUMBNAIL_SIDE = 480


class ReportFiles:
    """It checks the places first, so that a refusal comes before the scoring.

    Args:
        model: As the user gave it, for the commands that the page advises.
        data_flags: Likewise `data_root`, and the flags that say how it is read.
    """

    def __init__(
        self, out: Path, guide: str | Path | None, recognizer: Recognizer, model: object, data_flags: Mapping[str, Any]
    ) -> None:
        self.page = out / "report.html"
        self.figures = out / "report.json"
        self.recognizer = recognizer
        self.command = partial(command_line, model)
        self.data_flags = data_flags
        require_ours_or_absent(self.page, "a page")
        require_ours_or_absent(self.figures, "figures")
        self.guide = _links_to_guide(out, guide, recognizer.card.identity)

    def write(self, assessment: Assessment) -> None:
        figures, card, classes = assessment.figures, self.recognizer.card, self.recognizer.classes
        numbers: dict[str, int] = {}  # of the photographs that the page shows, by path

        def thumbnail(path: str) -> str:
            return data_url(jpeg(read_image(assessment.root / path, _THUMBNAIL_SIDE), _THUMBNAIL_SIDE))

        answers = [
            (image.path, classes[image.label], classes[image.predicted], f"{image.score:.4f}")
            for image in assessment.images
        ]
        wrong_labels = [
            (wrong["path"], wrong["split"], wrong["label"], wrong["suggested"], f"{wrong['suspicion']:.2f}")
            for wrong in figures["likely_wrong_labels"]
        ]
        write_text(self.figures, json.dumps(figures, indent=1))
        html = render(
            "report.html",
            **figures,
            summary=summary(figures),
            flattered=assessment.is_flattered,
            warnings=warnings(figures),
            next_steps=next_steps(figures, self.command("serve", **self.data_flags)),
            command=self.command,
            boxes="BOXES" if learned_from_boxes(card) else None,
            guide=self.guide,
            guide_command=self._guide_command() if card.part_names else None,
            is_fitted=card.fit is not None,
            unknown_below=self.recognizer.unknown_below,
            picture_number=lambda path: numbers.setdefault(path, len(numbers)),
            pictures=lambda: list(map(thumbnail, numbers)),
            pictured_labels=PICTURED_LABELS,
            answers_csv=_csv_url(["path", "label", "answer", "score"], answers),
            wrong_labels_csv=_csv_url(["path", "split", "label", "suggested", "suspicion"], wrong_labels),
            charts=charts,
        )
        write_text(self.page, html)

    def _guide_command(self) -> str:
        """It writes where the next report looks."""
        if_moved = {} if self.recognizer.training_set.photos else self.data_flags
        return self.command("guide", **if_moved, out=self.page.with_name("guide"))


def _csv_url(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Within the page. As a file beside it, it could be taken for a table of labels."""
    text = io.StringIO()
    csv.writer(text).writerows([header, *(map(spreadsheet_text, row) for row in rows)])
    return f"data:text/csv;base64,{base64.b64encode(text.getvalue().encode('utf-8-sig', 'backslashreplace')).decode()}"


def _links_to_guide(out: Path, asked: str | Path | None, identity: str) -> dict[tuple[str, ...], str]:
    """To each pair's page by its classes, and to the index by none.

    Only to a guide of this model. One from release 0.2 does not name its model, so it is taken only if asked for.
    """
    places = [Path(asked)] if asked else [out, out / "guide", out.absolute().parent / "guide"]
    for place in places:
        try:
            guide = json.loads((place / "guide.json").read_bytes())
            pages = {tuple(pair["classes"]): _link(place / pair["page"], out) for pair in guide["pairs"]}
        except (OSError, ValueError, LookupError, TypeError):
            continue
        if guide.get("model") == identity or (asked and guide.get("model") is None):
            return {(): _link(place / "index.html", out), **pages}
    if asked:
        raise PartError(f"{asked} holds no guide of this model. Write one with `part-mm guide`.")
    return {}


def _link(page: Path, folder: Path) -> str:
    path = relative(page, folder)
    return Path(path).as_uri() if Path(path).is_absolute() else quote(path)
