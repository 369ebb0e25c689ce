"""`part_mm.PART`, in plain torch and against the registered model."""

import mmpretrain
import pytest
import torch
import torch.nn.functional as F
from mmpretrain.registry import MODELS
from torch import nn

import part_mm.workbench.recognizers.loading  # noqa: F401  (It registers the layers of a model from `fit`.)
from part_mm import PART, PartError
from part_mm.layers.discoveries import PartDiscovery
from part_mm.layers.prototype_discovery import PrototypeDiscovery
from tests.helpers import samples, small_model

SMALL = dict(width=16, ffn_channels=16, num_layers=1)
LABELS = torch.tensor([0, 1, 2, 3, 4, 0, 1, 2])


def patches(channels=12):
    return nn.Sequential(nn.Conv2d(3, channels, 4, 4), nn.ReLU())


@pytest.mark.parametrize("soft", [False, True], ids=["Algorithm 1", "soft masks with losses of their own"])
def test_both_routes_give_the_same_logits_loss_and_gradients(soft):
    overrides = {"model.neck.dropout": 0.1, "model.head.parts.dropout": 0.1, "model.head.parts.ffn_channels": 256}
    if soft:
        overrides["model.head.parts.discovery"] = dict(_delete_=True, type="PrototypeDiscovery", num_parts=2)
    registered = small_model(overrides)
    for parameter in registered.parameters():  # The classifiers start so small that any logits would agree.
        parameter.data += 0.05 * torch.randn_like(parameter)
    discovery = PrototypeDiscovery(128, 5, 2) if soft else PartDiscovery(128, 5, 2, num_candidates=16)
    plain = PART(small_model().backbone, 128, 5, width=128, num_layers=1, ffn_channels=256, discovery=discovery)
    plain.load_state_dict(registered.state_dict())
    images = torch.randn(8, 3, 48, 48)

    torch.manual_seed(1)
    expected = registered.parse_losses(registered.loss(images, samples(LABELS.tolist())))[0]
    torch.manual_seed(1)
    loss = plain.loss(images, LABELS)
    assert loss.shape == ()
    torch.testing.assert_close(loss, expected)
    gradients = []
    for model, value in (plain, loss), (registered, expected):
        value.backward()
        gradients.append({name: each.grad for name, each in model.named_parameters() if each.requires_grad})
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-3)
    torch.testing.assert_close(plain.eval()(images), registered.eval()(images), atol=0, rtol=0)


def test_the_defaults_are_the_papers_config():
    registered = mmpretrain.get_model("part_r50_cub")
    plain = PART(registered.backbone, 512, 200)
    shapes = [{key: value.shape for key, value in model.state_dict().items()} for model in (plain, registered)]
    assert shapes[0] == shapes[1]
    settings = [vars(model.head.parts.discovery) for model in (plain.eval(), registered)]
    assert settings[0] == settings[1]
    assert plain.head.part_weight == registered.head.part_weight
    assert plain.label_smoothing == registered.head.loss_module.label_smooth_val


def test_the_loss_is_equation_2():
    model, images = PART(patches(), 12, 5, part_weight=0.3, **SMALL).eval(), torch.randn(8, 3, 24, 24)
    for parameter in model.head.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    part_logits = model.head.parts(model.neck(model.backbone(images))[0])[0]
    assert len(part_logits) == 4
    each = [F.cross_entropy(logits, LABELS, label_smoothing=0.1) for logits in (model(images), *part_logits)]
    torch.testing.assert_close(model.loss(images, LABELS), each[0] + 0.3 * sum(each[1:]))
    torch.testing.assert_close(model(images, LABELS), model.loss(images, LABELS))


def test_it_learns_in_a_plain_loop_and_every_weight_has_a_gradient():
    model = PART(patches(), 12, 5, **SMALL)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-2)
    tints = torch.randn(5, 3, 1, 1)
    for _ in range(25):
        labels = torch.randint(5, (16,))
        optimizer.zero_grad()
        model.loss(tints[labels] + torch.randn(16, 3, 16, 16), labels).backward()
        optimizer.step()
    assert all(each.grad is not None for each in model.parameters() if each.requires_grad)  # as DDP needs
    assert model.eval()(tints[LABELS] + torch.randn(8, 3, 16, 16)).argmax(1).tolist() == LABELS.tolist()


def test_any_module_may_be_the_discovery_or_an_extra_loss():
    class Spy(nn.Module):
        def forward(self, embeddings, labels, masks, logits, feature_map, part_embeddings):
            self.shapes = [
                tuple(each.shape) for each in (embeddings, labels, masks, logits, feature_map, part_embeddings)
            ]
            return torch.tensor(100.0)

    discovery, spy = nn.Sequential(nn.Conv2d(16, 3, 1), nn.Softmax(1)), Spy()
    model = PART(patches(), 12, 5, num_parts=3, discovery=discovery, extra_losses={"spy": spy}, **SMALL)
    loss = model.loss(torch.randn(8, 3, 24, 20), LABELS)
    loss.backward()
    assert 100 < loss < 103
    assert discovery[0].weight.grad.any()
    assert spy.shapes == [(8, 16), (8,), (8, 3, 6, 5), (8, 5), (8, 16, 6, 5), (8, 3, 16)]


@pytest.mark.parametrize(
    ("backbone", "options", "labels", "said"),
    [
        (patches(), dict(discovery=nn.Conv2d(16, 3, 1)), LABELS, r"masks of \(8, 3, 4, 4\)"),
        (patches(10), {}, LABELS, r"gives \(8, 10, 4, 4\)"),
        (nn.Sequential(patches(), nn.AdaptiveAvgPool2d(1), nn.Flatten()), {}, LABELS, "its own pooling"),
        (patches(), {}, F.one_hot(LABELS), "one class index"),
    ],
)
def test_a_mistake_is_named(backbone, options, labels, said):
    with pytest.raises(PartError, match=said):
        PART(backbone, 12, 5, **options, **SMALL).loss(torch.randn(8, 3, 16, 16), labels)


@pytest.mark.parametrize(
    ("config", "shape"),
    [
        (dict(type="PARTHead", num_classes=4, in_channels=16), (8, 16)),
        (dict(type="RelationNeck", in_channels=16, channels=16, ffn_channels=8), (8, 16, 16, 16)),
        (dict(type="RidgeHead", num_classes=4, in_channels=16, gallery_size=1), (8, 16)),
        (dict(type="BlendNeck", channels=[16]), (8, 16)),
    ],
)
def test_a_bare_tensor_is_a_batch(config, shape):
    module, batch = MODELS.build(config).eval(), torch.randn(shape)
    torch.testing.assert_close(module(batch), module((batch,)))


def test_parts_refuse_a_bare_embedding():
    with pytest.raises(PartError, match="feature map"):
        small_model().head.loss(torch.randn(4, 128), samples([0, 1, 2, 3]))
