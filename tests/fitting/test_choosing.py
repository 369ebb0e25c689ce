"""What `fit` chooses by cross-validation, against scikit-learn refitted for each photograph."""

import numpy as np
import pytest
import torch
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from part_mm.fitting import choosing
from part_mm.fitting.solving import Standardised, solve

LABELS = torch.arange(60) % 3
ALONE = torch.arange(60)  # Each photograph is a group of its own.


def embeddings(seed, noise, channels=40):
    random = torch.Generator().manual_seed(seed)
    centres = torch.randn(3, channels, generator=random)
    return centres[LABELS] + noise * torch.randn(len(LABELS), channels, generator=random)


def least_log_loss(features, penalty):
    scores = cross_val_predict(Ridge(penalty), features, np.eye(3)[LABELS], cv=LeaveOneOut())
    return minimize_scalar(lambda scale: log_loss(LABELS, softmax(scale * scores, 1)), bounds=(1, 300)).fun


def test_the_penalty_has_the_least_held_out_log_loss():
    backbones = {"only": embeddings(seed=0, noise=4)}
    features = Standardised.of(backbones).features.numpy()
    losses = {penalty: least_log_loss(features, penalty) for penalty in choosing.PENALTIES}
    assert max(losses.values()) > min(losses.values()) + 0.1
    chosen = solve(backbones, LABELS, ALONE, 3).hyperparameters.penalty
    assert losses[chosen] == pytest.approx(min(losses.values()), abs=0.005)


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
