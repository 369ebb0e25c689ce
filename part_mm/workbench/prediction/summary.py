"""What a run of `predict` found: its totals in words, and `--summary`, the counts by site and day."""

import csv
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from ...utils.errors import counted
from ...utils.versions import SUMMARY_FORMAT
from ..tables.cells import spreadsheet_text
from ..tables.predictions import writing_table
from .answer import NOT_SURE, Prediction, Predictor

_NO_DAY = "no date"
_NOT_SCORED = "not scored"


class _Key(NamedTuple):
    site: str
    day: str
    label: str
    rank: str


class Summary:
    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor
        self.counts: dict[_Key, Counter[str]] = defaultdict(Counter)  # by column
        self.totals: Counter[str] = Counter()

    def add(self, predictions: list[Prediction]) -> None:
        """Those of one photograph."""
        for prediction in predictions:
            verdict = dict(accepted=int(prediction.accepted is True), for_a_person=int(prediction.accepted is False))
            self.counts[_key_of(prediction)].update(verdict, count=1)
            self.totals.update(verdict)
            self.totals["error" if prediction.error else "scored" if prediction.top else "empty"] += 1
            self.totals["excluded"] += prediction.excluded_label is not None
        for key in set(map(_key_of, predictions)):
            self.counts[key]["photographs"] += 1
        if not all(prediction.error for prediction in predictions):
            self.totals["photographs"] += 1
            self.totals["undated"] += predictions[0].time is None

    def in_words(self, has_boxes: bool) -> str:
        scored, empty, errors = (self.totals[name] for name in ("scored", "empty", "error"))
        if has_boxes:
            boxes, photographs, rows = counted(scored, "box"), counted(empty, "photograph"), counted(errors, "row")
            return f"{boxes} scored, {photographs} empty, {rows} with an error"
        return f"{scored:,} scored, {errors:,} unreadable"

    def notes(self, with_dates: bool) -> list[str]:
        notes = []
        if with_dates and (undated := self.totals["undated"]):
            notes.append(
                f"No date can be read for {undated:,} of {counted(self.totals['photographs'], 'photograph')}. The time "
                f'is empty, and a summary counts them under "{_NO_DAY}".'
            )
        if excluded := self.totals["excluded"]:
            notes.append(
                f"In {counted(excluded, 'row')}, the photograph is more likely of a class that the checklist "
                "rules out. It may be a rare find: see the column excluded_label."
            )
        if point := self.predictor.acceptance:
            accepted, for_a_person = self.totals["accepted"], self.totals["for_a_person"]
            notes.append(
                f"{counted(accepted, 'row is', 'rows are')} accepted, and {counted(for_a_person, 'is', 'are')} for a "
                f"person. The threshold is a score of {point.threshold:.4f}. Of {point.among} photographs, "
                f"{point.coverage:.0%} reach it, and {point.precision:.1%} of those are right (at least "
                f"{point.low:.1%}, with 95% confidence). A new site, season or camera can do worse, so check a sample "
                "of the accepted rows."
            )
        return notes

    def write(self, path: Path) -> None:
        columns = ["site", "day", "label", "rank", "count", "photographs", "accepted", "for_a_person", "format_version"]
        if not self.predictor.taxonomy:
            columns.remove("rank")
        if not self.predictor.acceptance:
            columns.remove("accepted")
            columns.remove("for_a_person")
        with writing_table(path) as file:
            writer = csv.DictWriter(file, columns, extrasaction="ignore", lineterminator="\n")
            writer.writeheader()
            for key, counts in sorted(self.counts.items()):
                names = {column: spreadsheet_text(cell) for column, cell in key._asdict().items()}
                writer.writerow({**names, **counts, "format_version": SUMMARY_FORMAT.version})


def _key_of(prediction: Prediction) -> _Key:
    label = _NOT_SCORED if prediction.error else prediction.taxon or prediction.label or NOT_SURE
    day = prediction.time[:10] if prediction.time else _NO_DAY
    return _Key(prediction.site or "", day, label, prediction.rank or "")
