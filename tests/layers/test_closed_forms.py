"""Each closed form against fitting again by brute force."""

import numpy as np
import pytest
import sklearn.linear_model
import torch
from scipy.spatial.distance import mahalanobis

from part_mm.datasets.bursts import find_groups
from part_mm.evaluation.cross_validation import can_be_judged
from part_mm.fitting.solving import solve
from part_mm.layers.familiarity import SHRINKAGE, familiarity, fit_familiarity, log_distance
from part_mm.layers.ridge import Ridge


def blobs(counts, width=12, spread=1.0, seed=0):
    random = torch.Generator().manual_seed(seed)
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    centres = torch.randn(len(counts), width, generator=torch.Generator().manual_seed(99))
    return centres[labels] + spread * torch.randn(len(labels), width, generator=random), labels


def refitted(x, labels, rows, penalty):
    weights = len(labels) / (3 * np.bincount(labels)[labels])
    return sklearn.linear_model.Ridge(penalty).fit(x[rows], np.eye(3)[labels][rows], weights[rows])


@pytest.mark.parametrize("width", [6, 200])
def test_leaving_out_a_group_equals_fitting_without_it(width):
    features, labels = blobs([4, 30, 260], width)
    scale = torch.rand(width).double() * (torch.arange(width) % 3 > 0)
    groups = [
        torch.tensor([0]),
        torch.tensor([1, 5, 40]),
        torch.arange(6, 20),
        torch.arange(50, 280),
    ]  # The last is solved anew.
    ridge, x = Ridge(features, labels, 3), (features * scale).numpy()
    found = {
        int(row): scores[:, i]
        for rows, scores in ridge.held_out(groups, scale, [0.1, 5.0])
        for i, row in enumerate(rows)
    }
    for p, penalty in enumerate([0.1, 5.0]):
        for group in groups:
            expected = refitted(x, labels.numpy(), np.setdiff1d(np.arange(294), group), penalty).predict(
                x[group.numpy()]
            )
            np.testing.assert_allclose([found[int(row)][p] for row in group], expected, atol=1e-6)
    weight, bias = ridge.solve(scale, 5.0)
    np.testing.assert_allclose(
        features.double() @ weight.T + bias, refitted(x, labels.numpy(), slice(None), 5.0).predict(x), atol=1e-6
    )


def solved(embeddings, labels, **more):
    solution = solve(
        {name: each.clone() for name, each in embeddings.items()},
        labels,
        torch.arange(len(labels)),
        int(labels.max()) + 1,
        **more,
    )
    return solution, lambda *new: solution.head(solution.neck(new)).detach()


def test_a_backbone_that_adds_nothing_is_left_out_and_the_score_comes_true():
    (good, labels), (new, new_labels) = (blobs([200] * 4, spread=2.0, seed=seed) for seed in (0, 1))
    solution, logits = solved(dict(noise=torch.randn(800, 20), good=good), labels)
    assert solution.blend == dict(noise=0, good=1)
    scores, predicted = logits(new).softmax(1).max(1)
    accuracy = (predicted == new_labels).float().mean().item()
    assert 0.5 < accuracy < 0.95
    assert (solution.cross_validated.predicted == labels).float().mean() == pytest.approx(accuracy, abs=0.04)
    assert scores.mean() == pytest.approx(accuracy, abs=0.04)


def test_two_backbones_that_each_know_half_are_blended():
    labels = torch.arange(4).repeat(30)
    halves = [torch.eye(8)[side] + 0.2 * torch.randn(120, 8) for side in (labels // 2, labels % 2)]
    solution, logits = solved(dict(zip("ab", halves, strict=True)), labels)
    assert all(solution.blend.values())
    assert (logits(*halves).argmax(1) == labels).float().mean() > 0.95


def test_a_rare_class_counts_as_much_as_a_common_one():
    (features, labels), (new, new_labels) = blobs([15, 900], spread=2.0), blobs([500, 500], spread=2.0, seed=1)
    right = solved(dict(only=features), labels)[1](new).argmax(1) == new_labels
    unweighted = sklearn.linear_model.RidgeClassifier().fit(features, labels).predict(new[:500]) == 0
    assert unweighted.mean() < 0.1
    assert min(right[:500].float().mean(), right[500:].float().mean()) > 0.6


@pytest.mark.parametrize("true_names", [True, False])
def test_names_are_used_only_as_far_as_they_help(true_names):
    (features, labels), (new, new_labels) = (blobs([n] * 8, 64, 4.0, seed) for seed, n in ((0, 4), (1, 60)))
    names = blobs([1] * 8, 64, 0.0)[0].roll(0 if true_names else 1, 0)
    without, with_names = (
        (solved(dict(only=features), labels, names=each)[1](new).argmax(1) == new_labels).float().mean().item()
        for each in (None, dict(only=names))
    )
    assert with_names > without + 0.15 if true_names else with_names == pytest.approx(without, abs=0.05)


def test_bursts_flatter_a_score_unless_they_are_left_out_whole():
    shots, labels = torch.randn(30, 200), torch.arange(3).repeat_interleave(50)  # The labels mean nothing.
    features = shots.repeat_interleave(5, 0) + 0.05 * torch.randn(150, 200)
    groups, evidence = find_groups(labels.numpy(), [], [None] * 150, np.full(150, np.nan), [features.numpy()])
    assert (groups.tolist(), evidence) == (np.arange(30).repeat(5).tolist(), ["likeness"])
    alone, together = (
        (solve(dict(a=features.clone()), labels, g, 3).cross_validated.predicted == labels).float().mean()
        for g in (torch.arange(150), torch.from_numpy(groups))
    )
    assert (alone > 0.95, together < 0.55) == (True, True)


def test_groups_by_column_by_time_and_by_copy():
    labels, scenes = np.array([0, 0, 0, 0, 0, 1, 1, 1]), [np.random.default_rng(0).normal(size=(8, 99))]
    times = np.array([0, 4, 500, 501, 900, 0, 5, 10.0])  # The second class is one unbroken run, as on a belt.
    groups, _ = find_groups(labels, [[4, 7]], [None, None, "a", "b", None, None, None, None], times, scenes)
    assert {frozenset(np.flatnonzero(groups == g)) for g in groups} == set(
        map(frozenset, [{0, 1}, {2}, {3}, {4, 7}, {5}, {6}])
    )
    assert can_be_judged(torch.tensor([0, 0, 1, 1]), torch.tensor([0, 0, 1, 2])).tolist() == [
        False,
        False,
        True,
        True,
    ]


def test_familiarity_is_mahalanobis_and_keeps_95_percent_of_new_known_photographs():
    (features, labels), (new, _) = blobs([150] * 4), blobs([500] * 4, seed=1)
    spread, scale, placed = fit_familiarity(features, labels, torch.arange(600), 4)
    means = np.array([features[labels == k].mean(0) for k in range(4)])
    within = np.cov((features.numpy() - means[labels]).T, bias=True)
    inverse = np.linalg.inv(within + SHRINKAGE * within.diagonal().mean() * np.eye(12))
    expected = [min(mahalanobis(x, mean, inverse) for mean in means) ** 2 for x in new[:9].numpy()]
    np.testing.assert_allclose(log_distance(new[:9], spread).exp(), expected, rtol=1e-3)
    assert placed
    assert (familiarity(log_distance(new, spread), scale) >= 0.05).float().mean() == pytest.approx(0.95, abs=0.02)
    assert familiarity(log_distance(new + 3, spread), scale).max() < 0.05
