import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from part_mm import load_model, predict
from part_mm.workbench.explanation.activation import activation_maps
from part_mm.workbench.explanation.attribution import Attribution
from part_mm.workbench.explanation.evidence import weigh_evidence
from part_mm.workbench.pages.activation import draw_panels
from part_mm.workbench.recognizers.loading import recognizer_for
from tests.helpers import edited, photo, small_model, write_photos


def test_without_a_transformer_the_map_is_the_class_activation_map():
    model, image = small_model({"model.neck.num_layers": 0}).eval(), torch.randn(1, 3, 32, 48)
    features = model.backbone(image)[0][0]
    weights = model.head.fc.weight[2] / (model.neck.norm.running_var + 1e-5).sqrt()
    maps = Attribution(model, image).channel_maps(torch.eye(5)[2])
    torch.testing.assert_close(maps * features[0].numel(), weights[:, None, None] * features)


def test_guided_backpropagation_lets_only_positive_gradients_through():
    model, image = small_model({"model.neck.num_layers": 0}).eval(), torch.randn(1, 3, 32, 32)
    ours = Attribution(model, image).guided_gradient(torch.eye(5)[2])

    class Guided(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: ctx.save_for_backward(x) or x.clamp(min=0))
        backward = staticmethod(lambda ctx, grad: grad * (ctx.saved_tensors[0] > 0) * (grad > 0))

    for module in model.backbone.modules():
        if isinstance(module, torch.nn.ReLU):
            module.forward = Guided.apply
    torch.testing.assert_close(ours, torch.autograd.grad(model(image.requires_grad_())[0, 2], image)[0][0])


def test_a_vision_transformer_is_explained_on_its_grid():
    arch = dict(embed_dims=16, num_layers=2, num_heads=2, feedforward_channels=16)
    backbone = dict(_delete_=True, type="VisionTransformer", arch=arch, img_size=32, patch_size=8, out_type="raw")
    model = small_model({"model.backbone": backbone, "model.neck": dict(in_channels=16, prefix_tokens=1)}).eval()
    image, direction = torch.randn(1, 3, 32, 32).double(), torch.eye(5)[0].double()
    maps = Attribution(model.double(), image).channel_maps(direction)
    assert maps.shape == (16, 4, 4)
    # Gradient x activation is how fast the logit grows when that channel of that cell is scaled up in every block.
    for channel, row, col in (3, 0, 2), (11, 3, 1):
        factor = torch.ones(1, 17, 16).double()
        factor[0, 1 + 4 * row + col, channel] += 1e-6
        before = model(image)[0, 0]
        hooks = [
            block.ln1.register_forward_hook(lambda _, __, out, factor=factor: out * factor)
            for block in model.backbone.layers
        ]
        slope = (model(image)[0, 0] - before) / 1e-6
        for hook in hooks:
            hook.remove()
        assert slope.abs() > 1e-8
        torch.testing.assert_close(maps[channel, row, col], slope, rtol=1e-3, atol=0)


def test_why_a_rather_than_b_is_the_opposite_of_why_b_rather_than_a(trained):
    model = load_model(trained.checkpoint, with_parts=True)
    first = activation_maps(recognizer_for(model), photo())
    assert [first.label, first.versus] == [name for name, _ in predict(model, photo(), top_k=2, channels="BGR")[0].top]
    second = activation_maps(recognizer_for(model), photo(), first.versus.upper(), first.label)
    np.testing.assert_allclose(first.contrast, -second.contrast, atol=1e-6)
    assert first.parts.shape == (2, 4, 4)


def test_overlays_are_aligned_with_a_photograph_that_is_not_square(trained):
    model, image = load_model(trained.checkpoint, with_parts=True), np.zeros((120, 480, 3), np.uint8)
    heat = np.zeros((4, 4))
    heat[1, 2] = 1
    picture = draw_panels(
        model.card.preprocessing, image, replace(activation_maps(recognizer_for(model), image), activation=heat)
    )[1][1]
    assert picture.shape == image.shape
    glow = picture[10:-10, 40:-40].sum(2)  # inside the faded border
    y, x = np.argwhere(glow >= glow.max() - 10).mean(0) + np.array([10, 40])
    # The view is pixels 2 to 34 of 37, in cells of 8.
    assert (x, y) == pytest.approx((480 * (2 + 2.5 * 8) / 37, 120 * (2 + 1.5 * 8) / 37), abs=2)


def test_the_command_keeps_files_of_one_name_apart_and_survives_odd_names(trained, cli, tmp_path):
    model = edited(trained.checkpoint, classes=[f"F/A-18 $x_{{{i}$" for i in range(6)])
    write_photos(tmp_path / "in", ["a.jpg", "deep/a.png"])
    (tmp_path / "in/bad.jpg").touch()
    cli("explain", model, "in/a.jpg", "in/bad.jpg", "--out", "why", "--panels")
    cli("explain", model, "in/deep", "--out", "why")
    sheets = sorted(path.name for path in tmp_path.glob("why/*.png") if cv2.imread(str(path)).std() > 10)
    assert sheets == ["a.explained.png", "a.panels.png", "a~1.explained.png"]
    assert {json.loads(path.read_text())["path"] for path in tmp_path.glob("why/*.json")} == {
        "in/a.jpg",
        "in/deep/a.png",
    }
    assert "The nearest are" in cli("explain", model, "in", "--out", "why", "--versus", "F/A", code=1)


def test_a_trained_models_shares_are_measured_by_running_it_without_each_patch(trained):
    model = load_model(trained.checkpoint, with_parts=True)
    image, steps = photo(height=37, width=37), model.card.preprocessing  # The view is then a plain crop.
    e = weigh_evidence(recognizer_for(model), image, examples=False)
    assert sum(e.shares) == pytest.approx(np.log(e.score / e.versus_score), abs=1e-4)
    labels = np.zeros((37, 37), np.uint8)
    labels[2:34, 2:34] = cv2.resize(e.labels[35:588, 35:588], (32, 32), interpolation=cv2.INTER_NEAREST_EXACT)
    assert np.ptp(e.without) > 0.1
    for region in np.unique(labels[2:34, 2:34]):
        blanked = np.where(labels[..., None] == region, np.uint8(np.round(steps.mean[::-1])), image)
        scores = dict(predict(model, blanked, top_k=6, channels="BGR")[0].top)
        assert e.without[region] == pytest.approx(np.log(scores[e.label] / scores[e.versus]), abs=0.03)
