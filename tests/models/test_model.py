import copy

import pytest
import torch
import torchvision
from mmpretrain.registry import MODELS

from part_mm import PartError
from part_mm.compat.strict import load_weights
from part_mm.engine.hooks.speed import compile_modules
from part_mm.engine.settings import load_config
from part_mm.layers.branches import PartBranches
from part_mm.layers.discoveries import PartDiscovery
from part_mm.layers.position import POSITIONS
from part_mm.models.backbone import PARTResNet
from part_mm.models.building import fold_batch_norm
from tests import reference
from tests.helpers import DEVICES, samples, small_model

LABELS = [0, 1, 2, 3]
VARIANTS = {
    **{p: {"model.neck.position": p, "model.head.parts.position": p} for p in POSITIONS},
    "box": {"model.head.parts.region": "box"},
    "capped": {"model.head.parts.max_cells": 5},
    "evidence": {"model.head.parts.discovery.type": "EvidenceDiscovery"},
    "released": {
        "model.head.parts.type": "ReleasedPartBranches",
        "model.head.parts.discovery.type": "ReleasedDiscovery",
    },
    "concat": {"model.head.type": "ConcatPARTHead"},
    "projected": {"model.neck.channels": 32, "model.head.in_channels": 32},
    "learned scale": {
        "model.neck": dict(zero_init=False, residual_scale=0.02, learn_scale=True, final_norm=False),
        "model.head.parts": dict(zero_init=False, residual_scale=0.02, learn_scale=True, final_norm=False),
    },
    "views": {"model.type": "PartViewClassifier"},
    "dropout": {"model.neck.dropout": 0.1, "model.head.parts.dropout": 0.1},
}


def total_loss(model, images):
    return sum(model.loss(images, samples(torch.tensor(LABELS, device=images.device)[:, None])).values())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("variant", VARIANTS)
def test_every_parameter_gets_a_gradient(variant, device):
    model = small_model(VARIANTS[variant]).to(device)
    total_loss(model, torch.randn(4, 3, 64, 48, device=device)).backward()
    trained = {name: p.grad for name, p in model.named_parameters() if p.requires_grad}
    assert [name for name, grad in trained.items() if grad is None or not grad.isfinite().all()] == []
    # A bias just before BatchNorm has a gradient of zero by right; no matrix does.
    assert [name for name, grad in trained.items() if grad.ndim > 1 and not grad.any()] == []
    frozen = {name for name, p in model.named_parameters() if not p.requires_grad}
    assert all(name.endswith(".norm.bias") or (variant == "released" and ".embed." in name) for name in frozen)


@pytest.mark.parametrize("max_cells", [None, 30])
def test_cells_outside_a_part_cannot_affect_it(max_cells):
    parts = PartBranches(16, 5, PartDiscovery(16, 5, num_candidates=8), 4, max_cells=max_cells, ffn_channels=16).eval()
    features, masks = torch.randn(3, 16, 5, 6), torch.rand(3, 4, 5, 6) < 0.3
    masks[..., 0, 0] = True
    before = parts.relate(features, masks)
    for p in range(4):
        outside = torch.where(masks[:, p, None], features, 100 * torch.randn_like(features))
        after = parts.relate(outside, masks)
        assert torch.equal(after[:, p], before[:, p])
        assert not torch.allclose(after[:, p - 1], before[:, p - 1])


def test_a_cap_keeps_the_strongest_cells():
    parts = PartBranches(16, 5, PartDiscovery(16, 5, num_candidates=8), 4, ffn_channels=16).eval()
    features = torch.randn(3, 16, 6, 6)
    whole = parts.find(features)[1]
    parts.max_cells = 3
    capped = parts.find(features)[1].masks
    assert torch.equal(capped.sum((2, 3)), whole.masks.sum((2, 3)).clamp(max=3))
    assert (whole.maps.masked_fill(~capped, 2).amin((2, 3)) >= whole.maps.masked_fill(capped, 0).amax((2, 3))).all()


