"""The pages of a field guide."""

import hashlib
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ...photos.images import fit_within, read_image
from ...utils.files import write_text
from ...utils.versions import GUIDE_FORMAT
from ..evaluation.confusions import Pair
from ..explanation import field_marks
from ..explanation.evidence import SHOWN_SIDE
from ..explanation.guide import SHOWN_PARTS, PairStudy, PartStudy, Specimen, study_pairs
from ..overlays import draw_part_map
from ..own_files import require_ours_or_absent
from ..recognizers.part_maps import crop_part, part_map
from ..recognizers.part_names import numbered
from ..recognizers.recognizer import Recognizer
from .commands import command_line
from .html import data_url, jpeg, render
from .sheets import hex_colour

SHOWN_CROPS = 5
SHOWN_WHOLE = 6
_CROP_SIDE = 320


@dataclass
class Guide:
    index: Path
    pairs: list[PairStudy]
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
    pairs = study_pairs(recognizer, count, asked)
    for pair in pairs:
        require_ours_or_absent(out / file_name(pair.classes), "a page")

    assert recognizer.card.fit is not None
    root = recognizer.training_set.root
    guide = Guide(index, pairs, None if recognizer.has_parts else recognizer.why_no_parts)
    page = partial(
        render,
        guide=guide,
        split=recognizer.card.fit.held_out_split(),
        command=partial(command_line, model),
        has_unnamed=any(name == numbered(part) for part, name in enumerate(recognizer.card.part_names, 1)),
        boxes="BOXES" if recognizer.learned_from_boxes else None,
        file_name=file_name,
        colour=hex_colour,
        marks=field_marks,
    )
    for number, pair in enumerate(tqdm(pairs, "Writing the pages", leave=False, unit=" pairs", disable=None)):
        shown = (pair.telling or [part for part in pair.parts if part.showing])[:SHOWN_PARTS]
        crops = [(part, [_crops(root, part, label) for label in pair.labels]) for part in shown]
        wholes = [_whole_photographs(root, pair.specimens, label) for label in pair.labels]
        write_text(out / file_name(pair.classes), page("guide_pair.html", number=number, crops=crops, wholes=wholes))
    write_text(index, page("guide_index.html", name=root.name))
    GUIDE_FORMAT.write(figures_file, {"model": recognizer.card.identity, "pairs": list(map(_figures, pairs))})
    return guide


def file_name(classes: tuple[str, str]) -> str:
    """It depends on the two names alone. The digest keeps apart those that differ only in what the rest leaves out."""
    names = sorted(classes)
    words = re.findall(r"\w+", " ".join(name[:30] for name in names), re.ASCII)
    digest = hashlib.sha256(ascii(names).encode()).hexdigest()[:8]
    return "-".join([*words, digest]) + ".html"


def _figures(pair: PairStudy) -> dict[str, Any]:
    """For guide.json. A part that too few photographs show has no accuracy."""
    parts = []
    for part in pair.parts:
        accuracy, low = (part.mark.accuracy, part.mark.low) if part.mark else (None, None)
        parts.append(dict(name=part.name, accuracy=accuracy, low=low, tells=part.tells))
    mistakes = dict(mistakes=pair.mistakes, held_out_mistakes=pair.held_out_mistakes)
    return dict(classes=pair.classes, page=file_name(pair.classes), **mistakes, parts=parts)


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
    for specimen in sorted(of_class, key=lambda specimen: -specimen.size_of(study.number))[:SHOWN_CROPS]:
        crop = crop_part(*_image_and_parts(root, specimen), study.number, _CROP_SIDE)
        if crop is not None:
            pictures.append(_picture(crop, specimen))
    return pictures
