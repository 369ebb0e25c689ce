"""Works out what a trained model remembers: its gallery, the spread of its classes and its held-out answers."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...datasets.catalog import Catalog, Photo
from ...datasets.groups.audit import audit
from ...evaluation.discriminant import Moments
from ...formats.memory import Memory
from ...formats.model_file import ModelCard
from . import familiarity
from .acceptance import HeldOutAnswers
from .familiarity import FEWEST_HELD_OUT
from .scored import score_image

MOST_REMEMBERED = 50_000  # photographs of a split. Of more, an even sample is taken

# From files to the index, embedding and logits of each that can be read, in any order.
Forward = Callable[[Sequence[Path]], Iterable[tuple[int, np.ndarray, np.ndarray]]]


class _Answered(NamedTuple):
    photos: list[Photo]  # those that can be read
    embeddings: Tensor  # (N,D), of length 1
    scores: np.ndarray
    right: np.ndarray


def remember(card: ModelCard, catalog: Catalog, forward: Forward) -> Memory | None:
    """`catalog` has the model's own labels and hold-out. None: no training photograph can be read."""
    train = _answer(card, catalog, "train", forward)
    if not train.photos:
        return None
    answers, val = answer_held_out(card, catalog, forward)
    labels = [photo.label for photo in train.photos]
    memory = Memory([photo.path for photo in train.photos], labels, train.embeddings.half(), answers.as_dict())

    # The network has drawn its training photographs towards their classes, so they would set too tight a scale.
    if len(val.photos) >= FEWEST_HELD_OUT:
        spread = familiarity.spread_of(Moments.of(train.embeddings, torch.tensor(labels), len(card.classes)))
        memory.whitening = spread.whitening
        memory.centres = spread.centres
        memory.scale = familiarity.calibrated(spread, familiarity.log_distance(val.embeddings, spread)).scale
    return memory


def answer_held_out(card: ModelCard, catalog: Catalog, forward: Forward) -> tuple[HeldOutAnswers, _Answered]:
    """The answers on the val and test splits, and the val split as it was seen."""
    val = _answer(card, catalog, "val", forward)
    answers = HeldOutAnswers(val.scores, val.right, _groups(card, catalog, val.photos))
    if val.photos:  # Otherwise it promises nothing that a test split could refute.
        test = _answer(card, catalog, "test", forward)
        answers = answers._replace(test_scores=test.scores, test_right=test.right)
    return answers, val


def _answer(card: ModelCard, catalog: Catalog, split: str, forward: Forward) -> _Answered:
    photos = catalog.splits.get(split, [])
    photos = photos[:: 1 + len(photos) // (MOST_REMEMBERED + 1)]
    in_bursts = set(card.split.in_bursts)  # Next frames of training would make it too sure.
    photos = [photo for photo in photos if photo.path not in in_bursts]
    embeddings, answers = {}, {}
    for index, embedding, logits in forward([catalog.root / photo.path for photo in photos]):
        embeddings[index] = embedding
        answers[index] = score_image(photos[index].path, split, photos[index].label, logits, card.temperature or 1.0)
    readable = sorted(answers)
    return _Answered(
        photos=[photos[index] for index in readable],
        embeddings=F.normalize(torch.from_numpy(np.array([embeddings[index] for index in readable])), dim=-1),
        scores=np.array([answers[index].score for index in readable]),
        right=np.array([answers[index].predicted == answers[index].label for index in readable], bool),
    )


def _groups(card: ModelCard, catalog: Catalog, photos: list[Photo]) -> np.ndarray:
    group_of = card.split.groups or {}
    if any(photo.path not in group_of for photo in photos):  # The split is from elsewhere, or the data have changed.
        group_of = audit(replace(catalog, splits={"val": photos})).groups
    return np.array([group_of[photo.path] for photo in photos], int)
