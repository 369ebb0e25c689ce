import math

import numpy as np
import pytest
import torch

from part_mm.workbench.evaluation.cross_validation import cross_validate, make_folds
from part_mm.workbench.evaluation.label_margins import margins_with_and_without_burst, unseen_margins
from tests.reference import held_out_logits


def clusters(labels, channels):
    random = torch.Generator().manual_seed(0)
    centres = torch.randn(int(labels.max()) + 1, channels, generator=random)
    return centres[labels] + torch.randn(len(labels), channels, generator=random)


def test_wrong_labels_are_found_where_a_classifier_could_memorise_them():
    truth = torch.arange(60) % 4
    labels = truth.clone()
    labels[[5, 22]] = torch.tensor([3, 0])
    judged = unseen_margins(clusters(truth, channels=200), labels, 4)
    assert {i: rival for i, (rival, margin) in enumerate(judged) if margin < 0} == {5: 1, 22: 2}


def test_an_only_image_is_not_doubted_and_an_absent_class_is_no_rival():
    labels = torch.tensor([0, 1] * 6 + [3])
    judged = unseen_margins(clusters(labels, channels=50), labels, 5)
    assert judged[-1][1] == math.inf
    assert {rival for rival, _ in judged[:-1]} <= {0, 1, 3}


def test_one_class_or_one_image_gives_no_doubt():
    for count in 1, 3:
        labels = torch.zeros(count, dtype=torch.long)
        assert [margin > 0 for _, margin in unseen_margins(clusters(labels, 8), labels, 2)] == [True] * count


def test_fits_margin_is_the_mean_of_leaving_out_the_burst_and_the_photograph_alone():
    bursts = torch.arange(36) // 3
    labels = bursts % 3
    features = 0.3 * clusters(labels, channels=20) + clusters(bursts, channels=20)

    def refitted_margins(groups):
        logits = held_out_logits(features.double().numpy(), labels.numpy(), make_folds(labels, groups), 0.5)
        return logits[np.arange(36), labels] - np.where(np.eye(3)[labels], -np.inf, logits).max(1)

    without_burst = refitted_margins(bursts)
    alone = refitted_margins(torch.arange(36))
    assert np.abs(without_burst - alone).mean() > 0.3

    judged = margins_with_and_without_burst(features, labels, 3, cross_validate(features, labels, 3, bursts, 0.5))
    assert [margin for _, margin in judged] == pytest.approx((without_burst + alone) / 2, abs=1e-3)
