"""The models that the Update tab makes. Each has a folder, whose update.json says where it comes from."""

import json
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from ...formats.model_file import MODEL_FILE, ModelCard, ModelFile
from ...utils.errors import PartError
from ...utils.files import Stamp, locked, stamp
from ...utils.folders import make_folder
from ...utils.versions import UPDATE_FORMAT
from ..fitting.job import fit_and_save
from ..fitting.options import FitOptions, Progress
from ..fitting.result import FIT_FILE
from ..pages.parts_picture import write_parts_picture
from ..tables.decisions import Outcome

UPDATE_FILE = "update.json"


@dataclass
class Update:
    folder: Path
    earlier: str  # the `identity` of the model that it started from
    identity: str
    learned: dict[str, str]  # by path: the label of each photograph that it has learned from or is scored on
    passed_over: list[str]  # the paths of the others
    is_kept: bool = False

    @property
    def checkpoint(self) -> Path:
        return self.folder / MODEL_FILE

    @cached_property
    def card(self) -> ModelCard:
        return ModelFile.load(self.checkpoint).card

    def keep(self) -> None:
        with self._as_it_is_now() as stored:
            if stored is None:
                raise PartError("Another server has discarded that update. Your decisions stay, so fit again.")
            self.is_kept = True
            self.save()

    def discard(self) -> None:
        with self._as_it_is_now() as stored:
            if stored and stored.is_kept:
                raise PartError(f"Another server has kept {self.checkpoint}, so it is not discarded.")
            if stored:
                shutil.rmtree(self.folder)  # The update made this folder.

    @contextmanager
    def _as_it_is_now(self) -> Iterator["Update | None"]:
        """Another server may show the same update, and may have kept it, or discarded it and made the next here."""
        with locked(self.folder.with_name(".updates.lock"), "Another server is busy with that update.", seconds=10):
            stored = Update.load(self.folder)
            yield stored if stored and stored.identity == self.identity else None

    def figures(self) -> dict[str, Any]:
        return json.loads((self.folder / FIT_FILE).read_bytes())

    def save(self) -> None:
        stored = asdict(self)
        del stored["folder"]
        UPDATE_FORMAT.write(self.folder / UPDATE_FILE, stored)

    @classmethod
    def load(cls, folder: Path) -> "Update | None":
        """None unless the folder holds a whole update that this release can read."""
        try:
            update = UPDATE_FORMAT.read(folder / UPDATE_FILE, partial(cls, folder))
        except PartError:
            return None
        return update if update.checkpoint.is_file() and (folder / FIT_FILE).is_file() else None


def run_update(options: FitOptions, home: Path, earlier: str, progress: Progress) -> Update:
    folder, _ = make_folder(home, numbered=True)
    try:
        checkpoint = fit_and_save(replace(options, work_dir=folder, progress=progress), write_parts_picture).checkpoint
    except BaseException:
        if not (folder / FIT_FILE).exists():
            shutil.rmtree(folder, ignore_errors=True)
        raise
    card = ModelFile.load(checkpoint).card
    update = Update(folder, earlier, card.identity, card.labels_by_path(), [*card.split.skipped, *card.split.unscored])
    update.save()
    return update


def stamps(home: Path) -> dict[Path, Stamp | None]:
    """By folder: what changes whenever any server finishes, keeps or discards an update."""
    pattern = re.compile(rf"{re.escape(home.name)}(_\d+)?")
    files = home.parent.glob(f"*/{UPDATE_FILE}")
    return {path.parent: stamp(path) for path in files if pattern.fullmatch(path.parent.name)}


def updates_of(identity: str, home: Path) -> list[Update]:
    """Those that started from that model, the newest first."""
    updates = [update for folder in stamps(home) if (update := Update.load(folder)) and update.earlier == identity]
    return sorted(updates, key=lambda update: -(update.folder / FIT_FILE).stat().st_mtime_ns)


def newest_kept(identity: str, home: Path) -> Update | None:
    """The end of the line of kept updates that starts at that model."""
    line: list[Update] = []
    while kept := [update for update in updates_of(identity, home) if update.is_kept and update not in line]:
        line.append(kept[0])
        identity = kept[0].identity
    return line[-1] if line else None


def turned(update: Update, earlier: ModelCard, changes: dict[str, Any], paths: list[str]) -> list[dict[str, str]]:
    """For photographs that both models have answered: each one's label, and its answer before and now."""
    before, now = changes.get("earlier_answers"), changes.get("answers")
    if before is None or now is None:  # The update is from release 0.4, and both models' records have the answers.
        old, new, renamed = earlier.fit, update.card.fit, changes.get("classes_renamed", {})
        assert old is not None and new is not None
        earlier_classes = [renamed.get(name, name) for name in earlier.classes]
        by_digest = {digest: label for digest, label in zip(old.digests, old.predicted, strict=True) if label >= 0}
        rows = {path: new.paths.index(path) for path in paths}
        before = {path: earlier_classes[by_digest[new.digests[row]]] for path, row in rows.items()}
        now = {path: update.card.classes[new.predicted[row]] for path, row in rows.items()}
    return [dict(label=update.learned[path], before=before[path], now=now[path]) for path in paths]


def not_learned(outcome: Outcome, learned: dict[str, str], passed_over: Collection[str]) -> list[str]:
    """The photographs on which the data, with the decisions, differ from what a model has `learned`."""
    decided = {path for path in outcome.latest if path not in passed_over}
    # An undo leaves no decision, and may leave the model with a label that no longer holds.
    return sorted(path for path in decided | learned.keys() if learned.get(path) != outcome.label_of(path))
