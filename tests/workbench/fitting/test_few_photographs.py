"""Classes with one photograph, or with a name alone, on synthetic embeddings."""

import pytest
import torch
import torch.nn.functional as F

from part_mm.workbench.fitting.solving import solve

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
