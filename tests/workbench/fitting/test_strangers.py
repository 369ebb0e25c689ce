from unittest.mock import patch

import numpy as np
import torch
from scipy.linalg import orth
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

from part_mm.evaluation.discriminant import Moments
from part_mm.workbench.evaluation.cross_validation import make_folds
from part_mm.workbench.evaluation.familiarity import log_distance, spread_of
from part_mm.workbench.fitting.strangers import fit_familiarity


def without_the_span(moments):
    with patch("part_mm.workbench.evaluation.familiarity.SPAN_WEIGHT", 0):
        return spread_of(moments)


def test_the_distance_is_the_plain_one_plus_a_weight_on_that_in_the_span():
    labels = torch.arange(60) % 4
    known, new = torch.randn(4, 20)[labels] + torch.randn(60, 20) @ torch.randn(20, 20), 3 * torch.randn(9, 20)
    moments = Moments.of(known, labels, 4)
    plain = without_the_span(moments)
    points, centres = (new @ plain.whitening).numpy(), plain.centres.numpy()
    span = orth((centres[1:] - centres[0]).T)
    squares = cdist(points, centres) ** 2 + 0.1 * 20 / 3 * cdist(points @ span, centres @ span) ** 2
    np.testing.assert_allclose(log_distance(new, spread_of(moments)), np.log(squares.min(1)), atol=1e-3)


def test_a_look_alike_stranger_stands_out_and_so_does_a_thing_unlike_every_class():
    """Classes differ in 12 channels of 200, and every photograph has a noise level of its own in the others."""
    centres = torch.cat([1.5 * torch.randn(12, 12), torch.zeros(12, 188)], 1)

    def photographs(labels):
        noise = torch.randn(len(labels), 200)
        noise[:, 12:] *= 0.7 + 0.6 * torch.rand(len(labels), 1)
        return centres[labels] + noise

    labels = torch.arange(320) % 8
    training = photographs(labels)
    chosen = fit_familiarity(training, [200], labels, 8, make_folds(labels, torch.arange(320))).spread

    def auroc(strangers, spread):
        distances = log_distance(torch.cat([photographs(labels), strangers]), spread)
        return roc_auc_score([0] * len(labels) + [1] * len(strangers), distances)

    look_alikes = photographs(8 + labels % 4)
    assert auroc(look_alikes, chosen) > auroc(look_alikes, without_the_span(Moments.of(training, labels, 8))) + 0.05
    assert auroc(photographs(labels) + 3 * torch.randn(320, 200), chosen) > 0.99
