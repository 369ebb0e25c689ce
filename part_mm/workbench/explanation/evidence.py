"""Why one class rather than another: each part's share of the margin, and like parts from the training photographs."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import cv2
import numpy as np
import torch

from ...formats.preprocessing import Preprocessing
from ...photos.images import UnreadableImage, fit_within, read_image
from ..recognizers.part_maps import PartMap, crop_part
from ..recognizers.recognizer import Recognizer
from .class_choice import choose_pair
from .regions import grid_regions, patch_names, patch_regions, pieces_of, share_out

SHOWN_SIDE = 640
MOST_DECIDING = 3
EXAMPLES = 3  # of each class, in a row
_REGIONS_IN_A_BATCH = 12
_KEPT_BY_A_PIECE = 0.5  # of its patch's effect


@dataclass
class Example:
    path: str  # from the data root
    picture: np.ndarray
    cosine: float = 0.0  # of a part, to the same part of the photograph that is explained


@dataclass
class Row:
    """A deciding part, or the whole photograph, beside the likest of each class."""

    region: int | None
    own: np.ndarray
    examples: tuple[list[Example], list[Example]]


@dataclass
class Evidence:
    """`margin` is the log of `score` over `versus_score`, and the sum of `shares`."""

    predicted: str
    label: str
    score: float
    versus: str
    versus_score: float
    margin: float
    shares: list[float]  # the background's, then each part's
    without: list[float]  # the margin when each of those is taken away
    regions: list[str]  # their names, less the background
    has_parts: bool  # Otherwise the regions are patches or a grid.
    familiarity: float | None
    photo: np.ndarray  # at most SHOWN_SIDE px
    labels: np.ndarray  # its regions
    rows: list[Row] = field(default_factory=list)

    @property
    def deciding(self) -> list[int]:
        """The parts, from 1, that did most for the class which won."""
        return self.strongest(from_region=1)

    def strongest(self, from_region: int = 0) -> list[int]:
        """The regions that did most for the class which won, as far as they did a fifth as much as the first."""
        for_winner = np.array(self.shares[from_region:]) * (1 if self.margin >= 0 else -1)
        strongest = (-for_winner).argsort(kind="stable")[:MOST_DECIDING]
        least = max(0, for_winner.max() / 5)
        return [int(k) + from_region for k in strongest if for_winner[k] > least]


@torch.no_grad()
def weigh_evidence(
    recognizer: Recognizer,
    image: np.ndarray,
    label: str | None = None,
    versus: str | None = None,
    examples: bool = True,
) -> Evidence:
    """`label` against `versus`: by default the prediction, and the best other class."""
    outputs = recognizer.outputs(image)
    logits = torch.from_numpy(outputs.logits) / recognizer.temperature
    scores = logits.softmax(0)
    first, second = choose_pair(recognizer.classes, scores, label, versus)
    margin = float(logits[first] - logits[second])

    photo = fit_within(image, SHOWN_SIDE)
    measure = partial(margins_without_each, recognizer, image, first, second)
    parts = None
    if not recognizer.is_fitted:
        # The parts that guide training cover little of the object, so what they leave is no background.
        regions, margins_without = _narrowed_patches(photo, margin, measure)
        names = patch_names(regions)
    elif recognizer.has_parts:
        parts = recognizer.find_parts(photo, first)
        regions, names = parts.labels, recognizer.card.part_names
        margins_without = measure(regions)
    else:
        regions, names = grid_regions(*photo.shape[:2])
        margins_without = measure(regions)

    present = list(margins_without)
    shares = np.zeros(1 + len(names))
    shares[present] = share_out(margin, np.array(list(margins_without.values())))
    evidence = Evidence(
        predicted=recognizer.classes[int(scores.argmax())],
        label=recognizer.classes[first],
        score=float(scores[first]),
        versus=recognizer.classes[second],
        versus_score=float(scores[second]),
        margin=margin,
        shares=shares.tolist(),
        without=[margins_without.get(region, margin) for region in range(1 + len(names))],
        regions=names,
        has_parts=parts is not None,
        familiarity=outputs.familiarity,
        photo=photo,
        labels=regions,
    )
    if examples:
        candidates = [recognizer.likest_of_class(outputs.embedding, label) for label in (first, second)]
        if parts is not None:
            evidence.rows = _rows_of_parts(recognizer, evidence, parts, candidates)
        else:
            evidence.rows = _row_of_photographs(recognizer, evidence, candidates)
    return evidence


def framing_of(recognizer: Recognizer) -> float:
    """The share of a photograph's width and height, round its middle, that any of the model's backbones looks at."""
    backbones = getattr(recognizer.network.backbone, "predicting", [])
    return max((backbone.framing for backbone in backbones), default=1.0)


def _narrowed_patches(
    photo: np.ndarray, margin: float, measure: Callable[..., dict[int, float]]
) -> tuple[np.ndarray, dict[int, float]]:
    """The patches, and the margin without each. A piece that does most of the deciding patch's work becomes a patch."""

    def effect(margin_without: float) -> float:
        return (margin - margin_without) * np.sign(margin)

    patches = patch_regions(photo)
    margins = measure(patches)
    deciding = max(margins, key=lambda patch: effect(margins[patch]))
    pieces = pieces_of(photo, patches == deciding)
    of_pieces = measure(pieces, only=range(1, pieces.max() + 1))
    best = max(of_pieces, key=lambda piece: effect(of_pieces[piece]), default=None)
    if best is None or effect(of_pieces[best]) < _KEPT_BY_A_PIECE * effect(margins[deciding]):
        return patches, margins

    new = int(patches.max()) + 1
    split = np.where(pieces == best, np.uint8(new), patches)
    of_the_rest = measure(split, only=[deciding])
    if not of_the_rest:  # The piece is all of it that is in view.
        return patches, margins
    return split, {**margins, **of_the_rest, new: of_pieces[best]}


