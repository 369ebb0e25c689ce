"""Predictions as CSV or JSON, written as they come."""

import csv
import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TextIO

from ..tables.cells import spreadsheet_text
from ..tables.predictions import BOX_COLUMNS
from .answer import Prediction, Predictor, name_column


@dataclass
class PredictionTable:
    """The columns. Those of an option come last, and only with it, so a program that reads the plain table goes on."""

    predictor: Predictor
    has_boxes: bool = False
    has_copies: bool = False
    wants_places: bool = False  # the time and the site, which come with the other options too

    @property
    def added_columns(self) -> list[str]:
        predictor = self.predictor
        columns = []
        if self.has_boxes:
            columns += [*BOX_COLUMNS, "box_confidence"]
        if predictor.checklist:
            columns += ["excluded_label", "excluded_score", "score_before_list"]
        if predictor.taxonomy:
            columns += ["rank", "taxon", "taxon_score", *map(name_column, predictor.taxonomy.other_names)]
        if predictor.acceptance:
            columns.append("accepted")
        if columns or self.wants_places:
            columns = ["time", "site", *columns]
        if self.has_copies:
            columns.append("copied_to")
        return columns

    @property
    def columns(self) -> list[str]:
        predictor = self.predictor
        columns = ["path", "label", "score"]
        for rank in range(2, predictor.top_k + 1):
            columns += [f"label_{rank}", f"score_{rank}"]
        if predictor.threshold > 0 or predictor.gives_familiarity:  # The label may then be no class.
            columns.append("best_guess")
        columns.append("error")
        if predictor.gives_familiarity:
            columns.append("familiarity")
        return [*columns, *self.added_columns]

    def write_csv(self, predictions: Iterable[Prediction], file: TextIO) -> None:
        writer, columns = csv.writer(file, lineterminator="\n"), self.columns
        writer.writerow(columns)
        for prediction in predictions:
            row = prediction.as_row()
            writer.writerow([spreadsheet_text(_as_text(row.get(column))) for column in columns])

    def write_json(self, predictions: Iterable[Prediction], file: TextIO) -> None:
        file.write("[")
        separator = "\n"
        for prediction in predictions:
            file.write(separator + json.dumps(self.as_record(prediction)))
            separator = ",\n"
        file.write("\n]\n")

    def as_record(self, prediction: Prediction) -> dict[str, Any]:
        top = [{"label": name, "score": score} for name, score in prediction.top]
        record: dict[str, Any] = dict(
            path=prediction.path, label=prediction.label, score=prediction.score, top=top, error=prediction.error
        )
        if prediction.familiarity is not None:
            record["familiarity"] = prediction.familiarity
        cells = prediction.as_row()
        return record | {column: cells.get(column) for column in self.added_columns}


def _as_text(cell: Any) -> str:
    if cell is None:
        return ""
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    return f"{cell:.4f}" if isinstance(cell, float) else str(cell)
