"""What the page works on: a model, its photographs, the decisions on them, the new ones, and an update under way."""

import os
import secrets
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...datasets.layouts import read_catalog
from ...datasets.reading import NONE, Reading
from ...engine.hooks.speed import reuse_freed_memory
from ...formats.model_file import ModelCard
from ...formats.own_data import reading_for
from ...photos.files import relative
from ...utils.errors import PartError
from ..fitting.options import FitOptions
from ..recognizers.loading import recognizer_for
from ..recognizers.recognizer import Recognizer
from ..tables.decision_table import decisions_path
from ..tables.decisions import Outcome, catalog_of_decisions_alone
from . import updates
from .decision_log import DecisionLog, Request
from .history import History
from .jobs import Job
from .labelling import NewFolder
from .photographs import OfferedPhotographs
from .review import to_review
from .served_model import ServedModel
from .try_options import check_list, check_percent
from .updates import Update


def _folder_for_labels(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise PartError(f"Cannot keep labels in {folder}: {error.strerror}. Pass another --data-root DIR.") from None
    return folder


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
        card = recognizer.card
        if card.fit and not card.fit.paths and (new or data_root):  # It is from names alone.
            data_root = _folder_for_labels(Path(data_root or model.with_name(f"{model.stem}_labels")))
        elif new and not data_root:
            data_root = card.data_root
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
        self.new: NewFolder | None = None
        self.gallery: Job | None = None  # embeds a trained model's photographs, for its neighbours
        self.update: Job[Update] | None = None
        self.newer: Update | None = None  # an update of this model that was kept before a restart
        self._serve(model, recognizer, taxonomy)

    def _open_log(self, data_root: str | Path, card: ModelCard) -> DecisionLog:
        # Without the decisions, or a photograph that was excluded before a restart could not be taken back.
        reading = Reading.of(self.reading)
        catalog = catalog_of_decisions_alone(Path(os.path.abspath(data_root)), reading.decisions)
        if catalog is None:
            catalog = read_catalog(data_root, reading=reading.changed({"decisions": NONE}).as_dict())
        file = decisions_path(catalog.root, reading.decisions)
        if file is None:
            raise PartError("--decisions none leaves nowhere to keep decisions. Leave out --data-root instead.")
        log = DecisionLog(file, catalog, card.config.get("listed_classes", []))
        log.outcome()  # so that a broken table is named now
        return log

    def _serve(self, path: Path, recognizer: Recognizer, taxonomy: Any) -> None:
        log = self._open_log(self.data_root, recognizer.card) if self.data_root else None
        training_set = recognizer.training_set
        if log and (training_set.root != log.root or not training_set.photos):  # The data have moved.
            recognizer = recognizer_for(recognizer, data_root=self.data_root, reading=self.reading)
        self.served = ServedModel(path, recognizer, self.photographs, taxonomy)
        self.log = log
        if log and not recognizer.neighbours_are_at_hand:
            self.gallery = Job(lambda progress: recognizer.prepare_neighbours())
        if self.new_root:
            self.new = NewFolder(self.new_root, self._require_log(), self.served)
        self._find_earlier_updates()

    def _find_earlier_updates(self) -> None:
        card = self.served.recognizer.card
        self.newer = updates.newest_kept(card.identity, self._home_of_updates())
        waiting = [
            update for update in updates.updates_of(card.identity, self._home_of_updates()) if not update.is_kept
        ]
        self.update = None
        if waiting and self.log:
            self.update = Job(lambda progress: waiting[0])
            self.update.thread.join()

    def _home_of_updates(self) -> Path:
        return updates.home_of_updates(self.served.path, self.data_root or self.served.recognizer.card.data_root or "")

    def _require_log(self) -> DecisionLog:
        if self.log is None:
            raise PartError("Start the server with --data-root DIR to review, label and update.")
        return self.log

    def pulse(self) -> dict[str, Any]:
        """Cheap, for the page to ask often. When `revision` changes, so has something that the page shows."""
        self._follow_other_servers()
        update = self.update and (self.update.is_running, self.update.error)
        revision = [self.started_as, str(self.served.path), self.served.recognizer.part_names, update]
        return dict(revision=repr([*revision, self.log and self.log.revision]))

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
            part_names=recognizer.part_names if recognizer.parts_have_identity else [],
            reviews=log is not None,
            labels=self.new is not None,
            updates=log is not None and recognizer.can_update,
            update=None,
        )
        if log:
            outcome, card = log.outcome(), recognizer.card
            passed_over = {*card.split.skipped, *card.split.unscored}
            not_learned = updates.not_learned(outcome, card.labels_by_path(), passed_over)
            state.update(
                classes=sorted(log.classes(outcome)),
                decisions=len(outcome.latest),
                not_learned=not_learned if recognizer.can_update else [],
                lapsed=outcome.lapsed,
                decisions_file=str(log.file),
                update=self._update_state(outcome),
            )
        return state

    def name_parts(self, names: list[str]) -> dict[str, Any]:
        with self.lock:
            self.served.name_parts(names)
        return self.state()

    def check_options(self, only: str, percent: str) -> dict[str, Any]:
        served = self.served
        return dict(only=check_list(only, served.known_names), percent=check_percent(percent, served.recognizer))

    # The Review, Label and History tabs

    def review(self, held_out: bool = False, start: int = 0, key: str = "") -> dict[str, Any]:
        return to_review(self.served, self._require_log(), held_out, start, key)

    def to_label(self, start: int = 0, key: str = "", groups: int = 20) -> dict[str, Any]:
        if self.new is None:
            raise PartError("Start the server with --new DIR to label photographs.")
        return self.new.to_label(start, key, groups)

    def decide(
        self, action_id: str, action: str, seen: Mapping[str, str | None], label: str, is_new_class: bool
    ) -> dict[str, Any]:
        """`seen` has the key of each photograph, with the id of the decision that the page knew it to have."""
        log = self._require_log()
        if not seen.keys() <= self.photographs.by_key.keys():
            raise PartError("That is none of the data set's photographs. Load the page again.")
        by_path = {relative(self.photographs.by_key[key], log.root): decision for key, decision in seen.items()}
        rows = log.decide(Request(action_id, action, label, by_path, is_new_class))
        return History(log, self._offer).described(rows)

    def undo(self, action_id: str, paths: list[str] | None = None) -> dict[str, Any]:
        log = self._require_log()
        rows = log.undo(action_id, paths)
        return History(log, self._offer).described(rows)

    def history(self, start: int = 0, search: str = "") -> dict[str, Any]:
        return History(self._require_log(), self._offer).page(start, search)

    def _offer(self, path: str) -> dict[str, str]:
        """The table may name any file, so only the data set's and the new ones get a key."""
        log = self._require_log()
        if log.has(path) or (self.new and self.new.has(path)):
            return self.photographs.offer(log.root, path)
        return dict(name=path.replace("../", ""))

    # The Update tab

    def start_update(self) -> dict[str, Any]:
        if not self._require_log().outcome().after:
            raise PartError("There is nothing to learn from yet. Label some photographs first.")
        with self.lock:
            served = self.served
            if not served.recognizer.can_update:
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
            home, identity = self._home_of_updates(), served.recognizer.card.identity
            self.update = Job(lambda progress: updates.run_update(options, home, identity, progress))
        return self.state()

    def _update_state(self, outcome: Outcome) -> dict[str, Any] | None:
        job = self.update
        if job is None:
            return None
        state = job.state()
        if not state["running"] and (update := job.result):
            result = {**update.figures(), "checkpoint": str(update.checkpoint)}
            result["not_learned"] = updates.not_learned(outcome, update.learned, set(update.passed_over))
            root, changes = self._require_log().root, result["changes"]
            for name in "turned_right", "turned_wrong":
                answers = updates.turned(update, self.served.recognizer.card, changes[name])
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
                self._find_earlier_updates()
            else:
                raise PartError("There is no finished update for that, or another is still under way.")
        return self.state()

    def _serve_update(self, update: Update) -> None:
        recognizer = recognizer_for(update.checkpoint, self.device, with_parts=True, fold=True, dtype=self.dtype)
        self.served.pass_on_part_names(update.checkpoint, recognizer.card, is_newer=update is self.newer)
        self._serve(update.checkpoint, recognizer, self.served.asked_taxonomy)

    def _follow_other_servers(self) -> None:
        """One of them may have kept or discarded the update that waits here."""
        with self.lock:
            update = self.update.result if self.update else None
            if update and update.on_the_disk() != update:
                self._find_earlier_updates()
