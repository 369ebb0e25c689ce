"""A promise of precision holds with the confidence that it states."""

import json

import numpy as np
import pytest
from scipy.stats import binomtest

from part_mm import PartError
from part_mm.workbench.evaluation.acceptance import HeldOutAnswers, choose_threshold, precision_curve, widest_reaching


def calibrated(count, seed, frames=1):
    """Scores that are uniform from 0.5 to 1. Above a threshold t, the true precision is (1 + t) / 2."""
    random = np.random.default_rng(seed)
    scores = random.uniform(0.5, 1, count)
    right = random.uniform(size=count) < scores
    return HeldOutAnswers(*(np.repeat(each, frames) for each in (scores, right, np.arange(count))))


def test_the_curve_has_the_exact_bounds():
    answers = calibrated(60, seed=1)
    for point in precision_curve(answers):
        right = answers.right[answers.scores >= point.threshold]
        exact = binomtest(int(right.sum()), len(right)).proportion_ci(0.9)
        assert (point.low, point.high) == pytest.approx(tuple(exact))


def test_a_precision_just_out_of_reach_is_granted_in_under_5_percent_of_draws():
    granted = by_any_one_bound = 0
    for seed in range(200):
        random = np.random.default_rng(seed)
        curve = precision_curve(
            HeldOutAnswers(random.uniform(size=400), random.uniform(size=400) < 0.895, np.arange(400))
        )
        granted += widest_reaching(curve, 0.9) is not None
        by_any_one_bound += any(point.low >= 0.9 for point in curve)
    assert granted <= 10 < by_any_one_bound


@pytest.mark.parametrize("frames", [1, 8])
def test_a_threshold_is_seldom_too_low_even_on_bursts_and_is_still_useful(frames):
    thresholds = np.array([choose_threshold(calibrated(400, seed, frames), 0.8).threshold for seed in range(40)])
    assert ((1 + thresholds) / 2 < 0.8).sum() <= 4
    assert np.median(thresholds) < 0.72  # The best possible is 0.6.


def test_sure_mistakes_at_the_top_do_not_end_the_search():
    right = np.arange(1000) >= 5
    assert choose_threshold(HeldOutAnswers(np.linspace(1, 0.5, 1000), right, np.arange(1000)), 0.95).coverage == 1


def test_too_few_held_out_photographs_are_refused_with_the_number_needed():
    def all_right(count, frames=1):
        scores = np.linspace(0.5, 1, count * frames)
        return HeldOutAnswers(scores, np.ones(count * frames, bool), np.arange(count).repeat(frames))

    assert choose_threshold(all_right(59), 0.95).coverage == 1
    with pytest.raises(PartError, match=r"only on 59 or more .* has 580, in 58 groups.* at least 1 more group\."):
        choose_threshold(all_right(58, frames=10), 0.95)
    with pytest.raises(PartError, match=r"has 56. That takes at least 3 more"):
        choose_threshold(all_right(56), 0.95)
    with pytest.raises(PartError, match=r"has 200. They count as 3, since"):
        choose_threshold(all_right(200)._replace(groups=np.arange(200).clip(100)), 0.95)
    with pytest.raises(PartError, match="has 0"):
        choose_threshold(HeldOutAnswers.from_dict(all_right(0).as_dict()), 0.5)


def test_a_test_split_refutes_a_promise_and_moves_no_threshold():
    answers = calibrated(400, seed=0)
    alike = answers._replace(test_scores=np.full(20, 0.99), test_right=np.arange(20) < 16)
    assert choose_threshold(alike, 0.85) == choose_threshold(answers, 0.85)
    unlike = HeldOutAnswers.from_dict(json.loads(json.dumps(alike._replace(test_right=np.arange(20) < 12).as_dict())))
    for held_out, precision, cause in (unlike, 0.85, "of the 20 test .* 12 are right"), (answers, 0.99, "No threshold"):
        with pytest.raises(PartError, match=cause) as refusal:
            choose_threshold(held_out, precision)
        offered = float(str(refusal.value).partition("`--precision ")[2].removesuffix("`."))
        assert 0.7 < offered == choose_threshold(held_out, offered).low


def with_val(right, val_right):
    """All have one score."""
    count = len(right) + len(val_right)
    is_val = np.arange(count) >= len(right)
    answers = HeldOutAnswers(np.ones(count), np.append(right, val_right), np.arange(count), "pooled", is_val=is_val)
    return HeldOutAnswers.from_dict(json.loads(json.dumps(answers.as_dict())))


def test_val_adds_to_the_other_answers_and_removes_a_promise_only_by_refuting_it():
    assert choose_threshold(with_val(np.ones(40, bool), np.ones(21, bool)), 0.95).among == "61 pooled"
    assert choose_threshold(with_val(np.ones(60, bool), np.arange(21) < 19), 0.95).among == "60 cross-validated"
    with pytest.raises(PartError, match=r"val split refutes .* of the 21 val .* 15 are right"):
        choose_threshold(with_val(np.ones(1000, bool), np.arange(21) < 15), 0.95)
