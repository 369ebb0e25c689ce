"""Labelling without a browser: the photographs that would teach most, and copies in a folder for each label."""

import filecmp
import re
import shutil
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from ..datasets.images import UnreadableImage
from ..errors import PartError
from ..evaluation.labelling import worth_labelling
from ..files import replacing
from .inputs import Source
from .prediction import NOT_SURE, Prediction, Predictor, iter_outputs

_NOT_IN_A_FOLDER_NAME = re.compile(r'[\\/:*?"<>|\x00-\x1f]|^\.|[. ]$')


def best_to_label(predictor: Predictor, images: Iterable[Source], number: int, **options: Any) -> list[Prediction]:
    """That many photographs, uncertain and unlike each other, and after them any that cannot be read.

    The `options` are those of `iter_outputs`.
    """
    if number < 1:
        raise PartError(f"--to-label {number} must be at least 1.")
    best_two = Predictor(predictor.recognizer, top_k=2)
    predictions, unreadable, embeddings, scores = [], [], [], []
    for path, outputs in iter_outputs(predictor.recognizer, images, **options):
        if isinstance(outputs, UnreadableImage):
            unreadable.append(predictor.answer(path, outputs))
            continue
        predictions.append(predictor.answer(path, outputs))
        embeddings.append(outputs.embedding)
        scores.append([score for _, score in best_two.answer(path, outputs).top])
    picked = worth_labelling(np.array(embeddings), np.array(scores), number) if predictions else []
    return [predictions[row] for row in picked] + unreadable


def copy_by_label(prediction: Prediction, folder: Path) -> None:
    """Into folder/LABEL/. Nothing is overwritten, and a copy that is there already is not made again."""
    source = Path(prediction.path or "")
    label = _NOT_IN_A_FOLDER_NAME.sub(lambda match: f"%{ord(match[0]):02X}", prediction.label or NOT_SURE)
    for number in count():
        target = folder / label / (f"{source.stem}~{number}{source.suffix}" if number else source.name)
        if not target.exists():
            with replacing(target) as partial:
                shutil.copyfile(source, partial)
        if filecmp.cmp(source, target, shallow=False):
            return
