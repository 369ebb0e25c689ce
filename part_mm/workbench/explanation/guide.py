"""For each pair of classes that a fitted model confuses, the parts that tell them apart."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from ...formats.fit_record import FitRecord
from ...photos.images import UnreadableImage, read_image, resize
from ...photos.pixels import PIXELS_VERSION
from ...utils.errors import PartError
from ..evaluation.confusions import Pair, mistakes_by_pair, recorded_answers
from ..recognizers.batching import arithmetic, iter_cached_files
from ..recognizers.frozen import FINE_SIZE
from ..recognizers.frozen_features import normalised
from ..recognizers.part_maps import as_competing
from ..recognizers.prototypes import part_scores
from ..recognizers.published import weights_digest
from ..recognizers.recognizer import Recognizer
from .field_marks import Mark, judge_part

MOST_OF_A_CLASS = 40
SHOWN_PARTS = 3
_LEAST_CELLS = 3  # for a part to count as in view


@dataclass
class Specimen:
    """A training photograph in the guide. Shapes: P parts, H x W cells, C channels."""

    path: str
    label: int
    group: int
    margin: float  # in cross-validation: how clear an example it is
    # For a model with parts:
    scores: np.ndarray | None = None  # (P+1,H,W), of `part_scores`
    descriptors: np.ndarray | None = None  # (P,C): what the backbone makes of each part by itself
    cells: np.ndarray | None = None  # (P+1,): the size of the background and of each part

    def size_of(self, part: int) -> int:
        return 0 if self.cells is None else int(self.cells[part])


@dataclass
class PartStudy:
    number: int  # from 1
    name: str
    mark: Mark | None  # None: too few photographs show it
    showing: list[Specimen]  # With a mark, those in which this part points most clearly to their class come first.

    @property
    def tells(self) -> bool:
        return self.mark is not None and self.mark.tells


@dataclass
class PairStudy:
    labels: Pair
    classes: tuple[str, str]
    mistakes: int  # in cross-validation
    held_out_mistakes: int  # in the test split, or else in val
    specimens: list[Specimen]  # of both classes
    parts: list[PartStudy]  # the most telling first

    @property
    def telling(self) -> list[PartStudy]:
        return [part for part in self.parts if part.tells]

    @property
    def finding(self) -> str:
        if not self.parts:
            return "whole photographs"
        if self.parts[0].mark is None:
            return "too few photographs to judge a part"
        return ", ".join(part.name for part in self.telling[:SHOWN_PARTS]) or "no single part tells them apart"


def study_pairs(recognizer: Recognizer, count: int, asked: Pair | None) -> list[PairStudy]:
    """The pair that is `asked` for, and then the `count` most confused."""
    record = recognizer.card.fit
    if record is None:
        raise PartError("A guide needs parts that are the same in every photograph. Make the model with `part-mm fit`.")
    if not record.paths:
        raise PartError("A guide needs a model that has learned from photographs, and this one knows only names.")
    if not recognizer.training_set.photos:
        raise PartError("A guide needs the training photographs. Say with --data-root where they are.")
    if count < (0 if asked else 1):
        raise PartError("--pairs must be at least 1, or 0 beside --label and --versus.")
    answers = recorded_answers(record)
    in_training = mistakes_by_pair([answer for answer in answers if answer.split == "train"])
    held_out_split = record.held_out_split()
    held_out = mistakes_by_pair([answer for answer in answers if answer.split == held_out_split])
    pictured = record.learned_labels()
    if lacking := [recognizer.classes[label] for label in asked or () if label not in pictured]:
        raise PartError(f"The model has no photograph of {lacking[0]!r}, so there is nothing to show of it.")
    ranked = [pair for pair in _ranked(held_out, in_training) if pictured.issuperset(pair)]
    pairs = list(dict.fromkeys([asked, *ranked[:count]] if asked else ranked[:count]))
    if not pairs:
        raise PartError("No class has two photographs that are independent of each other, so nothing can be measured.")

    specimens = _choose_specimens(record, {label for pair in pairs for label in pair})
    part_names = recognizer.card.part_names
    if part_names:
        _describe_parts(recognizer, [specimen for of_class in specimens.values() for specimen in of_class])
    studies = []
    for pair in pairs:
        both = [*specimens[pair[0]], *specimens[pair[1]]]
        parts = [_study_part(part, both, pair[1], part_names) for part in range(1, len(part_names) + 1)]
        parts.sort(key=lambda study: -study.mark.accuracy if study.mark else 0)
        classes = recognizer.classes[pair[0]], recognizer.classes[pair[1]]
        studies.append(PairStudy(pair, classes, in_training.get(pair, 0), held_out.get(pair, 0), both, parts))
    return studies


def _ranked(held_out: dict[Pair, int], in_training: dict[Pair, int]) -> list[Pair]:
    """The report's pairs in its order, then those confused in training. If they are few, those that came near."""
    confused = list(dict.fromkeys(pair for pair, mistakes in (*held_out.items(), *in_training.items()) if mistakes))
    return confused if len(confused) >= 3 else list(dict.fromkeys([*confused, *in_training]))


