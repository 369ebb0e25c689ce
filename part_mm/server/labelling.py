"""The Label tab: what the model makes of a folder of new photographs, and which of them to ask about."""

from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ..datasets.catalog import files_under, relative
from ..datasets.content import digest
from ..datasets.images import UnreadableImage
from ..errors import PartError
from ..evaluation.labelling import group_strangers, worth_labelling
from ..fitting.embedding import Progress
from ..inference.prediction import Prediction, Predictor
from .decision_log import DecisionLog
from .served_model import ServedModel

TO_LABEL = 30
MOST_NEW = 100_000
_SHOWN_GROUPS = 20
_SHOWN_OF_A_GROUP = 60


@dataclass
class NewPhotograph:
    path: Path
    prediction: Prediction
    embedding: np.ndarray


@dataclass
class Scan:
    """One model's view of the new photographs."""

    served: ServedModel
    familiar: list[NewPhotograph] = field(default_factory=list)
    strangers: list[NewPhotograph] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    known: int = 0  # that the model has met already


def list_new(folder: Path, log: DecisionLog, labelled: Collection[str]) -> list[Path]:
    """The files of --new, less those that the data set has as `labelled`."""
    if not folder.is_dir():
        raise PartError(f"--new {folder} is not a folder.")
    paths = [path for path in islice(files_under(folder), MOST_NEW + 1) if path != log.file]
    if not 0 < len(paths) <= MOST_NEW:
        raise PartError(f"--new takes a folder of 1 to {MOST_NEW:,} files.")
    paths = [path for path in paths if relative(path, log.root) not in labelled]
    if not paths:
        raise PartError(f"{folder} is read as labelled photographs of {log.root}. Keep new ones outside it.")
    return paths


def scan(served: ServedModel, paths: list[Path], progress: Progress) -> Scan:
    predictor = Predictor(served.recognizer)
    known_digests = served.recognizer.known_digests
    result = Scan(served)
    for done, (index, outputs) in enumerate(served.recognizer.cached_outputs(paths), 1):
        progress("Looking at the new photographs", done, len(paths))
        path = paths[index]
        if isinstance(outputs, UnreadableImage):
            result.unreadable.append(f"{path.name}: {outputs.reason}")
        elif digest(path) in known_digests:
            result.known += 1
        else:
            photograph = NewPhotograph(path, predictor.answer(None, outputs), outputs.embedding)
            is_stranger = photograph.prediction.label == predictor.unknown_label
            (result.strangers if is_stranger else result.familiar).append(photograph)
    for photographs in result.familiar, result.strangers:
        photographs.sort(key=lambda photograph: photograph.path)
    return result


def to_label(scanned: Scan, log: DecisionLog) -> dict[str, Any]:
    """Of those that nobody has decided on: the familiar ones that teach most, and the strangers in groups."""
    served, decided = scanned.served, log.standing()

    def undecided(photographs: list[NewPhotograph]) -> list[NewPhotograph]:
        return [photograph for photograph in photographs if relative(photograph.path, log.root) not in decided]

    def offer(photograph: NewPhotograph) -> dict[str, str]:
        return served.photographs.offer(log.root, photograph.path)

    familiar, strangers = undecided(scanned.familiar), undecided(scanned.strangers)
    groups = group_strangers(np.array([photograph.embedding for photograph in strangers]))
    return dict(
        items=[{**offer(photograph), "top": _guesses(served, photograph)} for photograph in _most_useful(familiar)],
        groups=[[offer(strangers[row]) for row in group[:_SHOWN_OF_A_GROUP]] for group in groups[:_SHOWN_GROUPS]],
        waiting=len(familiar),
        strangers=len(strangers),
        unreadable=scanned.unreadable,
        known=scanned.known,
    )


def _most_useful(photographs: list[NewPhotograph]) -> list[NewPhotograph]:
    if not photographs:
        return []
    embeddings = np.array([photograph.embedding for photograph in photographs])
    best_two = np.array([[score for _, score in photograph.prediction.top[:2]] for photograph in photographs])
    return [photographs[row] for row in worth_labelling(embeddings, best_two, TO_LABEL)]


def _guesses(served: ServedModel, photograph: NewPhotograph) -> list[dict[str, Any]]:
    classes = served.recognizer.classes
    return [
        dict(label=name, score=score, typical=served.typical(classes.index(name))[:3])
        for name, score in photograph.prediction.top
    ]
