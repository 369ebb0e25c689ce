"""A model's held-out answers as its int8 graph gives them, for `--precision`. Shapes: K classes, D channels."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...datasets.catalog import Catalog
from ...photos.content import digests
from ...utils.errors import PartError, some_of
from ..evaluation.acceptance import HeldOutAnswers
from ..evaluation.remembering import answer_held_out
from ..evaluation.scored import score_image
from ..recognizers.loading import recognizer_for
from ..recognizers.outputs import Outputs
from ..recognizers.recognizer import Recognizer

MOST_CROSS_VALIDATED = 10_000  # photographs. Of more, an even sample is answered again
# From files to the index and outputs of each that can be read.
Run = Callable[[Sequence[Path]], Iterable[tuple[int, Outputs]]]


def answered_again(recognizer: Recognizer, catalog: Catalog | None, in_int8: Run) -> HeldOutAnswers:
    """It needs all the photographs, since those that a user has deleted are often the ones that were wrong."""
    if not len(recognizer.held_out_answers.scores):
        raise PartError("The model has no held-out answers.")
    if recognizer.card.fit is not None:
        return _of_fitted(recognizer, catalog.root if catalog else recognizer.card.photographs_root, in_int8)
    if catalog is None:
        raise PartError("The model does not say where its hold-out lies.")
    return _of_trained(recognizer, catalog, in_int8)


def _of_trained(recognizer: Recognizer, catalog: Catalog, in_int8: Run) -> HeldOutAnswers:
    def forward(paths: Sequence[Path]) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        return ((index, outputs.embedding, outputs.logits) for index, outputs in in_int8(paths))

    before = recognizer.held_out_answers
    catalog = catalog.with_classes(recognizer.classes)
    if not len(before.test_scores):  # --tune leaves the test split unread.
        catalog = replace(catalog, splits={"val": catalog.splits.get("val", [])})
    answers, _ = answer_held_out(recognizer.card, catalog, forward)
    if not np.array_equal(answers.groups, before.groups) or len(answers.test_scores) != len(before.test_scores):
        raise PartError(f"The val or test photographs in {catalog.root} have changed since training.")
    return answers


def _of_fitted(recognizer: Recognizer, root: Path | None, in_int8: Run) -> HeldOutAnswers:
    """The graph's classifier has learned the training photographs, so its own answers on them would flatter.

    Each keeps its cross-validated logits, plus the linear classifier's response to the error of its int8 features.
    That is close to running the fold's classifier, which shares nine tenths of the photographs. A `KernelCorrection`
    is left out of the response, since any error moves a photograph off the peak of its own kernel.
    """
    card, record = recognizer.card, recognizer.card.fit
    assert record is not None and root is not None
    if not record.best_scores:
        raise PartError("The model is from an earlier release. Update it with `fit --from`.")
    paths = [root / path for path in record.paths]
    found = zip(record.paths, record.digests, digests(paths), strict=True)
    if changed := [path for path, then, now in found if then != now]:
        raise PartError(f"Photographs are missing from {root}, or have changed: {some_of(changed)}.")

    judged = [row for row in record.training_rows() if record.predicted[row] >= 0]
    judged = judged[:: 1 + len(judged) // (MOST_CROSS_VALIDATED + 1)]
    in_float32 = recognizer.cached_outputs([paths[row] for row in judged])
    head = recognizer.network.head

    def response(outputs: Outputs) -> np.ndarray:  # (K,)
        return head.fc.weight.detach().numpy() @ outputs.embedding if head.correction else outputs.logits

    offsets = {}  # by row: the cross-validated logits (K,) less the response in float32
    for index, outputs in in_float32:
        assert isinstance(outputs, Outputs)
        row = judged[index]
        cross_validated = _logits(record.best_classes[row], record.best_scores[row], len(card.classes))
        offsets[row] = recognizer.temperature * cross_validated - response(outputs)

    rows = [*judged, *range(len(record.training_rows()), len(paths))]
    predicted, scores = [-1] * len(paths), [0.0] * len(paths)
    for index, outputs in in_int8([paths[row] for row in rows]):
        row = rows[index]
        logits = offsets[row] + response(outputs) if row in offsets else outputs.logits
        answer = score_image(record.paths[row], record.splits[row], record.labels[row], logits, recognizer.temperature)
        predicted[row], scores[row] = answer.predicted, answer.score
    network = copy.copy(recognizer.network)  # with the same weights, so that the model's own rule picks the answers
    network.card = replace(card, fit=replace(record, predicted=predicted, scores=scores))
    return recognizer_for(network).held_out_answers


def _logits(best_classes: list[int], best_scores: list[float], num_classes: int) -> np.ndarray:
    """(K,). The classes beyond the best few share what is left."""
    left = (1 - sum(best_scores)) / max(1, num_classes - len(best_classes))
    scores = np.full(num_classes, min(left, best_scores[-1]))
    scores[best_classes] = best_scores
    return np.log(scores.clip(min=1e-45))
