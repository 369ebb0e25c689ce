import copy

import pytest
import torch
import torch.nn.functional as F

from part_mm import PartError, load_model
from part_mm.layers.views import crop_to_boxes, hide_masks
from tests import reference
from tests.helpers import quick_train, samples, small_model

VIEWS = {"model.type": "PartViewClassifier"}


@pytest.mark.parametrize(
    ("box", "rows", "cols"),
    [
        ([2, 1, 5, 2], (8, 24), (16, 48)),  # just large enough
        ([4, 1, 5, 2], (8, 24), (24, 56)),  # widened to the image's shape
        ([7, 0, 7, 0], (0, 16), (32, 64)),  # grown, and moved back inside
        ([0, 0, 5, 1], (0, 24), (0, 48)),
        ([0, 0, 7, 3], (0, 32), (0, 64)),
    ],
)
def test_a_crop_is_the_region_round_the_box_enlarged(box, rows, cols):
    images = torch.randn(1, 3, 32, 64)
    expected = F.interpolate(images[..., slice(*rows), slice(*cols)], (32, 64), mode="bilinear")
    actual = crop_to_boxes(images, torch.tensor([box]), (4, 8), min_side=0.5)
    # At its rim, a crop blends with the pixels just outside the region.
    torch.testing.assert_close(actual[..., 1:-1, 1:-1], expected[..., 1:-1, 1:-1], atol=1e-4, rtol=0)


def test_hiding_paints_the_masks_cells_and_nothing_else():
    images, masks = torch.randn(2, 3, 8, 12), torch.zeros(2, 2, 3, dtype=torch.bool)
    masks[0, 1, 2] = masks[1, 0, 1] = True
    expected = images.clone()
    expected[0, :, 4:, 8:] = expected[1, :, :4, 4:8] = 0
    assert torch.equal(hide_masks(images, masks), expected)


@pytest.mark.parametrize("crop_prob", [0, 1])
def test_the_view_loss_is_the_global_classifiers_on_a_view_of_a_discovered_part(crop_prob):
    options = {"model.crop_prob": crop_prob, "model.view_weight": 0.5, "model.head.parts.discovery.num_parts": 1}
    model, images, batch = small_model({**VIEWS, **options}).eval(), torch.randn(4, 3, 64, 64), samples([0, 1, 2, 3])
    torch.nn.init.normal_(model.head.fc.weight)
    loss = model.loss(images, batch)["loss_views"]
    parts = model.head.parts.find(model.extract_feat(images)[0])[1]
    views = (
        crop_to_boxes(images, parts.boxes[:, 0], (8, 8), 0.5) if crop_prob else hide_masks(images, parts.masks[:, 0])
    )
    torch.testing.assert_close(loss, 0.5 * reference.smoothed_cross_entropy(model(views), torch.eye(5)[:4]))


def test_every_part_gets_its_turn():
    model, batch = small_model({**VIEWS, "model.crop_prob": 0}), samples([0] * 200)
    for sample in batch:
        sample.part_masks = torch.eye(4, dtype=torch.bool).view(4, 2, 2)
        sample.part_boxes = torch.zeros(4, 4, dtype=torch.long)
    hidden = (model.second_views(torch.ones(200, 3, 2, 2), batch)[:, 0] == 0).float().mean(0)
    assert hidden.flatten().tolist() == pytest.approx([0.25] * 4, abs=0.1)


@pytest.mark.parametrize("with_cp", [False, True])
def test_the_views_leave_batch_norms_statistics_to_the_whole_images(with_cp):
    model, images = small_model({**VIEWS, "model.backbone.with_cp": with_cp}), torch.randn(4, 3, 32, 32)
    one_pass = copy.deepcopy(model)
    sum(model.loss(images, samples([0, 1, 2, 3])).values()).backward()
    one_pass.extract_feat(images)
    for piece in "backbone", "neck":
        torch.testing.assert_close(getattr(model, piece).state_dict(), getattr(one_pass, piece).state_dict())


def test_a_model_trained_on_views_loads_as_the_stock_classifier(tinted, tmp_path):
    outcome = quick_train(tinted, tmp_path / "run", epochs=3, cfg_options=VIEWS)
    assert outcome.top1 >= 90
    assert type(load_model(outcome.checkpoint)).__name__ == "ImageClassifier"


def test_views_need_parts():
    with pytest.raises(PartError, match="views from parts"):
        small_model({**VIEWS, "model.head.parts": None})
