from itertools import product

import numpy as np
import pytest
from scipy.stats import binom, binomtest

from part_mm.workbench.evaluation.intervals import Accuracy, effective_count, leading


def scored(right, groups):
    return Accuracy.of(np.zeros(len(right), int), np.where(right, 0, 1), groups)


@pytest.mark.parametrize("right", [15, 30])
def test_groups_of_identical_answers_count_once(right):
    accuracy = scored((np.arange(30) < right).repeat(10), np.arange(30).repeat(10))
    expected = binomtest(right, 30).proportion_ci(method="wilson")
    assert [accuracy.low, accuracy.high] == pytest.approx([100 * expected.low, 100 * expected.high], abs=0.01)


def bursts(random, count):
    """Of very unequal sizes."""
    return np.arange(count).repeat(np.ceil(random.lognormal(1, 1.2, count)).astype(int))


CHANCES_OF_GROUPS = {
    "independent": lambda random, share, count: np.full(count, share),
    "alike": lambda random, share, count: random.beta(share, 1 - share, count),
    "as one": lambda random, share, count: random.random(count) < share,
    "lone mistakes and wrong bursts": lambda random, share, count: (random.random(count) < share**0.5) * share**0.5,
}


@pytest.mark.parametrize("kind", CHANCES_OF_GROUPS)
def test_the_interval_covers_the_truth_on_bursts(kind):
    random = np.random.default_rng(0)
    for share, count in product([0.8, 0.9, 0.95, 0.99], [26, 100]):
        covered = []
        for _ in range(400):
            groups = bursts(random, count)
            accuracy = scored(
                random.random(len(groups)) < CHANCES_OF_GROUPS[kind](random, share, count)[groups], groups
            )
            covered.append(accuracy.low <= 100 * share <= accuracy.high)
        assert np.mean(covered) >= 0.93, (share, count)


@pytest.mark.parametrize("count", [10, 17, 30, 100])
def test_the_interval_covers_the_truth_on_single_photographs_near_100(count):
    intervals = [scored(np.arange(count) < right, np.arange(count)) for right in range(count + 1)]
    for share in 0.8, 0.9, 0.95, 0.99:
        covers = [each.low <= 100 * share <= each.high for each in intervals]
        assert binom.pmf(range(count + 1), count, share) @ covers >= 0.93


def test_a_mistake_never_makes_us_clearly_surer():
    random = np.random.default_rng(0)
    for _ in range(40):
        groups = bursts(random, 26)
        order = random.permutation(len(groups))
        lows = [scored(order >= mistakes, groups).low for mistakes in range(len(groups) // 3)]
        assert max(lows - np.minimum.accumulate(lows)) < 0.5

        one_more = scored(np.arange(len(groups) + 1) < len(groups), np.append(groups, 26))
        assert one_more.low < lows[0] + 0.5


def test_many_mistakes_that_ignore_the_groups_show_that_frames_count():
    right = np.random.default_rng(0).random(5000) < 0.8
    assert effective_count(right, np.arange(500).repeat(10)) > 3500


def test_the_mean_over_the_classes_is_printed_only_where_it_differs():
    labels = np.arange(4).repeat([500, 500, 5, 5])
    rows = np.arange(len(labels))
    assert "accuracy is 50.0 (the mean recall)" in str(Accuracy.of(labels, labels % 2, rows))
    assert "mean" not in str(Accuracy.of(labels, labels, rows))


def test_the_leading_interval_does_not_jump_where_the_grouped_figure_takes_the_lead():
    split, grouped = Accuracy(95, 91, 98, 95, 300, 300), Accuracy(75, 68, 81, 75, 300, 60)
    figures, is_grouped = zip(*(leading(split, grouped, in_bursts) for in_bursts in range(40)), strict=True)
    assert (figures[0], figures[-1], is_grouped.index(True)) == (split, grouped, 15)
    assert np.abs(np.diff([(figure.low, figure.high) for figure in figures], axis=0)).max() < 2
    assert all(figure.low < figure.top1 < figure.high for figure in figures)
