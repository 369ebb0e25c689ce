"""Predictions as CSV or JSON, written as they come."""

import csv
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, TextIO

from tqdm import tqdm

from ..datasets.spreadsheet import spreadsheet_text
from ..errors import PartError, some_of
from ..files import replacing
from ..formats.outputs import require_ours_or_absent
from .inputs import Source, each_source
from .prediction import NOT_SURE, Prediction, Predictor
from .sorting import best_to_label, copy_by_label


def check_output(out: Path | None) -> None:
    if out is not None:
        if out.suffix.lower() not in (".csv", ".json"):
            raise PartError(f"--out must end in .csv or .json, not be {out}.")
        require_ours_or_absent(out, "predictions")


def write_csv(predictions: Iterable[Prediction], file: TextIO, predictor: Predictor) -> None:
    columns = ["path", "label", "score"]
    for rank in range(2, predictor.top_k + 1):
        columns += [f"label_{rank}", f"score_{rank}"]
    if predictor.threshold > 0 or predictor.gives_familiarity:  # The label may then be no class.
        columns.append("best_guess")
    columns.append("error")
    if predictor.gives_familiarity:
        columns.append("familiarity")

    writer = csv.DictWriter(file, columns, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for prediction in predictions:
        writer.writerow({column: spreadsheet_text(cell) for column, cell in _as_row(prediction).items()})


def _as_row(prediction: Prediction) -> dict[str, str]:
    row = {"path": prediction.path or "", "error": prediction.error or ""}
    if prediction.top:
        best_name, best_score = prediction.top[0]
        row.update(label=prediction.label or NOT_SURE, score=f"{best_score:.4f}", best_guess=best_name)
    for rank, (name, score) in enumerate(prediction.top[1:], 2):
        row.update({f"label_{rank}": name, f"score_{rank}": f"{score:.4f}"})
    if prediction.familiarity is not None:
        row["familiarity"] = f"{prediction.familiarity:.4f}"
    return row


def as_record(prediction: Prediction) -> dict[str, Any]:
    record = asdict(prediction)
    record["top"] = [{"label": name, "score": score} for name, score in prediction.top]
    if prediction.familiarity is None:
        del record["familiarity"]
    return record


def write_json(predictions: Iterable[Prediction], file: TextIO) -> None:
    file.write("[")
    separator = "\n"
    for prediction in predictions:
        file.write(separator + json.dumps(as_record(prediction)))
        separator = ",\n"
    file.write("\n]\n")


class PredictionJob:
    """One run of `part-mm predict`. Progress and bad files go to standard error."""

    def __init__(self, inputs: Sequence[str], out: Path | None, copy_into: Path | None) -> None:
        check_output(out)
        self.inputs = inputs
        self.out = out
        self.copy_into = copy_into
        self.unreadable = 0
        self.total = sum(1 for _ in self._sources())
        if not self.total:
            raise PartError(f"There are no files in {some_of(list(inputs))}.")

    def _sources(self) -> Iterator[Source]:
        """The inputs, less our own output, should it lie among them."""
        outputs = [path.absolute() for path in (self.out, self.copy_into) if path]
        for source in each_source(self.inputs):
            if not any(Path(str(source)).absolute().is_relative_to(output) for output in outputs):
                yield source

    def run(self, predictor: Predictor, to_label: int | None, **options: Any) -> None:
        """The `options` are those of `Predictor.predict`."""
        if predictor.recognizer.card.temperature is None:
            note = "Note: the scores are not calibrated, since this checkpoint has no temperature from a hold-out."
            print(note, file=sys.stderr)
        sources = tqdm(self._sources(), "Predicting", self.total, unit=" images", disable=None)
        if to_label is None:
            self._write(predictor.predict(sources, **options), predictor)
        else:
            self._write(best_to_label(predictor, sources, to_label, **options), predictor)
        summary = f"{self.total - self.unreadable:,} scored, {self.unreadable:,} unreadable"
        print(f"{summary}: {self.out}" if self.out else summary, file=sys.stderr)

    def _write(self, predictions: Iterable[Prediction], predictor: Predictor) -> None:
        predictions = self._copied_and_counted(predictions)
        if self.out is None:
            write_csv(predictions, sys.stdout, predictor)
            return
        with (
            replacing(self.out) as partial,
            partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
        ):
            if self.out.suffix.lower() == ".json":
                write_json(predictions, file)
            else:
                write_csv(predictions, file, predictor)

    def _copied_and_counted(self, predictions: Iterable[Prediction]) -> Iterator[Prediction]:
        for prediction in predictions:
            if prediction.error:
                self.unreadable += 1
                tqdm.write(f"Cannot read {prediction.path}: {prediction.error}", sys.stderr)
            elif self.copy_into:
                copy_by_label(prediction, self.copy_into)
            yield prediction
        if self.unreadable == self.total:
            raise PartError("None of the inputs is a readable image.")