def _choose_specimens(record: FitRecord, labels: set[int]) -> dict[int, list[Specimen]]:
    """Some training photographs of each class: one from each group, then a second from each, and so on."""
    taken_from_group: Counter[int] = Counter()
    candidates = defaultdict(list)
    for row in record.training_rows():
        if record.labels[row] in labels:
            taken_from_group[record.groups[row]] += 1
            candidates[record.labels[row]].append((taken_from_group[record.groups[row]], record.digests[row], row))
    specimens = {}
    for label, of_class in candidates.items():
        rows = [row for _, _, row in sorted(of_class)[:MOST_OF_A_CLASS]]
        specimens[label] = [Specimen(record.paths[i], label, record.groups[i], record.margins[i]) for i in rows]
    return specimens


def _describe_parts(recognizer: Recognizer, specimens: Sequence[Specimen]) -> None:
    """Fill in each specimen's parts."""
    network, root = recognizer.network, recognizer.training_set.root
    finder = network.backbone.part_finder
    prototypes = network.head.parts.prototypes
    device = recognizer.device

    def view(path: Path) -> np.ndarray:
        return resize(read_image(path), FINE_SIZE, FINE_SIZE)

    def forward(views: list[np.ndarray]) -> dict[str, Tensor]:
        images = normalised(views, device)
        with recognizer.autocast():
            described = finder.describe(images, with_tokens=True, fine=True)
        scores = part_scores(described["tokens"].float(), described["attention"].float(), prototypes)
        alone = []
        for image, grid in zip(images, scores.cpu().numpy(), strict=True):
            part_of_cell = torch.from_numpy(as_competing(grid).argmax(0)).flatten().to(device)
            with recognizer.autocast():
                alone.append(finder.each_part_alone(image[None], part_of_cell, len(prototypes.centres)))
        return {"scores": scores.half(), "alone": torch.stack(alone).half()}

    numbers = arithmetic(device, recognizer.dtype)
    version = f" {finder.weights} {weights_digest(prototypes._asdict())} {PIXELS_VERSION} {numbers}"
    paths = [root / specimen.path for specimen in specimens]
    described = iter_cached_files(paths, ["scores", "alone"], version, view, forward, batch_size=2)
    for index, features in tqdm(described, "Looking at parts", len(paths), False, unit=" photographs", disable=None):
        if isinstance(features, UnreadableImage):
            raise PartError(f"{features} Put it back, or fit again.")
        specimen, scores = specimens[index], features["scores"]
        specimen.scores = scores
        specimen.descriptors = features["alone"]
        specimen.cells = np.bincount(as_competing(scores).argmax(0).ravel(), minlength=len(scores))


def _study_part(part: int, specimens: list[Specimen], second_label: int, names: list[str]) -> PartStudy:
    showing = [specimen for specimen in specimens if specimen.size_of(part) >= _LEAST_CELLS]
    if not showing:
        return PartStudy(part, names[part - 1], None, [])
    descriptors = np.array([specimen.descriptors for specimen in showing])[:, part - 1]
    sides = np.array([specimen.label == second_label for specimen in showing], int)
    groups = np.array([specimen.group for specimen in showing])
    mark = judge_part(descriptors, sides, groups, len(names))
    return PartStudy(part, names[part - 1], mark, [showing[row] for row in mark.clearest_first] if mark else showing)
