"""What the page works on: a model, its photographs, the decisions on them, the new ones, and an update under way."""

import re
import shutil
import threading
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..datasets.decision_table import decisions_path
from ..datasets.layouts import read_catalog
from ..datasets.reading import NONE, Reading
from ..engine.speed import reuse_freed_memory
from ..errors import PartError
from ..evaluation.wrong_labels import LabelMargin, likely_wrong_labels
from ..fitting.job import fit_and_save
from ..fitting.plan import FitOptions
from ..fitting.result import FIT_FILE, FitResult
from ..folders import first_free
from ..inference.loading import recognizer_for
from ..inference.recognizer import Recognizer
from ..pages.parts_picture import write_parts_picture
from . import labelling
from .decision_log import DecisionLog
from .jobs import Job
from .photographs import OfferedPhotographs
from .served_model import ServedModel

MOST_TO_REVIEW = 200
_SHOWN_CHANGES = 12


class ReviewSession:
    def __init__(
        self,
        model: Path,
        data_root: str | Path | None = None,
        new: str | Path | None = None,
        device: str | None = None,
        reading: Mapping[str, Any] | None = None,
    ) -> None:
        reuse_freed_memory()
        recognizer = recognizer_for(model, device, with_parts=True, fold=True)
        if new and not data_root:
            data_root = recognizer.card.data_root
        if new and not (data_root and Path(data_root).exists()):
            raise PartError(
                "--new needs the model's photographs, beside which the labels are kept. Pass --data-root DIR."
            )
        self.data_root = data_root
        self.reading = recognizer.card.reading_for(data_root, reading)
        self.device = device
        self.photographs = OfferedPhotographs()
        self.lock = threading.Lock()

        self.log: DecisionLog | None = None
        self.labelled: set[str] = set()  # the paths in the data set, before any decision
        if data_root:
            self._open_data(data_root)
        self.new = labelling.list_new(Path(new).absolute(), self._require_log(), self.labelled) if new else []

        self.scan: Job[labelling.Scan] | None = None
        self.update: Job[FitResult] | None = None
        self.gallery: Job | None = None  # embeds a trained model's photographs, for its neighbours
        self._serve(model, recognizer)

    def _open_data(self, data_root: str | Path) -> None:
        # Without the decisions, or a photograph that was excluded before a restart could not be taken back.
        reading = Reading.of(self.reading)
        catalog = read_catalog(data_root, reading=reading.changed({"decisions": NONE}).as_dict())
        file = decisions_path(catalog.root, reading.decisions)
        if file is None:
            raise PartError("--decisions none leaves nowhere to keep decisions. Leave out --data-root instead.")
        self.labelled = {photo.path for photo in catalog.photos()}
        self.log = DecisionLog(file, catalog.root)
        self.log.standing()  # so that a broken table is named now

    def _serve(self, path: Path, recognizer: Recognizer) -> None:
        training_set = recognizer.training_set
        if self.log and (training_set.root != self.log.root or not training_set.photos):  # The data have moved.
            recognizer = recognizer_for(recognizer, data_root=self.data_root, reading=self.reading)
        self.served = served = ServedModel(path, recognizer, self.photographs)
        if self.log and not recognizer.neighbours_are_at_hand:
            self.gallery = Job(lambda progress: recognizer.prepare_neighbours())
        if self.new:
            self.scan = Job(lambda progress: labelling.scan(served, self.new, progress))

    def _require_log(self) -> DecisionLog:
        if self.log is None:
            raise PartError("Start the server with --data-root DIR to review, label and update.")
        return self.log

    def state(self) -> dict[str, Any]:
        served, log = self.served, self.log
        return dict(
            model=str(served.path),
            created=served.recognizer.card.created,
            classes=list(dict.fromkeys([*served.recognizer.classes, *(log.labels() if log else [])])),
            reviews=log is not None,
            labels=bool(self.new),
            updates=log is not None and served.recognizer.can_update,
            decisions=len(log.standing()) if log else 0,
            decisions_file=str(log.file) if log else None,
            update=self._update_state(),
        )

    # The Review and Label tabs

    def review(self) -> dict[str, Any]:
        """The likely wrong labels that nobody has decided on, worst first."""
        served, log = self.served, self._require_log()
        classes = served.recognizer.classes
        decided = log.standing()
        stored = likely_wrong_labels(LabelMargin(*row) for row in served.recognizer.card.likely_wrong_labels)
        waiting = [wrong for wrong in stored if wrong.path not in decided and wrong.path in self.labelled]
        items = [
            dict(
                self.photographs.offer(log.root, wrong.path),
                label=classes[wrong.label],
                suggested=classes[wrong.rival],
                suspicion=wrong.suspicion,
                typical=[served.typical(wrong.label, wrong.path), served.typical(wrong.rival, wrong.path)],
            )
            for wrong in waiting[:MOST_TO_REVIEW]
        ]
        return dict(items=items, waiting=len(waiting))

    def to_label(self) -> dict[str, Any]:
        log, job = self._require_log(), self.scan
        if job is None:
            raise PartError("Start the server with --new DIR to label photographs.")
        if job.result is None:
            return dict(job=job.state())
        return labelling.to_label(job.result, log)

    def decide(self, action: str, keys: list[str], label: str) -> dict[str, str]:
        if not set(keys) <= self.photographs.by_key.keys():
            raise PartError("That is none of the data set's photographs. Load the page again.")
        paths = [self.photographs.by_key[key] for key in dict.fromkeys(keys)]
        return dict(label=self._require_log().decide(action, paths, label, self.served.recognizer.classes))

    def undo(self) -> dict[str, Any]:
        paths = self._require_log().undo()  # The table may name any file, so none is offered on its word.
        return dict(undone=[dict(key=self.photographs.key_if_offered(path), name=path.name) for path in paths])

    # The Update tab

    def start_update(self) -> dict[str, Any]:
        self._require_log()
        with self.lock:
            served = self.served
            if not served.recognizer.can_update:
                raise PartError("This model is from `train`. Run that again: it reads the decisions too.")
            if self.update and not self.update.error:
                raise PartError("An update is under way, or waits to be kept or discarded.")
            options = FitOptions(
                data_root=str(self.data_root),
                work_dir=self._folder_for_update(),
                from_model=served.path,
                skip_unreadable=bool(served.recognizer.card.split.skipped),
                device=self.device,
                reading=self.reading,
            )
            self.update = Job(lambda progress: fit_and_save(options, write_parts_picture, progress))
        return self.state()

    def _folder_for_update(self) -> Path:
        """Beside the model's own, if it lies where `fit` left it."""
        folder = self.served.path.absolute().parent
        if (folder / FIT_FILE).exists():
            return next(first_free(folder.with_name(re.sub(r"_\d+$", "", folder.name))))
        return next(first_free(Path("work_dirs", Path(str(self.data_root)).stem)))

    def _update_state(self) -> dict[str, Any] | None:
        job = self.update
        if job is None:
            return None
        state = job.state()
        if job.result is not None:
            result = {**asdict(job.result), "checkpoint": str(job.result.checkpoint)}
            for name in "turned_right", "turned_wrong":
                paths = result["changes"][name]
                shown = [self.photographs.offer(self.served.root, path) for path in paths[:_SHOWN_CHANGES]]
                result["changes"][name] = dict(count=len(paths), some=shown)
            state["result"] = result
        return state

    def finish_update(self, choice: str) -> dict[str, Any]:
        """Either way, the model that the update started from stays on the disk."""
        with self.lock:
            if choice not in ("keep", "discard") or self.update is None or self.update.result is None:
                raise PartError("There is no finished update to keep or discard.")
            checkpoint = self.update.result.checkpoint
            if choice == "keep":
                self._serve(checkpoint, recognizer_for(checkpoint, self.device, with_parts=True, fold=True))
            else:
                shutil.rmtree(checkpoint.parent)  # The update made this folder.
            self.update = None
        return self.state()