def test_predictions_carry_their_parts_on_request_and_keep_their_scores():
    model, images = small_model({"model.head.predict_parts": True}).eval(), torch.randn(2, 3, 64, 64)
    with_parts = model.predict(images)
    masks = model.head.parts.find(model.extract_feat(images)[0])[1].masks
    assert torch.equal(torch.stack([sample.part_masks for sample in with_parts]), masks)
    model.head.predict_parts = False
    for plain, sample in zip(model.predict(images), with_parts, strict=True):
        assert "part_masks" not in plain
        assert torch.equal(plain.pred_score, sample.pred_score)


def test_inference_touches_no_part_weights():
    model, images = small_model().eval(), torch.randn(2, 3, 32, 32)
    before = model(images)
    model.head.parts.to("meta")  # Any use would now raise.
    assert torch.equal(model(images), before)
    assert torch.equal(torch.stack([sample.pred_score for sample in model.predict(images)]), before.softmax(1))


@pytest.mark.parametrize("soft", [False, True])
def test_loss_is_equation_2(soft):
    model, images, batch = small_model().eval(), torch.randn(4, 3, 32, 32), samples(LABELS)
    for name, parameter in model.named_parameters():
        if name.endswith("fc.weight"):
            torch.nn.init.normal_(parameter, std=0.3)
    targets = torch.rand(4, 5).softmax(1) if soft else torch.eye(5)[LABELS]
    for sample, target in zip(batch, targets, strict=True) if soft else ():
        sample.set_gt_score(target)
    losses = model.loss(images, batch)
    part_logits = model.head.parts(model.extract_feat(images)[0])[0]
    assert set(losses) == {"loss_global", "loss_parts"}
    torch.testing.assert_close(losses["loss_global"], reference.smoothed_cross_entropy(model(images), targets))
    expected = 0.1 * sum(reference.smoothed_cross_entropy(logits, targets) for logits in part_logits)
    torch.testing.assert_close(losses["loss_parts"], expected)


@MODELS.register_module(force=True)
class Spy(torch.nn.Module):
    def forward(self, embeddings, labels, part_embeddings):
        self.seen = embeddings, labels, part_embeddings
        return embeddings.square().mean()


def test_an_extra_loss_sees_the_embeddings_and_the_labels():
    spy = {"model.head.extra_losses": dict(spy=dict(type="Spy"))}
    model, images = small_model(spy).eval(), torch.randn(4, 3, 32, 32)
    loss = model.loss(images, samples([3, 1, 0, 1]))["loss_spy"]
    feature_map, embeddings = model.extract_feat(images)
    expected = embeddings, torch.tensor([3, 1, 0, 1]), model.head.parts(feature_map)[1]
    torch.testing.assert_close(model.head.extra_losses.spy.seen, expected)
    assert torch.autograd.grad(loss, model.backbone.conv1.weight)[0].any()
    with pytest.raises(PartError, match="no parts"):
        small_model({**spy, "model.head.parts": None})
    with pytest.raises(PartError, match="PART's own losses"):
        small_model({"model.head.extra_losses": dict(parts=dict(type="Spy"))})


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("kind", ["large", "constant"])
def test_half_precision_stays_finite(device, dtype, kind):
    model = small_model(VARIANTS["dropout"]).to(device)
    features = torch.rand(4, 128, 4, 4) * 3000 if kind == "large" else torch.rand(1, 128, 1, 1).repeat(4, 1, 4, 4)
    features = features.to(device, dtype).requires_grad_()
    with torch.autocast(device, dtype):
        loss = sum(
            model.head.loss(model.neck((features,)), samples(torch.tensor(LABELS, device=device)[:, None])).values()
        )
    loss.backward()
    assert loss.isfinite()
    assert all(p.grad.isfinite().all() for p in (features, *model.parameters()) if p.grad is not None)


@pytest.mark.parametrize("device", DEVICES)
def test_mixed_precision_is_near_float32(device):
    model, images = small_model().eval().to(device), torch.randn(4, 3, 48, 48, device=device)
    with torch.autocast(device, torch.bfloat16):
        mixed = model.extract_feat(images)[1]
    torch.testing.assert_close(mixed, model.extract_feat(images)[1], atol=0.05, rtol=0.02)


