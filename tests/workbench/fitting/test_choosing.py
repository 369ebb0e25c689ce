"""What `fit` chooses by cross-validation, against a literal discriminant that is refitted for each fold."""

import pytest
import torch
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_sample_weight

from part_mm.workbench.evaluation.cross_validation import make_folds
from part_mm.workbench.fitting import choosing
from part_mm.workbench.fitting.solving import solve
from part_mm.workbench.fitting.stacking import Standardised
from tests.reference import held_out_logits

LABELS = torch.arange(60) % 3
ALONE = torch.arange(60)  # Each photograph is a group of its own.


def embeddings(seed, noise, channels=40):
    random = torch.Generator().manual_seed(seed)
    centres = torch.randn(3, channels, generator=random)
    return centres[LABELS] + noise * torch.randn(len(LABELS), channels, generator=random)


def least_log_loss(features, shrinkage):
    logits = held_out_logits(features, LABELS.numpy(), make_folds(LABELS, ALONE), shrinkage)
    return minimize_scalar(lambda scale: log_loss(LABELS, softmax(scale * logits, 1)), bounds=(0.05, 30)).fun


@pytest.mark.parametrize("shared_noise", [0, 30])
def test_the_shrinkage_has_the_least_held_out_log_loss(shared_noise):
    """Noise that all channels share calls for little shrinkage, and noise of their own for much."""
    backbones = {
        "only": embeddings(seed=0, noise=3, channels=30) + shared_noise * torch.randn(60, 1) + 50 * torch.randn(30)
    }
    features = Standardised.of(backbones).features.double().numpy()
    losses = {shrinkage: least_log_loss(features, shrinkage) for shrinkage in choosing.SHRINKAGES}
    assert max(losses.values()) > min(losses.values()) + 0.05
    chosen = solve(backbones, LABELS, ALONE, 3).hyperparameters.shrinkages["only"]
    assert losses[chosen] == pytest.approx(min(losses.values()), abs=0.01)


def test_the_stack_is_calibrated_as_if_every_class_were_as_common():
    """The common class is easy and the rare one hard, so an unweighted loss would ask for much surer scores."""
    labels = torch.tensor([0] * 570 + [1] * 30)
    margins = torch.where(labels == 0, 3.0, 0.5) + torch.randn(600)
    logits = torch.stack([margins * (labels == 0), margins * (labels == 1)], 1)

    def best(weights):
        def loss(factor):
            return log_loss(labels, softmax(factor * logits.double().numpy(), 1), sample_weight=weights)

        return minimize_scalar(loss, bounds=(0.05, 30)).x

    balanced = best(compute_sample_weight("balanced", labels.numpy()))
    assert best(None) > 1.3 * balanced
    assert choosing._calibrate([logits], [0.05], labels).factors[0] == pytest.approx(balanced, rel=0.05)


def test_where_both_backbones_are_always_right_the_one_that_carries_over_to_other_shoots_is_kept(monkeypatch):
    """Each class has two shoots. The cheap backbone tells every shoot apart, and sees nothing that they share."""
    shoots = torch.arange(60) % 6
    cheap = torch.randn(6, 40)[shoots] + 0.1 * torch.randn(60, 40)
    backbones = dict(cheap=cheap, dear=embeddings(seed=0, noise=0.7))
    assert "dear" in solve(backbones, LABELS, ALONE, 3).used_backbones
    monkeypatch.setattr(choosing, "TOO_EASY", 2)
    assert solve(backbones, LABELS, ALONE, 3).used_backbones == ["cheap"]


def test_a_second_backbone_is_run_only_if_it_saves_enough(monkeypatch):
    cheap = embeddings(seed=0, noise=4)
    almost_the_same = cheap + 0.01 * embeddings(seed=1, noise=0)
    independent = embeddings(seed=2, noise=4)

    def used_beside(second):
        return solve({"cheap": cheap, "dear": second}, LABELS, ALONE, 3).used_backbones

    assert used_beside(independent) == ["cheap", "dear"]
    assert used_beside(almost_the_same) == ["cheap"]
    monkeypatch.setattr(choosing, "WORTH_RUNNING", 0)
    assert "dear" in used_beside(almost_the_same)  # So it was the price that ruled it out.
