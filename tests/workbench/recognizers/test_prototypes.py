"""Prototype parts and their shares, on made-up tokens and margins."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from part_mm.evaluation.part_protocol import locate, protocol_scores
from part_mm.workbench.explanation.field_marks import judge_part
from part_mm.workbench.explanation.regions import share_out
from part_mm.workbench.recognizers.part_maps import cleaned
from part_mm.workbench.recognizers.prototypes import STEADY, fit_prototypes, grid_labels, part_scores, steadiness


def scenes(twigs=0, strewn=False):
    """Objects of three stacked parts, each in one of four classes. Gives tokens, attention and the true parts."""
    random, truth = np.random.default_rng(0), np.zeros((40, 16, 16), int)
    for grid in truth:
        grid[random.integers(1, 15, twigs), random.integers(1, 15, twigs)] = 4
        top, left = random.integers(1, 9, 2)
        grid[top : top + 6, left : left + 6] = np.arange(1, 4).repeat(2)[:, None]
        if strewn:
            grid[1:-1, 1:-1] = random.permutation(grid[1:-1, 1:-1].ravel()).reshape(14, 14)
    kinds, looks = torch.from_numpy(truth).flatten(1), torch.randn(10, 48)
    its_class = 2 * looks[5 + torch.arange(40) % 4, None] * ((kinds > 0) & (kinds < 4))[..., None]
    tokens = looks[kinds] + its_class + looks[9] * (kinds > 0)[..., None] + 0.1 * torch.randn(40, 256, 48)
    attention = (kinds > 0) + 0.1 * torch.rand(40, 256)
    return F.normalize(tokens, dim=2), attention / attention.sum(1, keepdim=True), truth


def test_prototypes_find_parts_and_not_classes():
    tokens, attention, truth = scenes()
    labels = grid_labels(tokens, attention, fit_prototypes(tokens, attention, 3))
    assert np.array_equal(labels, truth)
    assert steadiness(labels) == 1


def test_parts_that_are_strewn_are_not_steady():
    tokens, attention, _ = scenes(strewn=True)
    assert steadiness(grid_labels(tokens, attention, fit_prototypes(tokens, attention, 3))) < STEADY


def test_scores_are_cosines_after_the_objects_mean_is_taken_off():
    tokens, attention, truth = scenes()
    prototypes, on_object = fit_prototypes(tokens, attention, 3), truth[0].ravel() > 0
    mean = np.average(tokens[0][on_object], 0, weights=attention[0][on_object] ** 0.75)
    cell = tokens[0, 5 * 16 + 7].numpy() - mean
    expected = [cell @ centre / np.linalg.norm(cell) for centre in prototypes.centres.numpy()]
    np.testing.assert_allclose(part_scores(tokens, attention, prototypes)[0, 1:, 5, 7], expected, atol=1e-5)


def test_specks_go_and_holes_fill():
    scores = -np.ones((32, 32), np.float32)
    scores[8:24, 8:24] = scores[2, 2] = 1
    scores[13:19, 13:19] = -1
    assert np.array_equal(np.argwhere(cleaned(scores) > 0), np.argwhere(np.pad(np.ones((16, 16)), 8)))


def test_shares_sum_to_the_margin_and_keep_the_measured_signs_and_order():
    random = np.random.default_rng(0)
    for _ in range(200):
        margin, lost = 3 * random.normal(), np.append(random.normal(size=8), [0, 1, -1])
        shares = share_out(margin, margin - lost)
        assert shares.sum() == pytest.approx(margin)
        assert np.array_equal(np.sign(shares), np.sign(lost))
        assert np.array_equal(shares.argsort(), lost.argsort())
        np.testing.assert_allclose(share_out(-margin, lost - margin), -shares)
        np.testing.assert_allclose(share_out(lost.sum(), lost.sum() - lost), lost, atol=1e-12)  # where effects add up
    assert share_out(2.0, np.array([2.0, 2.0])).tolist() == [1, 1]


def test_a_part_that_holds_nothing_seldom_tells_and_one_that_differs_does():
    random, sides = np.random.default_rng(0), np.arange(40) % 2

    def tells(looks, groups=None):
        return judge_part(looks, sides, np.arange(40) if groups is None else groups, 8).tells

    assert sum(tells(random.normal(size=(40, 30))) for _ in range(50)) <= 1
    assert tells(random.normal(size=(40, 30)) + sides[:, None])
    bursts = np.arange(40) % 10  # Each has a look of its own, and the classes have none.
    looks = random.normal(size=(10, 30))[bursts] + 0.01 * random.normal(size=(40, 30))
    assert (tells(looks), tells(looks, bursts)) == (True, False)


def test_the_protocol_on_parts_that_lie_on_the_keypoints_and_on_parts_that_miss():
    random, exact, missed = np.random.default_rng(0), [], []
    for _ in range(30):
        cells, scores = np.column_stack([random.integers(1, 15, 3), [2, 7, 12]]), np.zeros((4, 16, 16))
        scores[0] = 0.5
        scores[[1, 2, 3], cells[:, 1], cells[:, 0]] = 1
        points = np.column_stack([(cells + 0.5) / 16, [4, 5, 6]])
        exact.append(locate(scores, points))
        missed.append(locate(scores, points + np.array([0, 2 / 16, 0])))
    found = protocol_scores(exact[:20], exact[20:])
    assert found == pytest.approx(dict(nmi=100, ari=100, keypoint_error=0, keypoints_on_background=0), abs=1e-3)
    found = protocol_scores(exact[:20], missed[20:])
    assert found == pytest.approx(dict(nmi=0, ari=0, keypoint_error=12.5, keypoints_on_background=100), abs=1e-3)
