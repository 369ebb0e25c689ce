"""`part_mm.PART`, in plain torch and against the registered model."""

import copy
import sys

import pytest
import timm
import torch
import torch.nn.functional as F
from mmpretrain.registry import MODELS
from torch import nn
from torchvision.models.feature_extraction import create_feature_extractor

import part_mm.workbench.recognizers.loading  # noqa: F401  (It registers the layers of a model from `fit`.)
from part_mm import PART, PartError
from part_mm.layers.discoveries import DISCOVERIES, PartDiscovery
from part_mm.layers.prototype_discovery import PrototypeDiscovery
from tests.helpers import run, samples, small_model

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


def lively(*args, **options):
    """A small model whose classifiers give logits that matter."""
    model = PART(*(args or (patches(), 12, 5)), **{**SMALL, **options})
    for parameter in model.head.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    return model


@pytest.mark.parametrize(("size", "grid"), [((144, 256), (9, 16)), ((256, 144), (16, 9)), ((70, 100), (5, 7))])
def test_a_transformers_tokens_lie_on_the_images_grid(size, grid):
    options = dict(depth=1, num_classes=0, global_pool="", dynamic_img_size=True, dynamic_img_pad=True)
    vit, images = timm.create_model("test_vit", **options), torch.randn(2, 3, *size)
    model = lively(vit, 64, 5, prefix_tokens=1, width=64).eval()
    seen = []
    model.neck.register_forward_hook(lambda module, inputs, outputs: seen.append(outputs[0]))
    assert model.find_parts(images).shape == (2, 4, *grid)
    model(images)
    (expected,) = vit.forward_intermediates(images, 1, norm=True, intermediates_only=True)
    torch.testing.assert_close(seen, [expected, expected])
    with pytest.raises(PartError, match="prefix_tokens"):
        lively(vit, 64, 5)(images)


def test_soft_labels_weigh_each_classs_loss():
    model, images = lively().eval(), torch.randn(8, 3, 24, 24)
    mixed = timm.data.mixup.mixup_target(LABELS, 5, lam=0.7)
    torch.testing.assert_close(model(images, mixed), 0.7 * model(images, LABELS) + 0.3 * model(images, LABELS.flip(0)))


@pytest.mark.parametrize("discovery", DISCOVERIES)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_the_weights_may_be_in_half_precision(dtype, discovery):
    options = {} if discovery is PrototypeDiscovery else dict(num_candidates=8)
    model, images = lively(discovery=discovery(16, 5, **options)), torch.randn(8, 3, 24, 24)
    half = copy.deepcopy(model).to(dtype)
    torch.testing.assert_close(half.eval()(images.to(dtype)).float(), model.eval()(images), atol=0.1, rtol=0)
    assert half.find_parts(images.to(dtype)).shape == (8, 4, 6, 6)
    half.train()(images.to(dtype), LABELS).backward()
    assert all(each.grad.isfinite().all() for each in half.parameters() if each.requires_grad)


def test_return_dict_gives_the_pieces_of_the_step():
    model, images = lively().eval(), torch.randn(8, 3, 24, 20)
    out = model(images, LABELS, return_dict=True)
    assert list(out["losses"]) == ["loss_global", "loss_parts"]
    torch.testing.assert_close([out["loss"], sum(out["losses"].values())], [model(images, LABELS)] * 2)
    torch.testing.assert_close([out["logits"], model(images, return_dict=True)["logits"]], [model(images)] * 2)
    assert torch.equal(out["masks"], model.find_parts(images))


def test_finding_parts_in_training_changes_nothing():
    model, images = lively(), torch.randn(1, 3, 24, 20)
    model.backbone.eval()
    before = copy.deepcopy(model)
    masks = model.find_parts(images)
    assert [each.training for each in model.modules()] == [each.training for each in before.modules()]
    torch.testing.assert_close(model.state_dict(), before.state_dict(), atol=0, rtol=0)
    assert torch.equal(masks, before.eval().find_parts(images))
    with pytest.raises(PartError, match="no parts"):
        lively(num_parts=0).find_parts(images)


