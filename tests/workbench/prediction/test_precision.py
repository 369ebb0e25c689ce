"""`--precision` marks the rows that need no checking."""

import json
from pathlib import Path

import numpy as np
import pytest

import part_mm
from part_mm.workbench.evaluation.acceptance import HeldOutAnswers, choose_threshold
from part_mm.workbench.prediction.answer import Predictor
from part_mm.workbench.prediction.options import AnswerOptions
from part_mm.workbench.prediction.subjects import Subject
from part_mm.workbench.recognizers.loading import recognizer_for
from part_mm.workbench.recognizers.outputs import Outputs


@pytest.mark.parametrize(("kind", "precision"), [("fitted_on_overlapping", 0.6), ("trained_on_overlapping", 0.3)])
def test_rows_are_marked_by_a_threshold_from_held_out_photographs(kind, precision, request, overlapping, cli):
    checkpoint = request.getfixturevalue(kind).checkpoint
    card = part_mm.load_model(checkpoint).card
    if card.fit:
        rows = [row for row in card.fit.training_rows() if card.fit.predicted[row] >= 0]
        held_out = [(card.fit.scores[i], card.fit.predicted[i] == card.fit.labels[i], card.fit.groups[i]) for i in rows]
    else:
        found = part_mm.predict(checkpoint, [overlapping / path for path in card.split.holdout])
        held_out = [(each.score, each.label == each.site, number) for number, each in enumerate(found)]
    threshold = choose_threshold(HeldOutAnswers(*map(np.array, zip(*held_out, strict=True))), precision).threshold

    flags = "--precision", precision, "--dtype", "float32", "--out", "out.json"
    cli("predict", checkpoint, overlapping / "test", *flags)
    records = json.loads(Path("out.json").read_text())
    expected = [record["score"] >= threshold and record.get("familiarity", 1) >= 0.1 for record in records]
    assert [record["accepted"] for record in records] == expected
    assert any(expected)
    assert kind.startswith("trained") or not all(expected)


def test_a_sure_answer_that_looks_unusual_keeps_its_label_and_is_not_accepted(fitted_on_overlapping):
    model = recognizer_for(fitted_on_overlapping)
    predictor = Predictor(model, AnswerOptions(precision=0.6, unknown_below=0.05))
    subjects = [Subject("a.png", outputs=Outputs(np.array([20.0, 0, 0, 0]), np.zeros(0), each)) for each in (0.5, 0.07)]
    found = [(each.label, each.doubt, each.accepted) for each in map(predictor.answer, subjects)]
    assert found == [(model.classes[0], None, True), (model.classes[0], "unusual", False)]
