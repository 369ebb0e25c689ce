"""From a model's outputs to an answer: a class, a wider taxon, "not sure", "unknown" or "empty"."""

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ...photos.boxes import Box
from ..evaluation.acceptance import CurvePoint, choose_threshold
from ..evaluation.verdict import Doubt, verdict
from ..recognizers.outputs import Outputs
from ..tables.cells import key_of
from ..tables.predictions import BOX_COLUMNS
from ..tables.spellings import names_in
from .checklist import Checklist
from .options import AnswerOptions
from .subjects import Subject
from .taxonomy import SURE_ENOUGH, Taxon, WiderRanks, taxonomy_for

if TYPE_CHECKING:
    from ..recognizers.exported import ExportedModel
    from ..recognizers.recognizer import Recognizer

UNKNOWN = "unknown"
NOT_SURE = "not sure"
EMPTY = "empty"
LIKELY_OFF_THE_LIST = 0.5  # the summed score of the classes that a checklist rules out, at which they are reported


@dataclass
class Prediction:
    """One row of `predict`. Each column of its table, such as `label_2` or `box_x`, is an attribute too."""

    path: str | None  # None for an image that was not given by its path
    label: str | None = None  # or "unknown" or "empty". None when the score is under the threshold, or on an error
    score: float | None = None  # of the best class, among those that a checklist allows
    top: list[tuple[str, float]] = field(default_factory=list)  # names and scores, best first
    error: str | None = None
    familiarity: float | None = None  # from 0 to 1, where the model measures it
    time: str | None = None  # of capture, by the camera's clock, as 2026-05-01 06:30:00
    site: str | None = None
    box: Box | None = None
    box_confidence: float | None = None  # the detector's
    excluded_label: str | None = None  # the best class that the checklist rules out, if together they are likely
    excluded_score: float | None = None  # the sum over all that it rules out
    rank: str | None = None  # the narrowest that is sure enough
    taxon: str | None = None  # the answer at that rank
    taxon_score: float | None = None
    other_names: dict[str, str] = field(default_factory=dict)  # of the label, by their heading in the taxonomy
    accepted: bool | None = None  # if a precision was asked for. False: a person should look at it
    copied_to: str | None = None
    best_guess: str | None = None  # the best class, whatever the label
    score_before_list: float | None = None  # of that class, among all classes. It says how sure the answer is
    doubt: Doubt | None = None  # It is no column. An answer in doubt is never accepted

    def as_row(self) -> dict[str, Any]:
        """By column, as in the table. `pandas.DataFrame` takes a list of these."""
        row = {name: value for name, value in vars(self).items() if name not in ("top", "box", "other_names", "doubt")}
        if self.top and self.label is None:
            row["label"] = NOT_SURE
        for rank, (name, score) in enumerate(self.top[1:], 2):
            row[f"label_{rank}"], row[f"score_{rank}"] = name, score
        row.update(zip(BOX_COLUMNS, self.box or [None] * 4, strict=True))
        return row | {name_column(heading): name for heading, name in self.other_names.items()}

    def __getattr__(self, column: str) -> Any:
        if column in BOX_COLUMNS or re.fullmatch(r"(label|score)_\d+|name_\w+", column):
            return self.as_row().get(column)
        raise AttributeError(f"A Prediction has no {column!r}.")


def name_column(heading: str) -> str:
    """Apart from our own columns, so that a corrected table can be read back."""
    return f"name_{key_of(heading).replace('name', '') or 'other'}"


