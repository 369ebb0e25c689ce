"""Classes with one photograph, or with a name alone, on synthetic embeddings."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.special import softmax
from sklearn.kernel_ridge import KernelRidge

from part_mm.workbench.fitting.solving import solve
from part_mm.workbench.fitting.stacking import names_weights

CLASSES, CHANNELS = 8, 96
CENTRES = torch.randn(CLASSES, CHANNELS, generator=torch.Generator().manual_seed(0))
TEST = torch.arange(800) % CLASSES


def photographs(labels, noise):
    return CENTRES[labels] + noise * torch.randn(len(labels), CHANNELS)


def names(noise):
    return F.normalize(CENTRES + noise * torch.randn(CLASSES, CHANNELS), dim=1) / 4


def is_right(labels, noise, texts=None):
    solution = solve({"x": photographs(labels, noise)}, labels, torch.arange(len(labels)), CLASSES, texts)
    return (solution.head(solution.neck((photographs(TEST, noise),))).argmax(1) == TEST).float()


def test_a_class_of_one_picture_can_win_beside_classes_of_thirty():
    right = is_right(torch.cat([torch.tensor([0]), torch.arange(1, CLASSES).repeat(30)]), noise=2.5)
    assert right[TEST == 0].mean() > 0.6  # Without the allowance for a noisy mean, it is 0.2.
    assert right[TEST != 0].mean() > 0.95


@pytest.mark.parametrize("shots", [1, 2])
@pytest.mark.parametrize("noise_of_names", [0.5, 100], ids=["good names", "names that mean nothing"])
def test_few_photographs_with_names_do_as_well_as_the_better_alone(shots, noise_of_names):
    labels, texts = torch.arange(CLASSES).repeat(shots), names(noise_of_names)
    names_alone = ((photographs(TEST, 3) @ texts.T).argmax(1) == TEST).float().mean()
    photographs_alone, both = (
        torch.stack([is_right(labels, 3, given) for _ in range(6)]).mean() for given in (None, {"x": texts})
    )
    assert abs(names_alone - photographs_alone) > 0.15
    assert both > max(names_alone, photographs_alone) - 0.08


@pytest.mark.parametrize("photographed", [1, 4, 7])
def test_a_class_without_photographs_keeps_its_name(photographed):
    right = is_right(torch.arange(photographed).repeat(10), 2, {"x": names(0.5)})
    assert right[photographed <= TEST].mean() > 0.6
    assert right[photographed > TEST].mean() > 0.9


def learn(embeddings, labels, texts):
    return solve({"x": embeddings}, labels, torch.arange(len(labels)), CLASSES, {"x": texts})


def answers(solution, embeddings):
    return solution.head(solution.neck((embeddings,))).argmax(1)


@pytest.mark.parametrize("count", [1, 5, 20, 40])
def test_every_correction_is_given_back_and_the_rest_do_not_suffer(count):
    """The labelled photographs are all ones that the names get wrong."""
    texts, pool, new = names(2), photographs(TEST, 3), photographs(TEST, 3)
    wrong = ((pool @ texts.T).argmax(1) != TEST).nonzero()[:count, 0]
    solution = learn(pool[wrong], TEST[wrong], texts)
    again = pool[wrong] + 0.1 * torch.randn(count, CHANNELS)  # as from another number format
    assert answers(solution, again).tolist() == TEST[wrong].tolist()
    names_alone = ((new @ texts.T).argmax(1) == TEST).float().mean()
    assert (answers(solution, new) == TEST).float().mean() > names_alone - 0.01


def test_the_correction_is_a_kernel_ridge_regression_on_the_errors_of_the_probabilities():
    labels, texts = torch.arange(5).repeat(3), names(2)
    learned, new = photographs(labels, 3), photographs(TEST[:40], 3)
    solution = learn(learned, labels, texts)

    def before(embeddings):
        (features,) = solution.neck((embeddings,))
        scores = softmax((F.normalize(embeddings) @ names_weights(texts).T).numpy(), 1)
        scores[:, :5] = scores[:, :5].sum(1, keepdims=True) * softmax(solution.head.fc(features)[:, :5].detach(), 1)
        return features, scores

    features, scores = before(learned)
    regression = KernelRidge(alpha=0.1, kernel="rbf", gamma=1).fit(features, np.eye(CLASSES)[labels] - scores)
    features, scores = before(new)
    expected = np.log((scores + regression.predict(features)).clip(0) + 0.2 * scores + 0.001 / CLASSES)
    np.testing.assert_allclose(solution.head((features,)).detach(), expected, atol=5e-3)
    solution.head.divide_logits(2)
    np.testing.assert_allclose(solution.head((features,)).detach(), expected / 2, atol=5e-3)


def test_a_corrected_model_is_not_scored_on_what_it_has_learned_by_heart():
    labels = torch.arange(6).repeat(10)
    meaningless = torch.randn(60, CHANNELS)
    solution = learn(meaningless, labels, names(2))
    assert answers(solution, meaningless).tolist() == labels.tolist()
    for predicted in solution.cross_validated.predicted, solution.held_out_labels:
        assert (predicted.min() >= 0, (predicted == labels).float().mean() < 0.35) == (True, True)
