"""Each closed form against fitting again by brute force."""

import numpy as np
import pytest
import sklearn.linear_model
import torch
from scipy.spatial.distance import mahalanobis
from scipy.special import softmax

from part_mm.datasets.groups.evidence import connect
from part_mm.workbench.evaluation.cross_validation import Answers, cross_validate, make_folds
from part_mm.workbench.evaluation.familiarity import SHRINKAGE, familiarity, fit_familiarity, log_distance
from part_mm.workbench.fitting.solving import solve
from part_mm.workbench.recognizers.likeness import Scenes, alike_sets
from tests.reference import held_out_logits


def blobs(counts, width=12, spread=1.0, seed=0):
    random = torch.Generator().manual_seed(seed)
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    centres = torch.randn(len(counts), width, generator=torch.Generator().manual_seed(99))
    return centres[labels] + spread * torch.randn(len(labels), width, generator=random), labels


@pytest.mark.parametrize("width", [6, 80])
def test_cross_validation_equals_fitting_again_without_each_fold(width):
    features, labels = blobs([9, 30, 60], width, spread=3.0)
    groups = torch.arange(99) // 3
    groups[60:70] = 0  # a group of two classes
    folds = make_folds(labels, groups)
    assert sorted(torch.cat([fold.evaluated for fold in folds]).tolist()) == list(range(99))
    for fold in folds:
        assert torch.isin(groups, groups[fold.left_out]).sum() == len(fold.left_out)

    expected = held_out_logits(features.double().numpy(), labels.numpy(), folds, 0.3)
    answers = cross_validate(features, labels, 3, groups, 0.3)
    assert answers.predicted.tolist() == expected.argmax(1).tolist() != labels.tolist()
    np.testing.assert_allclose(answers.score, softmax(expected, 1).max(1), atol=1e-4)


def test_a_group_that_holds_most_of_its_class_is_learned_and_not_judged():
    (features, labels), (new, new_labels) = (blobs([200] * 5, 64, 3.5, seed) for seed in (0, 1))
    is_in_the_burst = torch.arange(1000) % 200 < 170
    solution = solve(dict(only=features), labels, torch.where(is_in_the_burst, labels, 5 + torch.arange(1000)), 5)
    predicted = solution.cross_validated.predicted
    assert ((predicted < 0) == is_in_the_burst).all()
    true = (solution.head(solution.neck((new,))).argmax(1) == new_labels).float().mean()
    assert (predicted == labels)[~is_in_the_burst].float().mean() == pytest.approx(true.item(), abs=0.06)


def test_one_burst_a_class_has_no_score_even_beside_a_few_more_of_its_frames():
    features, labels = blobs([12] * 4)
    for in_the_burst in 12, 10:
        groups = torch.where(torch.arange(48) % 12 < in_the_burst, labels, 4 + torch.arange(48))
        solution = solve(dict(only=features.clone()), labels, groups, 4, copies=torch.arange(48))
        assert (solution.cross_validated.predicted.max(), solution.is_validated) == (-1, True)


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
    groups, evidence = connect(150, {"likeness": alike_sets([Scenes(features.numpy())], labels.numpy())})
    assert (groups.tolist(), evidence) == (np.arange(30).repeat(5).tolist(), ["likeness"])
    alone, together = (
        (solve(dict(a=features.clone()), labels, g, 3).cross_validated.predicted == labels).float().mean()
        for g in (torch.arange(150), torch.from_numpy(groups))
    )
    assert (alone > 0.95, together < 0.55) == (True, True)


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_labels_on_bursts_score_chance(seed):
    random = np.random.default_rng(seed)
    features = np.float32(random.normal(size=(60, 100)).repeat(8, 0) + 0.1 * random.normal(size=(480, 100)))
    labels = random.permutation(480) % 4
    groups = connect(480, {"likeness": alike_sets([Scenes(features, 0.92)], labels)}).numbers
    solution = solve(dict(only=torch.from_numpy(features)), torch.from_numpy(labels), torch.from_numpy(groups), 4)
    assert np.mean(solution.cross_validated.predicted.numpy() == labels) == pytest.approx(0.25, abs=0.06)


def test_familiarity_is_mahalanobis_and_keeps_95_percent_of_new_known_photographs(monkeypatch):
    monkeypatch.setattr("part_mm.workbench.evaluation.familiarity.SPAN_WEIGHT", 0)
    (features, labels), (new, _) = blobs([150] * 4), blobs([500] * 4, seed=1)
    spread, scale, distances = fit_familiarity(features, labels, 4, make_folds(labels, torch.arange(600)))
    means = np.array([features[labels == k].mean(0) for k in range(4)])
    within = np.cov((features.numpy() - means[labels]).T, bias=True)
    inverse = np.linalg.inv(within + SHRINKAGE * within.diagonal().mean() * np.eye(12))
    expected = [min(mahalanobis(x, mean, inverse) for mean in means) ** 2 for x in new[:9].numpy()]
    np.testing.assert_allclose(log_distance(new[:9], spread).exp(), expected, rtol=1e-3)
    assert len(distances) == 600
    assert (familiarity(log_distance(new, spread), scale) >= 0.05).float().mean() == pytest.approx(0.95, abs=0.02)
    assert familiarity(log_distance(new + 3, spread), scale).max() < 0.05


@pytest.mark.parametrize("temperature", [0.7, 1.5])
def test_answers_take_another_temperature_from_their_best_classes_alone(temperature):
    logits, labels = 4 * torch.randn(200, 50), torch.arange(200) % 50
    ours, exact = Answers.of(logits, labels).at_temperature(temperature), Answers.of(logits / temperature, labels)
    torch.testing.assert_close(ours.margin, exact.margin)
    torch.testing.assert_close(ours.score, exact.score, atol=0.04, rtol=0)
    assert not Answers.none_yet(labels, 50).at_temperature(temperature).score.any()
