import math

import torch

from part_mm.evaluation.wrong_labels import unseen_margins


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
        assert [margin for _, margin in unseen_margins(clusters(labels, 8), labels, 2)] == [math.inf] * count