def test_a_backbone_may_give_a_dict_and_options_reach_their_pieces():
    model, images = lively(iou_threshold=0.2, max_cells=3, position="sine").eval(), torch.randn(2, 3, 24, 24)
    expected = model(images)
    model.backbone = create_feature_extractor(model.backbone, {"0": "early", "1": "late"})
    assert torch.equal(model(images), expected)
    assert model.head.parts.discovery.iou_threshold == 0.2
    assert model.find_parts(images).sum((2, 3)).max() == 3


def test_compiling_the_model_compiles_its_loss():
    model, images, graphs = lively(num_parts=1, max_cells=4).eval(), torch.randn(8, 3, 16, 16), []
    compiled = torch.compile(model, backend=lambda graph, inputs: graphs.append(graph) or graph, fullgraph=True)
    torch.testing.assert_close(compiled(images, LABELS), model(images, LABELS))
    assert "cross_entropy" in graphs[0].code


@pytest.mark.slow
def test_two_processes_share_their_gradients():
    script = """import copy, torch, part_mm
def step(rank):
    torch.distributed.init_process_group("gloo", store=torch.distributed.FileStore("store", 2), rank=rank, world_size=2)
    torch.manual_seed(0)
    model = part_mm.PART(torch.nn.Conv2d(3, 8, 4, 4), 8, 4, width=8, ffn_channels=8, dropout=0, sigma=0)
    alone, batches, labels = copy.deepcopy(model), torch.randn(2, 4, 3, 16, 16), torch.arange(4)
    shared = torch.nn.parallel.DistributedDataParallel(model)
    shared(batches[rank], labels, return_dict=True)["loss"].backward()
    (sum(alone(images, labels) for images in batches) / 2).backward()
    torch.testing.assert_close(*([p.grad for p in each.parameters() if p.requires_grad] for each in (model, alone)))
torch.multiprocessing.start_processes(step, nprocs=2, start_method="fork")"""
    run(sys.executable, "-c", script, GLOO_SOCKET_IFNAME="lo")


@pytest.mark.parametrize(
    ("backbone", "options", "labels", "said"),
    [
        (patches(), dict(discovery=nn.Conv2d(16, 3, 1)), LABELS, r"masks of \(8, 3, 4, 4\)"),
        (patches(10), {}, LABELS, r"gives \(8, 10, 4, 4\)"),
        (nn.Sequential(patches(), nn.AdaptiveAvgPool2d(1), nn.Flatten()), {}, LABELS, "its own pooling"),
        (nn.Sequential(patches(), nn.AdaptiveAvgPool2d(1)), {}, LABELS, "single cell.*its own pooling"),
        (patches(), {}, F.one_hot(LABELS, 6), r"one class index.*soft labels of \(8, 5\)"),
        (patches(), {}, LABELS.float(), "one class index"),
        (patches(), dict(discovery=nn.Conv2d(16, 4, 1)), LABELS, "outside 0 to 1.*sigmoid"),
        (patches(), dict(discovery=nn.Sequential(nn.Conv2d(16, 4, 1), nn.Hardtanh(2, 3))), LABELS, "outside 0 to 1"),
        (patches(), {}, LABELS[:1], "drop_last=True"),
        (patches(), dict(iou=0.5), LABELS, "no option iou"),
        (patches(), dict(discovery=nn.Conv2d(16, 4, 1), mu=0.4), LABELS, "replaces the one that takes mu"),
    ],
)
def test_a_mistake_is_named(backbone, options, labels, said):
    with pytest.raises(PartError, match=said):
        PART(backbone, 12, 5, **options, **SMALL)(torch.randn(len(labels), 3, 16, 16), labels)


@pytest.mark.parametrize(
    ("config", "shape"),
    [
        (dict(type="PARTHead", num_classes=4, in_channels=16), (8, 16)),
        (dict(type="RelationNeck", in_channels=16, channels=16, ffn_channels=8), (8, 16, 16, 16)),
        (dict(type="LinearHead", num_classes=4, in_channels=16, gallery_size=1), (8, 16)),
        (dict(type="BlendNeck", channels=[16]), (8, 16)),
    ],
)
def test_a_bare_tensor_is_a_batch(config, shape):
    module, batch = MODELS.build(config).eval(), torch.randn(shape)
    torch.testing.assert_close(module(batch), module((batch,)))


def test_parts_refuse_a_bare_embedding():
    with pytest.raises(PartError, match="feature map"):
        small_model().head.loss(torch.randn(4, 128), samples([0, 1, 2, 3]))
