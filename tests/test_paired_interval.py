import numpy as np
import pytest
from scipy import stats

from paper_tables.paired import paired_difference

PHOTOGRAPHS = 5794  # as in CUB's test split


def as_text(correct):
    return [(row.astype(np.uint8) + ord("0")).tobytes().decode() for row in correct]


def simulated_arm(random, ease, seeds, spread):
    """About 87% are right, mostly the same ones in each run. A seed moves top-1 by about `spread` points."""
    own_ease = ease + random.normal(0, 0.3, len(ease))  # Each method has photographs that suit it.
    luck = random.normal(0, spread / 19, (seeds, 1))
    return as_text(own_ease + luck + random.uniform(-0.6, 0.6, (seeds, len(ease))) > -1.25)


@pytest.mark.parametrize(("seeds", "spread"), [(2, 1), (3, 1), (5, 1), (3, 0), (10, 0.2)])
def test_the_interval_of_two_equal_methods_covers_zero(seeds, spread):
    random, intervals = np.random.default_rng(0), []
    for _ in range(600):
        ease = random.normal(size=PHOTOGRAPHS)
        intervals.append(paired_difference(*(simulated_arm(random, ease, seeds, spread) for _ in range(2))))
    means, lows, highs = np.transpose(intervals)
    assert np.mean((lows <= 0) & (highs >= 0)) >= 0.93
    # Nor is it wider than the t quantile of so few seeds makes it.
    assert np.median(highs - means) < 1.1 * stats.t.ppf(0.975, seeds - 1) * means.std()


def test_arms_with_the_same_answers_seed_by_seed_differ_by_exactly_zero():
    runs = as_text(np.random.default_rng(0).random((3, 200)) < np.array([[0.6], [0.7], [0.9]]))
    assert paired_difference(runs, runs) == (0, 0, 0)
    assert paired_difference(runs, runs[::-1]).high > 10
    with pytest.raises(ValueError, match="pair up"):
        paired_difference(runs, runs[:1])


def test_with_one_seed_it_is_the_paired_t_interval_over_photographs():
    a, b = np.random.default_rng(0).random((2, 300)) < np.array([[0.8], [0.7]])
    expected = stats.ttest_rel(100.0 * a, 100.0 * b).confidence_interval()
    assert paired_difference(as_text([a]), as_text([b]))[1:] == pytest.approx(tuple(expected))


def test_where_only_the_seeds_vary_it_is_the_paired_t_interval_over_seeds():
    a = np.array([np.roll(np.arange(1000) < count, 300 * seed) for seed, count in enumerate([20, 26, 35])])
    b = np.zeros_like(a)
    expected = stats.ttest_rel(100 * a.mean(1), 100 * b.mean(1)).confidence_interval()
    assert paired_difference(as_text(a), as_text(b))[1:] == pytest.approx(tuple(expected))
