"""Labelling without a browser: the photographs that would teach most, and copies in a folder for each label."""

import filecmp
import hashlib
import re
import shutil
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...photos.boxes import file_of
from ...utils.errors import PartError
from ...utils.files import replacing
from .answer import NOT_SURE, Prediction, Predictor
from .subjects import Subject

# With the percent sign itself, so that no two labels share a folder. Windows keeps some names for devices.
_NOT_IN_A_FOLDER_NAME = re.compile(
    r'(?i)[\\/:*?"<>|\x00-\x1f]|%(?=[0-9a-f]{2})|^\.|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$)).'
)
_LONGEST_NAME = 200  # bytes. File systems allow 255


class Candidate(NamedTuple):
    """What `--to-label` weighs of a photograph or a box."""

    best_two: list[float]  # scores
    embedding: np.ndarray  # (D,) float32


def candidates_among(subjects: list[Subject], predictor: Predictor) -> list[Candidate]:
    candidates = []
    for subject in subjects:
        if subject.outputs is not None:
            descending = np.sort(predictor.scores(subject.outputs, subject.site))[::-1]
            candidates.append(Candidate(descending[:2].tolist(), subject.outputs.embedding))
    return candidates


def best_to_label(predictions: list[Prediction], candidates: list[Candidate], number: int) -> list[Prediction]:
    """That many, uncertain and unlike each other, and after them any that cannot be read.

    There is a candidate for each prediction that has a score.
    """
    from ..evaluation.labelling import worth_labelling

    scored = [prediction for prediction in predictions if prediction.top]
    embeddings = np.array([candidate.embedding for candidate in candidates])
    best_two = np.array([candidate.best_two for candidate in candidates])
    picked = worth_labelling(embeddings, best_two, number) if scored else []
    return [scored[row] for row in picked] + [prediction for prediction in predictions if prediction.error]


def copy_by_label(prediction: Prediction, folder: Path) -> str:
    """Into folder/LABEL/. Nothing is overwritten, and a copy that is there already is not made again."""
    source = Path(file_of(prediction.path or ""))
    if not source.is_file():
        raise PartError(f"{source} has vanished since it was read, so it cannot be copied.")
    of_label = folder / folder_name(prediction.label or NOT_SURE)
    for number in count():
        target = of_label / (f"{_shortened(source.stem)}~{number}{source.suffix}" if number else source.name)
        if not target.exists():
            with replacing(target) as partial:
                shutil.copyfile(source, partial)
        if filecmp.cmp(source, target, shallow=False):
            break
    return str(target)


def folder_name(label: str) -> str:
    return _shortened(_NOT_IN_A_FOLDER_NAME.sub(lambda match: f"%{ord(match[0]):02X}", label))


def _shortened(name: str) -> str:
    """A name that is too long ends in a digest of the whole."""
    encoded = name.encode(errors="surrogateescape")
    if len(encoded) <= _LONGEST_NAME:
        return name
    start = encoded[: _LONGEST_NAME - 9].decode(errors="ignore")
    return f"{start}~{hashlib.sha256(encoded).hexdigest()[:8]}"
