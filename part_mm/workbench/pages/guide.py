"""The pages of a field guide."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ...formats.outputs import require_ours_or_absent
from ...photos.drawing import draw_part_map
from ...photos.images import fit_within, read_image
from ...utils.errors import PartError
from ...utils.files import write_text
from ...utils.versions import GUIDE_FORMAT
from ..evaluation.confusions import Pair
from ..explanation.evidence import SHOWN_SIDE
from ..explanation.guide import PairStudy, PartStudy, Specimen, study_pairs
from ..recognizers.outlines import part_map
from ..recognizers.part_maps import crop_part
from ..recognizers.part_names import numbered
from ..recognizers.recognizer import Recognizer
from .html import data_url, jpeg, render
from .sheets import hex_colour

SHOWN_PARTS = 3
SHOWN_CROPS = 5
SHOWN_WHOLE = 6


@dataclass
class PartVerdict:
    name: str
    accuracy: float | None  # None: too few photographs show it
    low: float | None
    tells: bool


@dataclass
class PairPage:
    classes: tuple[str, str]
    mistakes: int  # in cross-validation
    page: Path
    parts: list[PartVerdict]  # the most telling first
    held_out_mistakes: int  # in the test split, or else in val

    @property
    def telling(self) -> list[str]:
        return [part.name for part in self.parts if part.tells]


@dataclass
class Guide:
    index: Path
    pairs: list[PairPage]
    why_no_parts: str | None = None

    def __str__(self) -> str:
        lines = [f"Note: {self.why_no_parts}, so the pages show whole photographs."] if self.why_no_parts else []
        for pair in self.pairs:
            otherwise = "no single part tells them apart" if pair.parts else "whole photographs"
            lines.append(f"{' / '.join(pair.classes)}: {', '.join(pair.telling) or otherwise}")
        return "\n".join([*lines, str(self.index)])


def write_guide(recognizer: Recognizer, count: int, asked: Pair | None, out: Path, model: str) -> Guide:
    """`model` stands for it in a command."""
    index, figures_file = out / "index.html", out / "guide.json"
    require_ours_or_absent(index, "a page")
    require_ours_or_absent(figures_file, "figures")
    studies = study_pairs(recognizer, count, asked)
    pages = [out / _file_name(number, study, recognizer.classes) for number, study in enumerate(studies, 1)]
    for page in pages:
        require_ours_or_absent(page, "a page")

    assert recognizer.card.fit is not None
    has_unnamed = any(name == numbered(part) for part, name in enumerate(recognizer.part_names, 1))
    on_every_page = dict(split=recognizer.card.fit.held_out_split(), unnamed_in=model if has_unnamed else None)
    pairs = []
    for number, study in enumerate(tqdm(studies, "Writing the pages", leave=False, unit=" pairs", disable=None)):
        following = pages[number + 1] if number + 1 < len(pages) else None
        pairs.append(_write_pair(recognizer, study, pages[number], following=following, **on_every_page))
    guide = Guide(index, pairs, None if recognizer.has_parts else recognizer.why_no_parts)
    write_text(index, render("guide_index.html", guide=guide, name=recognizer.training_set.root.name, **on_every_page))
    _remove_earlier_pages(out, besides=pages)
    figures = [{**vars(pair), "page": pair.page.name, "parts": list(map(vars, pair.parts))} for pair in guide.pairs]
    GUIDE_FORMAT.write(figures_file, {"model": recognizer.card.identity, "pairs": figures})
    return guide


def _remove_earlier_pages(out: Path, besides: list[Path]) -> None:
    """Those that the earlier guide.json lists, as long as they are still pages of ours."""
    with suppress(PartError):
        listed = GUIDE_FORMAT.read(out / "guide.json", lambda pairs, **_: {pair["page"] for pair in pairs})
        for page in set(out.glob("*.html")).difference(besides):
            if page.name in listed:
                with suppress(PartError):
                    require_ours_or_absent(page, "a page")
                    page.unlink()


def _file_name(number: int, study: PairStudy, classes: list[str]) -> str:
    names = " ".join(classes[label][:30] for label in study.labels)
    slug = re.sub(r"\W+", "-", names, flags=re.ASCII).strip("-")
    return f"{number:02}-{slug}.html"


def _write_pair(recognizer: Recognizer, study: PairStudy, page: Path, **values: Any) -> PairPage:
    root, part_names = recognizer.training_set.root, recognizer.part_names
    classes = recognizer.classes[study.labels[0]], recognizer.classes[study.labels[1]]
    verdicts = [_verdict(part, part_names[part.part - 1]) for part in study.parts]
    pair = PairPage(classes, study.mistakes, page, verdicts, study.held_out_mistakes)
    telling = [part for part in study.parts if part.mark and part.mark.tells]
    html = render(
        "guide_pair.html",
        pair=pair,
        shown=[_crops(root, part, part_names[part.part - 1]) for part in telling[:SHOWN_PARTS]],
        numbers=[part.part for part in study.parts],
        colours={part.part: hex_colour(part.part) for part in study.parts},
        wholes=[_whole_photographs(root, study.specimens, label) for label in study.labels],
        photographs=len(study.specimens),
        why_no_parts=recognizer.why_no_parts,
        **values,
    )
    write_text(page, html)
    return pair


def _verdict(part: PartStudy, name: str) -> PartVerdict:
    if part.mark is None:
        return PartVerdict(name, None, None, False)
    return PartVerdict(name, part.mark.accuracy, part.mark.low, part.mark.tells)


def _image(root: Path, specimen: Specimen) -> np.ndarray:
    return fit_within(read_image(root / specimen.path, SHOWN_SIDE), SHOWN_SIDE)


def _outlines(specimen: Specimen, image: np.ndarray) -> np.ndarray:
    assert specimen.scores is not None
    return part_map(specimen.scores, image)


def _picture(image: np.ndarray, side: int, specimen: Specimen) -> dict[str, str]:
    return dict(src=data_url(jpeg(image, side)), path=specimen.path)


def _whole_photographs(root: Path, specimens: list[Specimen], label: int) -> list[dict[str, str]]:
    """The clearest photographs of a class, one from each group. The first shows where the parts are."""
    clearest_of_group: dict[int, Specimen] = {}
    for specimen in sorted(specimens, key=lambda specimen: -specimen.margin):
        if specimen.label == label:
            clearest_of_group.setdefault(specimen.group, specimen)
    clearest = list(clearest_of_group.values())[:SHOWN_WHOLE]
    if clearest[0].cells is None:  # The model has no parts.
        return [_picture(_image(root, specimen), SHOWN_SIDE, specimen) for specimen in clearest]

    parts = range(1, len(clearest[0].cells))
    showing_all = max(clearest, key=lambda specimen: min(specimen.size_of(part) for part in parts))
    image = _image(root, showing_all)
    key = _picture(draw_part_map(image, _outlines(showing_all, image), numbered=True), SHOWN_SIDE, showing_all)
    return [key, *(_picture(_image(root, specimen), SHOWN_SIDE, specimen) for specimen in clearest[:2])]


def _crops(root: Path, study: PartStudy, name: str) -> dict[str, Any]:
    assert study.mark is not None
    sides = []
    for clearest_first in study.mark.typical:
        # Of the clearer half, those in which the part is largest, and so sharpest.
        clearer_half = [study.showing[row] for row in clearest_first[: max(SHOWN_CROPS, len(clearest_first) // 2)]]
        largest = sorted(clearer_half, key=lambda specimen: -specimen.size_of(study.part))[:SHOWN_CROPS]
        pictures = []
        for specimen in largest:
            image = _image(root, specimen)
            crop = crop_part(image, _outlines(specimen, image), study.part, 320)
            if crop is not None:
                pictures.append(_picture(crop, 320, specimen))
        sides.append(pictures)
    return dict(mark=study.mark, name=name, sides=sides)
