import numpy as np
import pytest
from scipy.stats import binomtest

from part_mm.evaluation.accuracy import Accuracy


def scored(right, groups):
    return Accuracy.of(np.zeros(len(right), int), np.where(right, 0, 1), groups)


@pytest.mark.parametrize("right", [24, 30])
def test_groups_of_identical_answers_count_once(right):
    accuracy = scored((np.arange(30) < right).repeat(10), np.arange(30).repeat(10))
    expected = binomtest(right, 30).proportion_ci(method="wilson")
    assert [accuracy.low, accuracy.high] == pytest.approx([100 * expected.low, 100 * expected.high], abs=0.01)


def test_the_interval_covers_the_truth_on_bursts_where_one_that_ignores_them_does_not():
    random = np.random.default_rng(0)
    covered = []
    for _ in range(300):
        groups = np.arange(50).repeat(random.integers(1, 15, 50))
        right = random.random(len(groups)) < random.beta(0.8, 0.2, 50)[groups]  # 80% on average
        intervals = scored(right, groups), scored(right, np.arange(len(groups)))
        covered.append([each.low <= 80 <= each.high for each in intervals])
    with_groups, without = np.mean(covered, 0)
    assert 0.92 < with_groups < 0.99
    assert without < 0.7


def test_the_mean_over_the_classes_is_printed_only_where_it_differs():
    labels = np.arange(4).repeat([500, 500, 5, 5])
    rows = np.arange(len(labels))
    assert "accuracy is 50.0 (the mean recall)" in str(Accuracy.of(labels, labels % 2, rows))
    assert "mean" not in str(Accuracy.of(labels, labels, rows))
