from unittest.mock import patch

import numpy as np
import torch
from scipy.linalg import orth
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

from part_mm.evaluation.discriminant import Moments
from part_mm.workbench.evaluation.familiarity import log_distance, spread_of


def with_span_weight(moments, weight):
    with patch("part_mm.workbench.evaluation.familiarity.SPAN_WEIGHT", weight):
        return spread_of(moments)


def test_the_distance_is_the_plain_one_plus_a_weight_on_that_in_the_span():
    labels = torch.arange(60) % 4
    known, new = torch.randn(4, 20)[labels] + torch.randn(60, 20) @ torch.randn(20, 20), 3 * torch.randn(9, 20)
    moments = Moments.of(known, labels, 4)
    plain = with_span_weight(moments, 0)
    points, centres = (new @ plain.whitening).numpy(), plain.centres.numpy()
    span = orth((centres[1:] - centres[0]).T)
    squares = cdist(points, centres) ** 2 + 0.02 * 20 / 3 * cdist(points @ span, centres @ span) ** 2
    np.testing.assert_allclose(log_distance(new, spread_of(moments)), np.log(squares.min(1)), atol=1e-3)


def test_the_span_helps_with_look_alikes_and_hides_no_stranger_that_lies_outside_it():
    """Classes differ in 6 channels of 400."""
    centres = torch.cat([3 * torch.randn(12, 6), torch.zeros(12, 394)], 1)
    labels = torch.arange(600) % 6
    training, known, look_alikes = (centres[rows] + torch.randn(600, 400) for rows in (labels, labels, 6 + labels))
    outside = centres[labels] + 1.15 * torch.randn(600, 400)
    outside[:, :6] = known[:, :6]

    def auroc(strangers, spread):
        return roc_auc_score([0] * 600 + [1] * 600, log_distance(torch.cat([known, strangers]), spread))

    moments = Moments.of(training, labels, 6)
    assert auroc(look_alikes, spread_of(moments)) > auroc(look_alikes, with_span_weight(moments, 0)) + 0.05
    assert auroc(outside, spread_of(moments)) > 0.98 > 0.8 > auroc(outside, with_span_weight(moments, 1))