def margins_without_each(
    recognizer: Recognizer,
    image: np.ndarray,
    first: int,
    second: int,
    regions: np.ndarray,
    only: Collection[int] | None = None,
) -> dict[int, float]:
    """For each region that is in view, the margin of `first` over `second` when that region is painted out."""
    normalised = recognizer.normalise([recognizer.preprocessing.view(image)])
    in_view = torch.from_numpy(_in_view(regions, recognizer.preprocessing)).long().to(recognizer.device)
    margins: dict[int, float] = {}
    wanted = [region for region in in_view.unique().tolist() if only is None or region in only]
    for start in range(0, len(wanted), _REGIONS_IN_A_BATCH):
        hidden = torch.tensor(wanted[start : start + _REGIONS_IN_A_BATCH], device=recognizer.device)
        visible = in_view != hidden[:, None, None, None]  # Painted with 0, which is the mean colour once normalised.
        with recognizer.autocast():
            logits = recognizer.network(normalised * visible).float() / recognizer.temperature
        margins.update(zip(hidden.tolist(), (logits[:, first] - logits[:, second]).tolist(), strict=True))
    return margins


def _in_view(regions: np.ndarray, preprocessing: Preprocessing) -> np.ndarray:
    """A photograph's regions, cropped and resized as the model's view of it is."""
    height, width = regions.shape
    left, top, right, bottom = preprocessing.box(height, width).round().astype(int)
    left, top = min(left, width - 1), min(top, height - 1)
    cropped = regions[top : max(top + 1, bottom), left : max(left + 1, right)]
    return cv2.resize(cropped, (preprocessing.crop, preprocessing.crop), interpolation=cv2.INTER_NEAREST_EXACT)


def _row_of_photographs(recognizer: Recognizer, evidence: Evidence, candidates: list[list[str]]) -> list[Row]:
    """Where parts have no identity, only whole photographs can be compared."""
    sides: tuple[list[Example], list[Example]] = [], []
    for examples, paths in zip(sides, candidates, strict=True):
        for path in paths[:EXAMPLES]:
            with suppress(UnreadableImage):
                image = read_image(recognizer.training_set.root / path, 320)
                examples.append(Example(path, fit_within(image, 320)))
    return [Row(None, evidence.photo, sides)] if any(sides) else []


def _rows_of_parts(recognizer: Recognizer, evidence: Evidence, parts: PartMap, paths: list[list[str]]) -> list[Row]:
    crops = {part: crop_part(evidence.photo, evidence.labels, part) for part in evidence.deciding}
    first, second = (_likest_crops(recognizer, of_class, parts, evidence.deciding) for of_class in paths)
    return [Row(part, crop, (first[part], second[part])) for part, crop in crops.items() if crop is not None]


def _likest_crops(
    recognizer: Recognizer, paths: list[str], own: PartMap, wanted: list[int]
) -> dict[int, list[Example]]:
    """For each wanted part, its crops from those training photographs in which it looks most like the `own` one."""
    files = [recognizer.training_set.root / path for path in paths]
    examples: dict[int, list[Example]] = {part: [] for part in wanted}
    for index, image, parts in recognizer.find_parts_in_files(files, SHOWN_SIDE):
        assert parts.descriptors is not None and own.descriptors is not None
        for part in wanted:
            if (crop := crop_part(image, parts.labels, part)) is not None:
                cosine = float(parts.descriptors[part - 1] @ own.descriptors[part - 1])
                examples[part].append(Example(paths[index], crop, cosine))
    return {part: sorted(examples[part], key=lambda example: -example.cosine)[:EXAMPLES] for part in wanted}