class Predictor:
    def __init__(self, recognizer: "Recognizer | ExportedModel", options: AnswerOptions) -> None:
        classes = recognizer.classes
        self.recognizer = recognizer
        self.top_k = min(options.top_k, len(classes))
        self.threshold = options.threshold
        self.unknown_below = recognizer.unknown_below if options.unknown_below is None else options.unknown_below
        self.unknown_label = f"{UNKNOWN} (none of the classes)" if UNKNOWN in classes else UNKNOWN
        self.empty_label = f"{EMPTY} (no box)" if EMPTY in classes else EMPTY
        self.taxonomy = taxonomy_for(recognizer, options.taxonomy, options.encoding)
        self.wider_ranks = WiderRanks(self.taxonomy, classes) if self.taxonomy else None
        self.checklist = None
        if options.only is not None:
            known = names_in(self.taxonomy, classes)
            self.checklist = Checklist.of(options.only, known, options.encoding)
        self.acceptance: CurvePoint | None = None  # Its `low` is the precision that was asked for.
        if options.precision is not None:
            self.acceptance = choose_threshold(recognizer.held_out_answers, options.precision)
        self._possible_at: dict[str | None, np.ndarray] = {}
        if self.unknown_below > 0:
            recognizer.prepare_familiarity()
        self.gives_familiarity = recognizer.measures_familiarity

    @property
    def sure_enough(self) -> float:
        """The summed score that a taxon needs to be the answer."""
        if self.threshold:
            return self.threshold
        return self.acceptance.low if self.acceptance else SURE_ENOUGH

    def answer(self, subject: Subject) -> Prediction:
        prediction = Prediction(
            subject.path,
            error=subject.error,
            time=subject.time.isoformat(" ") if subject.time else None,
            site=subject.site,
            box=subject.box,
            box_confidence=subject.box_confidence,
        )
        if subject.outputs is not None:
            self._classify(prediction, subject.outputs)
        elif subject.error is None:
            prediction.label = self.empty_label
            prediction.taxon = self.empty_label if self.taxonomy else None
        elif self.acceptance:
            prediction.accepted = False
        return prediction

    def scores(self, outputs: Outputs, site: str | None = None) -> np.ndarray:
        """(K,), summing to 1 over the classes that can occur at the site."""
        return self._softmax(np.where(self._possible(site), outputs.logits, -np.inf))

    def _softmax(self, logits: np.ndarray) -> np.ndarray:
        weights = np.exp((logits - logits.max()) / self.recognizer.temperature)
        return weights / weights.sum()

    def _possible(self, site: str | None) -> np.ndarray:
        if site not in self._possible_at:
            listed = set(self.checklist.classes_at(site) if self.checklist else self.recognizer.classes)
            self._possible_at[site] = np.array([name in listed for name in self.recognizer.classes])
        return self._possible_at[site]

    def _classify(self, prediction: Prediction, outputs: Outputs) -> None:
        """A checklist chooses among the classes. How sure that choice is, is judged without it."""
        classes, possible = self.recognizer.classes, self._possible(prediction.site)
        scores, before_list = self.scores(outputs, prediction.site), self._softmax(outputs.logits)
        ranking = np.argsort(-outputs.logits, kind="stable")
        listed, excluded = ranking[possible[ranking]], ranking[~possible[ranking]]
        prediction.top = [(classes[label], float(scores[label])) for label in listed[: self.top_k]]
        prediction.best_guess, prediction.score = prediction.top[0]
        prediction.score_before_list = sureness = float(before_list[listed[0]])
        prediction.familiarity = outputs.familiarity

        if (off_the_list := float(before_list[excluded].sum())) >= LIKELY_OFF_THE_LIST:
            prediction.excluded_label = classes[excluded[0]]
            prediction.excluded_score = min(1.0, off_the_list)
        # A precision's threshold was found on the best of all classes, and promises nothing of a runner-up.
        is_ruled_out = not possible[ranking[0]] or prediction.excluded_label is not None
        accept_from = max(self.acceptance.threshold, self.threshold) if self.acceptance else None
        found = verdict(sureness, outputs.familiarity, self.unknown_below, accept_from, is_ruled_out)
        prediction.doubt, prediction.accepted = found

        is_unknown = prediction.doubt == "unknown"
        if is_unknown:
            prediction.label = self.unknown_label
        elif sureness >= self.threshold:
            prediction.label = prediction.best_guess
        if self.taxonomy and is_unknown:
            prediction.taxon = self.unknown_label
        elif self.taxonomy:
            self._place_in_taxonomy(prediction, before_list, sureness, listed)

    def _place_in_taxonomy(self, prediction: Prediction, scores: np.ndarray, best: float, listed: np.ndarray) -> None:
        """`scores` (K,) and `best` are from before the checklist. A taxon that has no listed class is no answer."""
        assert self.taxonomy is not None and self.wider_ranks is not None
        for heading, names in self.taxonomy.other_names.items():
            if prediction.label in names:
                prediction.other_names[heading] = names[prediction.label]
        if prediction.accepted or best >= self.sure_enough:
            taxon: Taxon | None = Taxon(self.taxonomy.class_rank, prediction.top[0][0], best)
        elif (taxon := self.wider_ranks.narrowest(scores, self.sure_enough)) and self.checklist:
            classes = [self.recognizer.classes[label] for label in listed]
            if taxon.name not in self.taxonomy.taxa_at(self.taxonomy.ranks.index(taxon.rank), classes):
                taxon = None
        prediction.rank, prediction.taxon, prediction.taxon_score = taxon or (None, NOT_SURE, None)
