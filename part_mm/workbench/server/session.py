"""What the page works on: a model, its photographs, the decisions on them, the new ones, and an update under way."""

import os
import secrets
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...datasets.reading import Reading
from ...engine.hooks.speed import reuse_freed_memory
from ...formats.own_data import reading_for
from ...photos.files import relative
from ...utils.errors import PartError
from ...utils.files import stamp
from ..fitting.options import FitOptions
from ..recognizers.loading import recognizer_for
from ..recognizers.recognizer import Recognizer
from ..tables.decisions import Outcome
from . import places, updates
from .decision_log import DecisionLog, Request
from .history import History
from .jobs import Job
from .labelling import NewPhotographs
from .photographs import OfferedPhotographs
from .review import to_review
from .served_model import ServedModel
from .updates import Update


class ReviewSession:
    def __init__(
        self,
        model: Path,
        data_root: str | Path | None = None,
        new: str | Path | None = None,
        device: str | None = None,
        reading: Mapping[str, Any] | None = None,
        taxonomy: str | Path | None = None,
        dtype: Any = None,
    ) -> None:
        reuse_freed_memory()
        recognizer = recognizer_for(model, device, with_parts=True, fold=True, dtype=dtype)
        if (update := Update.load(model.parent)) and not update.is_kept:
            with suppress(PartError):  # A folder that cannot be written cannot be discarded either.
                update.keep()  # or the server that made it could discard it from under this one
        if not data_root:
            own = places.own_data_root(model, recognizer)
            data_root = own if new else None
        if data_root and recognizer.card.fit and not recognizer.card.fit.paths:  # It is from names alone.
            try:
                os.makedirs(data_root, exist_ok=True)
            except OSError as error:
                raise PartError(f"Cannot make {data_root}: {error.strerror}. Pass another --data-root DIR.") from None
        if new and not (data_root and Path(data_root).exists()):
            raise PartError(
                "--new needs the model's photographs, beside which the labels are kept. Pass --data-root DIR."
            )
        self.data_root = data_root
        self.new_root = Path(os.path.abspath(new)) if new else None
        self.reading = reading_for(recognizer.card, data_root, reading)
        self.device = device
        self.dtype = dtype
        self.photographs = OfferedPhotographs()
        self.lock = threading.Lock()
        self.started_as = secrets.token_hex(8)  # so that a page notices a restart

        self.log: DecisionLog | None = None
        self.new: NewPhotographs | None = None
        self.update: Job[Update] | None = None
        self.newer: Update | None = None  # an update of this model that was kept earlier, or by another server
        self._serve(model, recognizer, taxonomy)

    def _serve(self, path: Path, recognizer: Recognizer, taxonomy: Any) -> None:
        log = None
        if self.data_root:
            listed = recognizer.card.config.get("listed_classes", [])
            log = DecisionLog(Path(os.path.abspath(self.data_root)), Reading.of(self.reading), listed)
            outcome = log.outcome()  # A broken table is named now.
            for added in outcome.after.keys() - outcome.before.keys():  # An open page may show a newer model's.
                self.photographs.offer(log.root, added)
        training_set = recognizer.training_set
        if log and (training_set.root != log.root or not training_set.photos):  # The data have moved.
            recognizer = recognizer_for(recognizer, data_root=self.data_root, reading=self.reading)
        self.served = ServedModel(path, recognizer, self.photographs, taxonomy)
        self.log = log
        if log and not recognizer.neighbours_are_at_hand:
            Job(lambda progress: recognizer.prepare_neighbours())  # It embeds a trained model's photographs.
        self.new = NewPhotographs(self.new_root, log, self.served) if log else None
        self.home_of_updates = places.home_of_updates(path, self.data_root or recognizer.card.data_root or "")
        self.update = None
        self._find_updates()

    def _find_updates(self) -> None:
        """Those on the disk, whichever server made them. One that is shown stays as long as it waits."""
        identity, home = self.served.recognizer.card.identity, self.home_of_updates
        self.stamps = updates.stamps(home)
        self.newer = updates.newest_kept(identity, home)
        waiting = [update for update in updates.updates_of(identity, home) if not update.is_kept]
        if self.update and (self.update.error or self.update.result in waiting):
            return
        self.update = None
        if waiting and self.log:
            self.update = Job(lambda progress: self._with_its_data(waiting[0]))
            self.update.thread.join()

    def _with_its_data(self, update: Update) -> Update:
        """It has learned the files that were added or moved since this server read the data."""
        self._require_log().read_data()
        return update

    def _require_new(self) -> NewPhotographs:
        if self.new is None:
            raise PartError("Start the server with --data-root DIR to review, label and update.")
        return self.new

    def _require_log(self) -> DecisionLog:
        return self._require_new().log

    def pulse(self) -> dict[str, Any]:
        """Cheap, for the page to ask often. When `revision` changes, so has something that the page shows."""
        with self.lock:
            is_fitting = self.update and self.update.is_running
            if not is_fitting and updates.stamps(self.home_of_updates) != self.stamps:
                self._find_updates()
        update = self.update and (self.update.is_running, self.update.error)
        revision = [self.started_as, str(self.served.path), self.served.recognizer.card.part_names, update, self.stamps]
        return dict(revision=repr([*revision, self.log and stamp(self.log.file)]))

    def state(self) -> dict[str, Any]:
        served, log = self.served, self.log
        recognizer = served.recognizer
        state = dict(
            self.pulse(),
            model=str(served.path),
            created=recognizer.card.created,
            newer_model=str(self.newer.checkpoint) if self.newer else None,
            model_classes=recognizer.classes,
            classes=recognizer.classes,
            part_names=recognizer.card.part_names,
            reviews=log is not None,
            updates=log is not None and recognizer.is_fitted,
            update=None,
        )
        if log:
            outcome, card = log.outcome(), recognizer.card
            passed_over = {*card.split.skipped, *card.split.unscored, *log.dropped(outcome)}
            not_learned = updates.not_learned(outcome, card.labels_by_path(), passed_over)
            state.update(
                classes=sorted(log.classes(outcome)),
                decisions=len(outcome.latest),
                not_learned=not_learned if recognizer.is_fitted else [],
                lapsed=outcome.lapsed,
                decisions_file=str(log.file),
                update=self._update_state(outcome),
            )
        return state

    def name_parts(self, names: list[str]) -> dict[str, Any]:
        with self.lock:
            self.served.name_parts(names)
        return self.state()

    # The Review, Label and History tabs

    def review(self, held_out: bool = False, start: int = 0, key: str = "") -> dict[str, Any]:
        return to_review(self.served, self._require_log(), held_out, start, key)

    def to_label(self, start: int = 0, key: str = "", groups: int = 20) -> dict[str, Any]:
        return self._require_new().to_label(start, key, groups)

    def decide(self, request: Request) -> dict[str, Any]:
        """The page names each photograph by its key."""
        log, files = self._require_log(), self.photographs.by_key
        if not request.seen.keys() <= files.keys():
            raise PartError("That is none of the data set's photographs. Load the page again.")
        request.seen = {relative(files[key], log.root): decision for key, decision in request.seen.items()}
        rows = log.decide(request)
        return History(self._require_new()).described(rows)

    def undo(self, action_id: str, paths: list[str] | None = None) -> dict[str, Any]:
        rows = self._require_log().undo(action_id, paths)
        return History(self._require_new()).described(rows)

    def history(self, start: int = 0, search: str = "") -> dict[str, Any]:
        return History(self._require_new()).page(start, search)

    # The Update tab

    def start_update(self) -> dict[str, Any]:
        if not self._require_log().outcome().after:
            raise PartError("There is nothing to learn from yet. Label some photographs first.")
        with self.lock:
            served = self.served
            if not served.recognizer.is_fitted:
                raise PartError("This model is from `train`. Run that again: it reads the decisions too.")
            if self.update and not self.update.error:
                raise PartError("An update is under way, or waits to be kept or discarded.")
            options = FitOptions(
                data_root=str(self.data_root),
                from_model=served.path,
                skip_unreadable=bool(served.recognizer.card.split.skipped),
                device=self.device,
                dtype=self.dtype,
                reading=self.reading,
            )
            home, identity = self.home_of_updates, served.recognizer.card.identity
            self.update = Job(
                lambda progress: self._with_its_data(updates.run_update(options, home, identity, progress))
            )
        return self.state()

    def _update_state(self, outcome: Outcome) -> dict[str, Any] | None:
        job = self.update
        if job is None:
            return None
        state = job.state()
        if not state["running"] and (update := job.result):
            result = {**update.figures(), "checkpoint": str(update.checkpoint)}
            passed_over = {*update.passed_over, *self._require_log().dropped(outcome)}
            result["not_learned"] = updates.not_learned(outcome, update.learned, passed_over)
            root, changes = self._require_log().root, result["changes"]
            for name in "turned_right", "turned_wrong":
                answers = updates.turned(update, self.served.recognizer.card, changes, changes[name])
                offered = [self.photographs.offer(root, path) for path in changes[name]]
                changes[name] = [photograph | each for photograph, each in zip(offered, answers, strict=True)]
            state["result"] = result
        return state

    def finish_update(self, choice: str) -> dict[str, Any]:
        """Keep or discard the finished update, or go over to the `newer` one. Each earlier model stays on the disk."""
        with self.lock:
            update = self.update.result if self.update else None
            if choice == "newer" and self.newer and not (self.update and self.update.is_running):
                self._serve_update(self.newer)
            elif choice == "keep" and update:
                update.keep()
                self._serve_update(update)
            elif choice == "discard" and update:
                update.discard()
                self._find_updates()
            else:
                raise PartError("There is no finished update for that, or another is still under way.")
        return self.state()

    def _serve_update(self, update: Update) -> None:
        recognizer = recognizer_for(update.checkpoint, self.device, with_parts=True, fold=True, dtype=self.dtype)
        self.served.pass_on_part_names(update.checkpoint, recognizer.card, is_newer=update is self.newer)
        self._serve(update.checkpoint, recognizer, self.served.asked_taxonomy)
