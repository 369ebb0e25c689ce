"""One run of `part-mm predict`: the journal and the files round the driver. Progress goes to standard error."""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ...utils.errors import Interrupted, PartError, counted, some_of
from ..recognizers.exported import ExportedModel
from ..tables.predictions import require_untouched_or_absent, writing_table
from .answer import Prediction
from .driver import PredictionDriver, say
from .inputs import Input, are_boxes, named_paths
from .journal import Journal, input_stamp, journal_path, sole_writer
from .options import SaveOptions
from .sorting import best_to_label, candidates_among, copy_by_label
from .subjects import Subject
from .summary import Summary
from .table import PredictionTable


class PredictionJob:
    def __init__(self, options: SaveOptions) -> None:
        self.options = options
        self.out = Path(options.out) if options.out else None
        self.summary_file = Path(options.summary) if options.summary else None
        self.copy_into = Path(options.copy_into) if options.copy_into else None
        self.tables = [path for path in (self.out, self.summary_file) if path]
        for path in self.tables:
            require_untouched_or_absent(path)
        self.named_inputs = named_paths(options.images)

        written = *self.tables, self.out and journal_path(self.out), self.copy_into
        self.driver = PredictionDriver(replace(options, images=self.named_inputs), [path for path in written if path])
        self.inputs = list(self.driver.inputs)  # once, so that a file which vanishes meanwhile still gets its row
        if not self.inputs:
            raise PartError(f"There are no files in {some_of(self.named_inputs)}.")
        self.folders = set(filter(_holds_anything, {_folder_of(photograph.source) for photograph in self.inputs}))
        self.model, self.predictor = self.driver.model, self.driver.predictor
        if options.to_label and isinstance(self.model, ExportedModel):
            self.model.refuse("--to-label", "it gives no embeddings")
        self.table = PredictionTable(
            self.predictor,
            has_boxes=are_boxes(options.boxes),
            has_copies=self.copy_into is not None,
            wants_places=self.summary_file is not None or options.site_level is not None,
        )
        self.summary = Summary(self.predictor)

    def run(self) -> None:
        for folder in filter(None, [*(path.parent for path in self.tables), self.copy_into]):
            require_writable(folder)
        if self.model.card.temperature is None:
            say("Note: the scores are not calibrated, since this model has no temperature from held-out photographs.")

        if self.out or self.options.to_label:
            self._run_with_journal()
        else:
            self._write(map(self._answer, self._look_at(self.inputs)))

        for note in self.summary.notes(with_dates="time" in self.table.added_columns):
            say(f"Note: {note}")
        totals = self.summary.in_words(self.table.has_boxes)
        if self.options.to_label:
            totals = f"The best to label, of {counted(len(self.inputs), 'photograph')}: {totals}"
        say(f"{totals}: {', '.join(map(str, self.tables))}" if self.tables else totals)

    def _look_at(self, inputs: list[Input]) -> Iterator[list[Subject]]:
        subjects = self.driver.look_at(inputs)
        done = len(self.inputs) - len(inputs)
        return iter(tqdm(subjects, "Predicting", len(self.inputs), initial=done, unit=" images", disable=None))

    def _answer(self, subjects: list[Subject]) -> list[Prediction]:
        for subject in subjects:
            if subject.error:
                folder = _folder_of(subject.path)
                if folder in self.folders and not _holds_anything(folder):
                    raise _vanished(folder)
                say(f"Cannot {'score' if self.table.has_boxes else 'read'} {subject.path}: {subject.error}")
        return [self.predictor.answer(subject) for subject in subjects]

    def _run_with_journal(self) -> None:
        """The journal goes only when every file is written, or when it holds no answer."""
        settings = self._settings()
        out = self.out or _in_the_cache(settings)
        path = journal_path(out)
        with sole_writer(out):
            with path.open("a+b") as file:
                journal = Journal(file, settings)
                stop = self._go_on(journal)
            if stop is None or not journal.answered:
                path.unlink()
        if stop is None:
            return
        if not journal.answered:
            raise stop
        saved = f"The answers for {counted(len(journal.answered), 'photograph')} are saved in {path}"
        if isinstance(stop, PartError):
            raise PartError(f"{stop} {saved}. The same command goes on from there.")
        raise Interrupted(f"Interrupted. {saved}. The same command goes on from there.")

    def _go_on(self, journal: Journal) -> PartError | KeyboardInterrupt | None:
        """Returns what stopped it, if anything did."""
        paths = [str(photograph.source) for photograph in self.inputs]
        try:
            self._require_earlier_inputs(journal)
            self._fill(journal)
            if self.options.to_label:
                predictions = [row for path in paths for row in journal.predictions_of(path)]
                candidates = [candidate for path in paths for candidate in journal.candidates_of(path)]
                self._write([row] for row in best_to_label(predictions, candidates, self.options.to_label))
            else:
                self._write(map(journal.predictions_of, paths))
        except (PartError, KeyboardInterrupt) as stop:
            return stop
        return None

    def _require_earlier_inputs(self, journal: Journal) -> None:
        """A disk that is still unplugged must not cost the answers for its photographs."""
        folders = set(map(os.path.dirname, journal.answered))
        above = {str(folder) for each in folders for folder in (each, *Path(each).parents)}
        for named in map(os.path.abspath, self.named_inputs):
            if named in above and not _holds_anything(named):
                raise _vanished(named)
        if gone := set(journal.answered) - {os.path.abspath(str(photograph.source)) for photograph in self.inputs}:
            photographs = counted(len(gone), "photograph")
            say(f"Note: {photographs} of the earlier run, now gone, will get no row: {some_of(sorted(gone))}.")

    def _fill(self, journal: Journal) -> None:
        stamped = [(photograph, input_stamp(photograph)) for photograph in self.inputs]  # before they are read
        waiting = [(each, stamp) for each, stamp in stamped if not journal.has(str(each.source), stamp)]
        if done := len(self.inputs) - len(waiting):
            say(f"Going on from an earlier run, which did {done:,} of the {len(self.inputs):,} photographs.")
        looked_at = self._look_at([photograph for photograph, _ in waiting])
        for (photograph, stamp), subjects in zip(waiting, looked_at, strict=True):
            candidates = candidates_among(subjects, self.predictor) if self.options.to_label else []
            journal.add(str(photograph.source), stamp, self._answer(subjects), candidates)

    def _settings(self) -> dict[str, Any]:
        """All that an answer depends on, but for the photograph itself and its boxes."""
        predictor = self.predictor
        point = predictor.acceptance
        return dict(
            inputs=[os.path.abspath(path) for path in self.named_inputs],
            model=[self.model.digest(), self.model.temperature, self.model.classes],
            dtype=str(self.model.dtype).removeprefix("torch."),
            top_k=predictor.top_k,
            threshold=predictor.threshold,
            unknown_below=predictor.unknown_below,
            boxes=self.table.has_boxes,
            checklist=predictor.checklist and list(predictor.checklist.classes_by_site.items()),
            taxonomy=predictor.taxonomy and asdict(predictor.taxonomy),
            precision=point and dict(precision=point.low, point=asdict(point)),
            site_level=self.options.sites_lie_at,
            to_label=bool(self.options.to_label),
        )

    def _write(self, by_photograph: Iterable[list[Prediction]]) -> None:
        if self.copy_into and self.out:
            by_photograph = tqdm(by_photograph, "Copying", self.options.to_label or len(self.inputs), disable=None)
        predictions = self._copied_and_counted(by_photograph)
        if self.out is None:
            self.table.write_csv(predictions, sys.stdout)
        else:
            write = self.table.write_json if self.out.suffix.lower() == ".json" else self.table.write_csv
            with writing_table(self.out) as file:
                write(predictions, file)
        if self.summary_file:
            self.summary.write(self.summary_file)

    def _copied_and_counted(self, by_photograph: Iterable[list[Prediction]]) -> Iterator[Prediction]:
        """A copy is made, or found, as its row is written, so no row names one that has gone since a stop."""
        for predictions in by_photograph:
            for prediction in predictions:
                if self.copy_into and not prediction.error:
                    prediction.copied_to = copy_by_label(prediction, self.copy_into)
            self.summary.add(predictions)
            yield from predictions
        if not (self.summary.totals["scored"] or self.summary.totals["empty"]):
            what = "boxes could be scored" if self.table.has_boxes else "inputs is a readable image"
            raise PartError(f"None of the {what}.")


def _in_the_cache(settings: dict[str, Any]) -> Path:
    """Where `--to-label` keeps its journal when its table is printed."""
    from ..recognizers.feature_cache import cache_file

    return cache_file().with_name(f"to-label-{sha256(ascii(settings).encode()).hexdigest()[:16]}")


def _folder_of(path: object) -> str:
    return os.path.dirname(os.path.abspath(str(path)))


def _holds_anything(folder: str) -> bool:
    """A disk that is unplugged may leave its mount point behind, empty."""
    try:
        with os.scandir(folder) as entries:
            return any(entries)
    except OSError:
        return False


def _vanished(folder: str) -> PartError:
    return PartError(f"The folder {folder} has vanished, as when a disk is unplugged. Bring it back.")


def require_writable(folder: Path) -> None:
    """Before long work. The folder is made."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise PartError(f"Cannot write in {folder}: {error.strerror or error}. Choose another place.") from None
