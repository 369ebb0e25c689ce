"""The Label tab: the new photographs that would teach most, and the unknown ones in groups."""

import os
import threading
import time
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ...photos.boxes import file_of
from ...photos.content import digest
from ...photos.files import files_under, raw_twins, relative
from ...photos.images import UnreadableImage
from ...utils.errors import PartError
from ..evaluation.labelling import group_strangers, worth_labelling
from ..fitting.options import Progress
from ..prediction.answer import Prediction, Predictor
from ..prediction.journal import stamp_of
from ..prediction.options import AnswerOptions
from ..prediction.subjects import Subject
from .decision_log import DecisionLog
from .jobs import Job
from .served_model import ServedModel

TO_LABEL = 30
MOST_NEW = 100_000
_SENT = 2  # The page shows one, and loads the next one's picture meanwhile.
_SHOWN_OF_A_GROUP = 60
_SHARE_OF_TIME_FOR_LISTING = 0.1


@dataclass(eq=False)
class NewPhotograph:
    path: str  # from the data root
    digest: str
    prediction: Prediction
    embedding: np.ndarray


@dataclass
class Scan:
    """One model's view of the new photographs. Which of them wait is for the decisions alone to say."""

    familiar: list[NewPhotograph] = field(default_factory=list)
    strangers: list[NewPhotograph] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    copies: int = 0  # of the data set's photographs
    picked: list[NewPhotograph] = field(default_factory=list)  # They are unlike each other, so all are done first.

    @cached_property
    def groups(self) -> list[list[NewPhotograph]]:
        """Found once, so that a decision on one photograph does not move the others."""
        groups = group_strangers(np.array([photograph.embedding for photograph in self.strangers]))
        return [[self.strangers[row] for row in group] for group in groups]

    def in_order(self, waiting: set[NewPhotograph], taken_back: list[str], reached: int) -> list[NewPhotograph]:
        """Every familiar one that waits. More are picked when the person has `reached` the end of the picked ones."""
        others = {each.path: each for each in self.familiar if each in waiting}
        for each in self.picked:
            others.pop(each.path, None)
        self.picked[:0] = [others.pop(path) for path in taken_back if path in others]
        if reached == sum(each in waiting for each in self.picked):
            self.picked += [others.pop(each.path) for each in _most_useful(list(others.values()))]
        return [*(each for each in self.picked if each in waiting), *others.values()]