def test_the_papers_model_has_the_papers_size():
    model = MODELS.build(load_config("part_r50_cub").model)
    count = lambda module: sum(p.numel() for p in module.parameters()) / 1e6  # noqa: E731
    # 25.2 M affect inference in the authors' code. The relative encoding adds 3 x 0.26 M.
    assert count(model) - count(model.head.parts) == pytest.approx(25.2 + 0.79, abs=0.1)
    assert model.backbone(torch.zeros(1, 3, 64, 96))[0].shape == (1, 512, 4, 6)


@pytest.mark.parametrize("depth", [18, 50, 101])
def test_backbone_equals_torchvisions_up_to_x_g(depth):
    theirs, ours = getattr(torchvision.models, f"resnet{depth}")().double().eval(), PARTResNet(depth).double().eval()
    load_weights(ours, theirs.state_dict())
    for module in theirs.layer4[0].modules():
        module.stride = (1, 1)
    seen, images = [], torch.randn(1, 3, 32, 48, dtype=torch.float64)
    theirs.layer4[1].conv2.register_forward_pre_hook(lambda module, inputs: seen.append(inputs[0]))
    theirs(images)
    torch.testing.assert_close(ours(images)[0], seen[0])


def test_recomputing_changes_neither_gradients_nor_running_statistics():
    stored, images = small_model(), torch.randn(4, 3, 32, 32)
    recomputed = copy.deepcopy(stored)
    recomputed.backbone.with_cp = True
    for model in stored, recomputed:
        torch.manual_seed(1)
        total_loss(model, images).backward()
    torch.testing.assert_close(stored.state_dict(), recomputed.state_dict())
    torch.testing.assert_close(*([p.grad for p in model.backbone.parameters()] for model in (stored, recomputed)))


@pytest.mark.parametrize("depth", [18, 50])
def test_folding_batch_norm_keeps_the_features(depth):
    backbone, images = PARTResNet(depth, stem_channels=8, base_channels=8), torch.randn(4, 3, 32, 32)
    backbone(3 * images + 1)  # so that the statistics are not the identity
    expected = backbone.eval()(images)
    fold_batch_norm(backbone)
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in backbone.modules())
    torch.testing.assert_close(backbone(images), expected, atol=1e-4, rtol=1e-4)


def test_compiling_keeps_the_loss_the_names_and_the_parts():
    model, images, batch = small_model().eval(), torch.randn(4, 3, 32, 32), samples(LABELS)
    expected, names = model.loss(images, samples(LABELS)), list(model.state_dict())
    compile_modules(model, backend="eager", fullgraph=True)
    torch.testing.assert_close(model.loss(images, batch), expected)
    assert list(model.state_dict()) == names
    assert batch[0].part_masks.shape == (2, 4, 4)


@pytest.mark.parametrize(
    ("backbone", "neck"),
    [
        (dict(type="MobileNetV2", widen_factor=0.5), dict(in_channels=1280)),
        (dict(type="ConvNeXt", arch="atto", gap_before_final_norm=False), dict(in_channels=320)),
        (
            dict(
                type="SwinTransformer",
                arch=dict(embed_dims=12, depths=[1, 1], num_heads=[1, 2]),
                out_indices=(1,),
                pad_small_map=True,
            ),
            dict(in_channels=24),
        ),
        (dict(type="TIMMBackbone", model_name="resnet10t", features_only=True), dict(in_channels=512)),
        (dict(type="TIMMBackbone", model_name="test_vit", img_size=64), dict(in_channels=64, prefix_tokens=1)),
    ],
    ids=["mobilenet", "convnext", "swin", "timm-cnn", "timm-vit"],
)
def test_other_backbones_train(backbone, neck):
    model = small_model({"model.backbone": dict(_delete_=True, **backbone), "model.neck": neck})
    total_loss(model, torch.randn(4, 3, 64, 64)).backward()
    assert next(p for p in model.backbone.parameters() if p.ndim == 4).grad.any()


def test_a_neck_of_the_wrong_width_says_so():
    with pytest.raises(PartError, match=r"backbone gives \(2, 128, 4, 4\).*64 input channels"):
        small_model({"model.neck.in_channels": 64})(torch.zeros(2, 3, 32, 32))
