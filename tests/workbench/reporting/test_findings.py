import math

import numpy as np
import pytest
import torch

from part_mm.evaluation.calibration import fit_temperature
from part_mm.formats.taxonomy import Taxonomy
from part_mm.workbench.reporting import findings


def scored(label, predicted, score=0.9):
    return findings.Scored("x", "test", label, predicted, score, predicted, 0.0)


@pytest.mark.parametrize("temperature", [0.5, 3.0])
def test_the_temperature_that_made_the_labels_is_found(temperature):
    logits = 2 * torch.randn(5000, 6)
    labels = torch.multinomial(logits.softmax(1), 1)[:, 0]
    assert fit_temperature(logits * temperature, labels) == pytest.approx(temperature, rel=0.05)


def test_a_small_hold_out_without_errors_does_not_make_scores_certain():
    logits = 3 * torch.eye(4).repeat(2, 1)
    assert 0.8 < (logits / fit_temperature(logits, logits.argmax(1))).softmax(1).max() < 0.95


def test_the_interval_is_wilsons():
    p, n, z = 0.8, 50, 1.959964
    middle, half = p + z**2 / (2 * n), z * math.sqrt(p * (1 - p) / n + z**2 / (4 * n**2))
    images = [scored(0, 0)] * 40 + [scored(0, 1)] * 10
    result = findings.accuracy(images, findings.score(images, range(50)))
    assert result["interval"] == pytest.approx([100 * (middle + s * half) / (1 + z**2 / n) for s in (-1, 1)])


def test_recall_puts_the_worst_first_and_the_unscored_last():
    rows = findings.recall([scored(1, 1), scored(2, 2), scored(2, 1)], ["a", "b", "c"])
    assert [(row["class"], row["recall"]) for row in rows] == [("c", 50), ("b", 100), ("a", None)]


def test_calibration_error_and_thresholds():
    result = findings.calibration([scored(0, 0, 0.95)] * 3 + [scored(0, 1, 0.45)])
    assert result["error"] == pytest.approx((3 * 5 + 45) / 4)
    assert result["thresholds"][1] == dict(threshold=0.5, answered=75, top1=100, counts=dict(answered=3, right=3))


def test_a_rank_is_answered_by_summed_scores_where_they_are_known():
    taxonomy = Taxonomy("species", ["genus"], dict(crow=["Corvus"], raven=["Corvus"], jay=["Garrulus"]), {})
    ravens_taken_for_jays = [scored(1, 2)] * 2
    scores = [(0, np.array([0.3, 0.3, 0.4]))]
    species, genus = findings.ranks(ravens_taken_for_jays, [0, 1], ["crow", "raven", "jay"], taxonomy, scores)
    assert (species["top1"], genus["top1"], genus["by_best_class"]) == (0, 50, 1)
