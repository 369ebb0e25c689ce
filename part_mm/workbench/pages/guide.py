"""The pages of a field guide."""

import hashlib
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ...formats.outputs import require_ours_or_absent
from ...photos.drawing import draw_part_map
from ...photos.images import fit_within, read_image
from ...utils.files import write_text
from ...utils.versions import GUIDE_FORMAT
from ..evaluation.confusions import Pair
from ..explanation.evidence import SHOWN_SIDE
from ..explanation.field_marks import FEWEST, TELLING
from ..explanation.guide import PairStudy, PartStudy, Specimen, study_pairs
from ..prediction.runners import learned_from_boxes
from ..recognizers.outlines import part_map
from ..recognizers.part_maps import crop_part
from ..recognizers.part_names import numbered
from ..recognizers.recognizer import Recognizer
from .commands import command_line
from .html import data_url, jpeg, render
from .sheets import hex_colour

SHOWN_PARTS = 3
SHOWN_CROPS = 5
SHOWN_WHOLE = 6
_CROP_SIDE = 320


@dataclass
class PartVerdict:
    name: str
    accuracy: float | None = None  # None: too few photographs show it
    low: float | None = None
    tells: bool = False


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

    @property
    def finding(self) -> str:
        if not self.parts:
            return "whole photographs"
        if self.parts[0].accuracy is None:
            return "too few photographs to judge a part"
        return ", ".join(self.telling[:SHOWN_PARTS]) or "no single part tells them apart"


@dataclass
class Guide:
    index: Path
    pairs: list[PairPage]
    why_no_parts: str | None = None

    def __str__(self) -> str:
        notes = [f"Note: {self.why_no_parts}, so the pages show whole photographs."] if self.why_no_parts else []
        findings = [f"{' / '.join(pair.classes)}: {pair.finding}" for pair in self.pairs]
        return "\n".join([*notes, *findings, str(self.index)])


def write_guide(recognizer: Recognizer, count: int, asked: Pair | None, out: Path, model: object) -> Guide:
    """`model` is as the user gave it. The pages of an earlier guide stay, since a report may link to them."""
    index, figures_file = out / "index.html", out / "guide.json"
    require_ours_or_absent(index, "a page")
    require_ours_or_absent(figures_file, "figures")
    studies = study_pairs(recognizer, count, asked)
    pairs = [_pair_page(recognizer, study, out) for study in studies]
    for pair in pairs:
        require_ours_or_absent(pair.page, "a page")

    assert recognizer.card.fit is not None
    root, part_names = recognizer.training_set.root, recognizer.part_names
    guide = Guide(index, pairs, None if recognizer.has_parts else recognizer.why_no_parts)
    page = partial(
        render,
        guide=guide,
        split=recognizer.card.fit.held_out_split(),
        command=partial(command_line, model),
        has_unnamed=any(name == numbered(part) for part, name in enumerate(part_names, 1)),
        boxes="BOXES" if learned_from_boxes(recognizer.card) else None,
    )
    for number, study in enumerate(tqdm(studies, "Writing the pages", leave=False, unit=" pairs", disable=None)):
        telling = [part for part in study.parts if part.tells]
        shown = (telling or [part for part in study.parts if part.showing])[:SHOWN_PARTS]
        html = page(
            "guide_pair.html",
            number=number,
            study=study,
            shown=[(part, [_crops(root, part, label) for label in study.labels]) for part in shown],
            wholes=[_whole_photographs(root, study.specimens, label) for label in study.labels],
            part_names=part_names,
            colour=hex_colour,
            fewest=FEWEST,
            telling_from=TELLING,
        )
        write_text(pairs[number].page, html)
    write_text(index, page("guide_index.html", name=root.name))
    figures = [{**vars(pair), "page": pair.page.name, "parts": list(map(vars, pair.parts))} for pair in pairs]
    GUIDE_FORMAT.write(figures_file, {"model": recognizer.card.identity, "pairs": figures})
    return guide


def file_name(classes: tuple[str, str]) -> str:
    """It depends on the two names alone. The digest keeps apart those that differ only in what the rest leaves out."""
    names = sorted(classes)
    words = re.findall(r"\w+", " ".join(name[:30] for name in names), re.ASCII)
    digest = hashlib.sha256(ascii(names).encode()).hexdigest()[:8]
    return "-".join([*words, digest]) + ".html"


def _pair_page(recognizer: Recognizer, study: PairStudy, out: Path) -> PairPage:
    classes = recognizer.classes[study.labels[0]], recognizer.classes[study.labels[1]]
    verdicts = []
    for part in study.parts:
        name, mark = recognizer.part_names[part.part - 1], part.mark
        verdicts.append(PartVerdict(name, mark.accuracy, mark.low, mark.tells) if mark else PartVerdict(name))
    return PairPage(classes, study.mistakes, out / file_name(classes), verdicts, study.held_out_mistakes)


def _image(root: Path, specimen: Specimen) -> np.ndarray:
    return fit_within(read_image(root / specimen.path, SHOWN_SIDE), SHOWN_SIDE)


def _image_and_parts(root: Path, specimen: Specimen) -> tuple[np.ndarray, np.ndarray]:
    assert specimen.scores is not None
    image = _image(root, specimen)
    return image, part_map(specimen.scores, image)


def _picture(image: np.ndarray, specimen: Specimen) -> dict[str, str]:
    return dict(src=data_url(jpeg(image, SHOWN_SIDE)), path=specimen.path)


def _whole_photographs(root: Path, specimens: list[Specimen], label: int) -> list[dict[str, str]]:
    """The clearest photographs of a class, one from each group. The first shows where the parts are."""
    clearest_of_group: dict[int, Specimen] = {}
    for specimen in sorted(specimens, key=lambda specimen: -specimen.margin):
        if specimen.label == label:
            clearest_of_group.setdefault(specimen.group, specimen)
    clearest = list(clearest_of_group.values())[:SHOWN_WHOLE]
    if clearest[0].cells is None:  # The model has no parts.
        return [_picture(_image(root, specimen), specimen) for specimen in clearest]

    parts = range(1, len(clearest[0].cells))
    showing_all = max(clearest, key=lambda specimen: min(specimen.size_of(part) for part in parts))
    key = _picture(draw_part_map(*_image_and_parts(root, showing_all), numbered=True), showing_all)
    return [key, *(_picture(_image(root, specimen), specimen) for specimen in clearest[:2])]


def _crops(root: Path, study: PartStudy, label: int) -> list[dict[str, str]]:
    """Of one class: those in which the part is largest, and so sharpest."""
    of_class = [specimen for specimen in study.showing if specimen.label == label]
    if study.tells:  # Otherwise the clearest would show a difference that the part does not have.
        of_class = of_class[: max(SHOWN_CROPS, len(of_class) // 2)]
    pictures = []
    for specimen in sorted(of_class, key=lambda specimen: -specimen.size_of(study.part))[:SHOWN_CROPS]:
        crop = crop_part(*_image_and_parts(root, specimen), study.part, _CROP_SIDE)
        if crop is not None:
            pictures.append(_picture(crop, specimen))
    return pictures
