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

from ...formats.taxonomy import Taxonomy
from ...photos.files import relative
from ...photos.images import read_image
from ...utils.errors import PartError
from ...utils.files import write_text
from ..explanation.background import background_share
from ..own_files import require_ours_or_absent
from ..recognizers.recognizer import Recognizer
from ..reporting.report import Report, assess
from ..tables.cells import spreadsheet_text
from . import charts
from .commands import command_line
from .html import data_url, jpeg, render
from .report_summary import next_steps, summary, warnings

PICTURED_LABELS = 120
_SIDE = 480  # px, of a photograph


def write_report(
    recognizer: Recognizer,
    model: object,
    data_root: str | Path,
    reading: Mapping[str, Any],
    out: Path,
    guide: str | Path | None,
    taxonomy: Taxonomy | None,
) -> Report:
    """`model`, `data_root` and `reading` are as the user gave them, for the commands that the page advises."""
    card, classes = recognizer.card, recognizer.classes
    page, figures_file = out / "report.html", out / "report.json"
    require_ours_or_absent(page, "a page")  # before the scoring, which is slow
    require_ours_or_absent(figures_file, "figures")
    links = _links_to_guide(out, guide, card.identity)

    name = "/".join(Path(model).absolute().parts[-2:]) if isinstance(model, str | Path) else "A loaded model"
    figures, root, images = assess(recognizer, name, data_root, reading, taxonomy)
    figures["background"] = background_share(recognizer, root, images)
    write_text(figures_file, json.dumps(figures, indent=1))

    answers = [(image.path, classes[image.label], classes[image.predicted], f"{image.score:.4f}") for image in images]
    wrong_labels = [
        (wrong["path"], wrong["split"], wrong["label"], wrong["suggested"], f"{wrong['suspicion']:.2f}")
        for wrong in figures["likely_wrong_labels"]
    ]
    command, data_flags = partial(command_line, model), dict(data_root=data_root, **reading)
    guide_command = None
    if card.part_names:  # It writes where the next report looks.
        guide_command = command("guide", **({} if recognizer.training_set.photos else data_flags), out=out / "guide")
    numbers: dict[str, int] = {}  # of the photographs that the page shows, by path
    html = render(
        "report.html",
        **figures,
        summary=summary(figures),
        warnings=warnings(figures),
        next_steps=next_steps(figures, command("serve", **data_flags)),
        command=command,
        boxes="BOXES" if recognizer.learned_from_boxes else None,
        guide=links,
        guide_command=guide_command,
        is_fitted=card.fit is not None,
        unknown_below=recognizer.unknown_below,
        picture_number=lambda path: numbers.setdefault(path, len(numbers)),
        pictures=lambda: [data_url(jpeg(read_image(root / path, _SIDE), _SIDE)) for path in numbers],
        pictured_labels=PICTURED_LABELS,
        answers_csv=_csv_url(["path", "label", "answer", "score"], answers),
        wrong_labels_csv=_csv_url(["path", "split", "label", "suggested", "suspicion"], wrong_labels),
        charts=charts,
    )
    write_text(page, html)
    return figures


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