class NewPhotographs:
    """Those in the `folder` of --new, and those of earlier folders whose label was undone.

    They are listed again as the page asks, so photographs may come and go.
    """

    def __init__(self, folder: Path | None, log: DecisionLog, served: ServedModel) -> None:
        if folder and not folder.is_dir():
            raise PartError(f"--new {folder} is not a folder.")
        self.folder = folder
        self.log = log
        self.served = served
        self.lock = threading.Lock()
        self.files = self._list()
        self.next_listing = 0.0
        self.job = self._start_scan()

    def _list(self) -> dict[Path, Any]:
        """Each file with what shows a change in it, less those that the data set has."""
        files = files_under(self.folder) if self.folder else ()
        paths = [path for path in islice(files, MOST_NEW + 1) if path != self.log.file]
        if len(paths) > MOST_NEW:
            raise PartError(f"--new takes a folder of up to {MOST_NEW:,} files.")
        labelled = {file_of(path) for path in self.log.decider.placements}
        twins = raw_twins(list(map(str, paths)))
        new = [path for path in paths if relative(path, self.log.root) not in labelled and str(path) not in twins]
        if paths and not new:
            raise PartError(
                f"{self.folder} is read as labelled photographs of {self.log.root}. Keep new ones outside it."
            )
        new += [Path(os.path.abspath(self.log.root / path)) for path in self.log.undone_elsewhere()]
        return {path: stamp_of(str(path)) for path in new}

    def has(self, path: str) -> bool:
        """`path` starts from the data root."""
        return Path(os.path.abspath(self.log.root / path)) in self.files

    def _start_scan(self) -> Job[Scan]:
        paths = list(self.files)
        return Job(lambda progress: _scan(self.served, self.log, paths, progress) if paths else Scan())

    def _look_for_changes(self) -> None:
        started = time.monotonic()
        if self.job.is_running or started < self.next_listing:
            return
        files = self._list()
        self.next_listing = started + (time.monotonic() - started) / _SHARE_OF_TIME_FOR_LISTING
        if files != self.files:
            self.files = files
            self.job = self._start_scan()

    def to_label(self, start: int, key: str, most_groups: int) -> dict[str, Any]:
        """Those that wait for a class: some of the familiar ones, from `key` or `start` on, and the strangers."""
        with self.lock:
            self._look_for_changes()
            scan = self.job.result
            if scan is None:
                return dict(job=self.job.state())
            outcome = self.log.outcome()
            undecided = {each for each in (*scan.familiar, *scan.strangers) if each.path not in outcome.latest}
            labelled = {decision.digest for path, decision in outcome.latest.items() if path in outcome.after}
            waiting = {each for each in undecided if each.digest not in labelled}
            familiar = scan.in_order(waiting, outcome.taken_back, start)
            groups = [left for group in scan.groups if (left := [each for each in group if each in waiting])]
        start = self.served.photographs.place_in([each.path for each in familiar], self.log.root, key, start)
        return dict(
            folder=self.folder and str(self.folder),
            items=[dict(self.offer(each.path), **self._guesses(each)) for each in familiar[start : start + _SENT]],
            start=start,
            waiting=len(familiar),
            groups=[
                dict(size=len(group), photographs=[self.offer(each.path) for each in group[:_SHOWN_OF_A_GROUP]])
                for group in groups[:most_groups]
            ],
            group_count=len(groups),
            strangers=sum(map(len, groups)),
            unreadable=scan.unreadable,
            copies=scan.copies + len(undecided) - len(waiting),
        )

    def offer(self, path: str) -> dict[str, str]:
        return self.served.photographs.offer(self.log.root, path)

    def _guesses(self, photograph: NewPhotograph) -> dict[str, Any]:
        prediction, classes = photograph.prediction, self.served.recognizer.classes
        top = [
            dict(label=name, score=score, typical=self.served.typical(classes.index(name), photograph.path)[:3])
            for name, score in prediction.top
        ]
        return dict(top=top, is_unusual=prediction.doubt == "unusual")


def _scan(served: ServedModel, log: DecisionLog, files: list[Path], progress: Progress) -> Scan:
    predictor = Predictor(served.recognizer, AnswerOptions(taxonomy="none"))
    scan = Scan()
    for done, (index, outputs) in enumerate(served.recognizer.cached_outputs(files), 1):
        progress("Looking at the new photographs", done, len(files))
        file = files[index]
        path = relative(file, log.root)
        if isinstance(outputs, UnreadableImage):
            scan.unreadable.append(f"{file.name}: {outputs.reason}")
        elif log.decider.copies(path):
            scan.copies += 1
        else:
            prediction = predictor.answer(Subject(None, outputs=outputs))
            photograph = NewPhotograph(path, digest(file), prediction, outputs.embedding)
            (scan.strangers if prediction.label == predictor.unknown_label else scan.familiar).append(photograph)
    for photographs in scan.familiar, scan.strangers:
        photographs.sort(key=lambda photograph: photograph.path)
    return scan


def _most_useful(photographs: list[NewPhotograph]) -> list[NewPhotograph]:
    if not photographs:
        return []
    embeddings = np.array([photograph.embedding for photograph in photographs])
    best_two = np.array([[score for _, score in photograph.prediction.top[:2]] for photograph in photographs])
    return [photographs[row] for row in worth_labelling(embeddings, best_two, TO_LABEL)]
