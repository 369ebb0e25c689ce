"""The files of the error report."""

import json
import os
from functools import cache
from pathlib import Path
from urllib.parse import quote

from ..datasets.images import read_image
from ..errors import PartError
from ..formats.outputs import require_ours_or_absent
from ..inference.report import Assessment
from . import charts
from .html import data_url, jpeg, render, write_text

_THUMBNAIL_SIDE = 480


class ReportFiles:
    """It checks the places first, so that a refusal comes before the scoring."""

    def __init__(self, out: Path, guide: str | Path | None) -> None:
        self.page = out / "report.html"
        self.figures = out / "report.json"
        require_ours_or_absent(self.page, "a page")
        require_ours_or_absent(self.figures, "figures")
        self.guide_link = _link_to_guide(out, guide)

    def write(self, assessment: Assessment, can_have_guide: bool) -> None:
        figures = assessment.figures

        @cache
        def thumbnail(path: str) -> str:
            return data_url(jpeg(read_image(assessment.root / path, _THUMBNAIL_SIDE), _THUMBNAIL_SIDE))

        write_text(self.figures, json.dumps(figures, indent=1))
        html = render(
            "report.html",
            **figures,
            flattered=assessment.is_flattered,
            guide=self.guide_link,
            has_guide=can_have_guide,
            thumbnail=thumbnail,
            curves=data_url(charts.training_curves(figures["history"]), "png") if figures["history"] else None,
            reliability=data_url(charts.reliability(figures["calibration"]["bins"]), "png"),
        )
        write_text(self.page, html)


def _link_to_guide(out: Path, asked: str | Path | None) -> str | None:
    places = [Path(asked)] if asked else [out, out / "guide", out.absolute().parent / "guide"]
    for place in places:
        if (place / "guide.json").is_file():
            return quote(Path(os.path.relpath(place / "index.html", out)).as_posix())
    if asked:
        raise PartError(f"{asked} holds no guide. Write one with `part-mm guide`.")
    return None
