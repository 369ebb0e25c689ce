"""`--precision` marks the rows that need no checking."""

import json
from pathlib import Path

import numpy as np
import pytest

import part_mm
from part_mm.workbench.evaluation.acceptance import HeldOutAnswers, choose_threshold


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
