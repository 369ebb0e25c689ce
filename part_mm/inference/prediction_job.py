"""One run of `part-mm predict`. Progress, notes and bad files go to standard error."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..datasets.boxes import split_box
from ..errors import Interrupted, PartError, some_of
from ..files import replacing
from ..formats.outputs import require_ours_or_absent
from ..models.published import weights_digest
from .inputs import Input, each_input, is_a_box_file, without_raw_twins
from .journal import Journal, journal_path, sole_writer, stamp_of
from .predict_options import PredictOptions
from .prediction import Prediction
from .prediction_files import PredictionTable, check_output
from .recognizer import Recognizer
from .sorting import best_to_label, copy_by_label
from .subjects import Subject, iter_subjects
from .summary import Summary


@dataclass
class Destinations:
    out: Path | None = None  # None: standard output
    copy_into: Path | None = None
    summary: Path | None = None

    def check(self) -> None:
        check_output(self.out)
        if self.summary:
            if self.summary.suffix.lower() != ".csv" or self.summary.resolve() == (self.out and self.out.resolve()):
                raise PartError(f"--summary must be a .csv file other than --out, and not {self.summary}.")
            require_ours_or_absent(self.summary, "a summary")


def say(line: str) -> None:
    tqdm.write(line, sys.stderr)


class PredictionJob:
    def __init__(
        self, recognizer: Recognizer, inputs: Sequence[str], destinations: Destinations, options: PredictOptions
    ) -> None:
        destinations.check()
        self.recognizer = recognizer
        self.named_inputs = list(map(os.fspath, inputs))
        self.destinations = destinations
        self.options = options
        self.notes: list[str] = []
        self.inputs = self._list_inputs()
        self.notes += options.give_boxes(self.inputs)
        self.predictor = options.predictor(recognizer)
        self.summary = Summary(self.predictor)
        self.table = PredictionTable(
            self.predictor,
            has_boxes=options.boxes is not None,
            has_copies=destinations.copy_into is not None,
            wants_places=destinations.summary is not None or options.site_level is not None,
        )
        if checklist := self.predictor.checklist:
            self.notes += checklist.notes
            self.notes += checklist.check_sites({photograph.site for photograph in self.inputs})

    def _list_inputs(self) -> list[Input]:
        """Once, so that a file which vanishes meanwhile still gets its row. Our own files may lie among them."""
        out, options = self.destinations.out, self.options
        ours = [*vars(self.destinations).values(), out and journal_path(out), options.only, options.taxonomy]
        passed_over = tuple(os.path.abspath(path) + os.sep for path in ours if isinstance(path, str | Path))

        inputs = []
        for photograph in each_input(self.named_inputs, options.sites_lie_at):
            path = os.path.abspath(str(photograph.source))
            holds_boxes = isinstance(options.boxes, str | Path) and is_a_box_file(path, options.boxes)
            if not (path + os.sep).startswith(passed_over) and not holds_boxes:
                inputs.append(photograph)
        if not inputs:
            raise PartError(f"There are no files in {some_of(self.named_inputs)}.")
        once = without_raw_twins(inputs)
        if twins := len(inputs) - len(once):
            self.notes.append(f"{twins:,} raw files lie beside an image of the same name, which stands for both.")
        return once

    def run(self, to_label: int | None = None) -> None:
        out, summary_file = self.destinations.out, self.destinations.summary
        if to_label is not None and summary_file:
            raise PartError("--summary counts every photograph, so it cannot go with --to-label.")
        for note in [*self._notes_on_the_model(), *self.notes]:
            say(f"Note: {note}")

        with sole_writer(out) if out else nullcontext():
            if to_label is not None:
                subjects = [subject for of_photograph in self._look_at(self.inputs) for subject in of_photograph]
                self._write(self._answer([subject]) for subject in best_to_label(self.predictor, subjects, to_label))
            elif out:
                self._run_with_journal(out)
            else:
                self._write(map(self._answer, self._look_at(self.inputs)))
        if summary_file:
            self.summary.write(summary_file)

        for note in self.summary.notes():
            say(f"Note: {note}")
        totals = self.summary.in_words(self.table.has_boxes)
        if to_label is not None:
            totals = f"The best to label, of {len(self.inputs):,} photographs: {totals}"
        files = [str(path) for path in (out, summary_file) if path]
        say(f"{totals}: {', '.join(files)}" if files else totals)

    def _notes_on_the_model(self) -> list[str]:
        card, notes = self.recognizer.card, []
        if card.temperature is None:
            notes.append("the scores are not calibrated, since this checkpoint has no temperature from a hold-out.")
        learned_from = [*card.split.holdout, *card.labels_by_path()]
        if self.options.boxes is None and any(split_box(path)[1] for path in learned_from):
            notes.append("this model learned from boxes. Without --boxes, it is shown each photograph whole.")
        return notes

    def _look_at(self, inputs: list[Input]) -> Iterator[list[Subject]]:
        dtype = self.options.torch_dtype(self.recognizer.device)
        subjects = iter_subjects(self.recognizer, inputs, self.options.batch_size, dtype)
        done = len(self.inputs) - len(inputs)
        return iter(tqdm(subjects, "Predicting", len(self.inputs), initial=done, unit=" images", disable=None))

    def _answer(self, subjects: list[Subject]) -> list[Prediction]:
        predictions = [self.predictor.answer(subject) for subject in subjects]
        for prediction in predictions:
            if prediction.error:
                say(f"Cannot {'score' if self.table.has_boxes else 'read'} {prediction.path}: {prediction.error}")
            elif self.destinations.copy_into:
                prediction.copied_to = copy_by_label(prediction, self.destinations.copy_into)
        return predictions

    def _run_with_journal(self, out: Path) -> None:
        path = journal_path(out)
        with path.open("a+b") as file:
            journal = Journal(file, self._settings())
            waiting = [photograph for photograph in self.inputs if not journal.has(str(photograph.source))]
            if done := len(self.inputs) - len(waiting):
                say(f"Going on from an earlier run, which did {done:,} of the {len(self.inputs):,} photographs.")
            stamps = [stamp_of(str(photograph.source)) for photograph in waiting]  # from before they are read
            try:
                for stamp, subjects in zip(stamps, self._look_at(waiting), strict=True):
                    journal.add(str(subjects[0].path), stamp, self._answer(subjects))
                self._write(journal.predictions_of(str(photograph.source)) for photograph in self.inputs)
            except KeyboardInterrupt:
                saved = f"The answers for {len(journal.lines):,} photographs are saved in {path}"
                raise Interrupted(f"Interrupted. {saved}. The same command goes on from there.") from None
            except _NothingScored:
                file.close()
                path.unlink()
                raise
        path.unlink()

    def _settings(self) -> dict[str, Any]:
        """All that an answer depends on, but for the photograph itself."""
        predictor, recognizer = self.predictor, self.recognizer
        boxes = sha256()
        for photograph in self.inputs:
            if photograph.detections:
                boxes.update(ascii((photograph.source, photograph.detections)).encode())
        return dict(
            inputs=[(path, os.path.abspath(path)) for path in self.named_inputs],
            model=[weights_digest(recognizer.network.state_dict()), recognizer.temperature, recognizer.classes],
            dtype=self.options.dtype or "float32",
            top_k=predictor.top_k,
            threshold=predictor.threshold,
            unknown_below=predictor.unknown_below,
            boxes=self.table.has_boxes and boxes.hexdigest(),
            checklist=predictor.checklist and list(predictor.checklist.classes_by_site.items()),
            taxonomy=predictor.taxonomy and asdict(predictor.taxonomy),
            precision=predictor.acceptance and asdict(predictor.acceptance),
            site_level=self.options.sites_lie_at,
            copy_into=str(self.destinations.copy_into),
        )

    def _write(self, by_photograph: Iterable[list[Prediction]]) -> None:
        out, predictions = self.destinations.out, self._counted(by_photograph)
        if out is None:
            self.table.write_csv(predictions, sys.stdout)
            return
        with (
            replacing(out) as partial,
            partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
        ):
            write = self.table.write_json if out.suffix.lower() == ".json" else self.table.write_csv
            write(predictions, file)

    def _counted(self, by_photograph: Iterable[list[Prediction]]) -> Iterator[Prediction]:
        for predictions in by_photograph:
            self.summary.add(predictions)
            yield from predictions
        if not (self.summary.totals["scored"] or self.summary.totals["empty"]):
            what = "boxes could be scored" if self.table.has_boxes else "inputs is a readable image"
            raise _NothingScored(f"None of the {what}.")


class _NothingScored(PartError):
    """The run is over, so its journal is of no use."""
