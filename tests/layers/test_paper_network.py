"""`PART.resnet` and `PART.load`, against the model that MMPretrain builds from the same config or file."""

import json
import sys
from pathlib import Path

import mmengine
import pytest
import torch
import torchvision
from mmpretrain.registry import MODELS
from safetensors.torch import save_file

import part_mm
from part_mm import PART, PartError
from part_mm.engine.settings import load_config
from part_mm.formats.model_file import ModelCard, ModelFile
from tests.helpers import ROOT, edited, run, samples, small_model

RELEASED = ROOT / "tests/released"
LABELS = torch.tensor([0, 1, 2, 3])


def shaken(model):
    """The classifiers start so small, and the residual branches so quiet, that any two networks would agree."""
    for name, value in model.state_dict().items():
        if value.is_floating_point():
            value += 0.1 * torch.rand_like(value) if "running_var" in name else 0.02 * torch.randn_like(value)
    return model


def assert_same_step(plain, registered, images):
    torch.testing.assert_close(plain.eval()(images), registered.eval()(images))
    torch.manual_seed(1)
    expected = registered.train().loss(images, samples(LABELS.tolist()))
    torch.manual_seed(1)
    torch.testing.assert_close(plain.train()(images, LABELS, return_dict=True)["losses"], expected)


def test_resnet_is_the_configs_model_from_the_same_published_weights(monkeypatch):
    save_file(shaken(torchvision.models.resnet50(zero_init_residual=True)).state_dict(), "v1.safetensors")
    asked = []
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *a, **k: asked.append((a, k)) or "v1.safetensors")
    registered = MODELS.build(load_config("part_r50_cub").model)
    registered.init_weights()
    plain = PART.resnet(depth=50, num_classes=200, pretrained=True)
    assert asked[0] == asked[1]
    for piece in "backbone", "head.parts.embed":
        ours, theirs = (model.get_submodule(piece).state_dict() for model in (plain, registered))
        torch.testing.assert_close(dict(ours), dict(theirs), atol=0, rtol=0)
    assert vars(plain.head.parts.discovery) == vars(registered.head.parts.discovery)
    plain.load_state_dict(registered.state_dict())
    assert_same_step(plain, registered, torch.randn(4, 3, 48, 48))
    with pytest.raises(PartError, match="do not fit"):
        PART.resnet(18, pretrained="v1.safetensors", num_parts=0, num_layers=0)


@pytest.mark.parametrize(
    "overrides",
    [
        {"model.backbone": dict(depth=50, frozen_stages=0, norm_eval=False), "model.head.bias": True},
        {"model.head.parts.discovery.type": "EvidenceDiscovery", "model.head.part_weight": 0.3},
        {"model.neck.final_norm": False, "model.neck.residual_scale": 0.1, "model.head.loss.label_smooth_val": 0.2},
        {
            "model.backbone.stem_pool": "released",
            "model.neck.position": "learned",
            "model.head.parts": dict(type="ReleasedPartBranches", discovery=dict(type="ReleasedDiscovery")),
        },
        {"model.neck.num_layers": 0, "model.head.parts": None},
    ],
    ids=["quick", "modern", "short", "released", "pooled"],
)
def test_load_follows_the_files_config(overrides):
    cfg = load_config("demo")
    cfg.merge_from_dict(overrides)
    registered = shaken(MODELS.build(cfg.model))
    registered.backbone.frozen_stages = -1
    ModelFile(ModelCard.of(cfg, list("abcdef")), registered.state_dict()).save(Path("epoch_1.pth"))
    assert_same_step(PART.load("epoch_1.pth"), registered, torch.randn(4, 3, 48, 48))


@pytest.mark.parametrize("name", ["model.pth", "epoch_1.pth"])
@pytest.mark.parametrize("folder", ["format1", "format3/trained", "format4/trained"])
def test_stored_files_give_their_logits_and_parts(folder, name, monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)  # oneDNN crashes on convolutions this narrow
    path, images = RELEASED / folder / name, torch.randn(3, 3, 48, 48)
    plain, registered = PART.load(path), part_mm.load_model(path, with_parts=True)
    torch.testing.assert_close(plain(images), registered(images), atol=1e-7, rtol=1e-5)
    assert torch.equal(plain.find_parts(images), registered.head.parts.find(registered.extract_feat(images)[0])[1][0])
    assert (plain.classes, plain.preprocessing["crop"]) == (registered.card.classes, 32)


@pytest.mark.parametrize(
    ("name", "said"), [("format1/vit.pth", "VisionTransformer"), ("format2/run/model.pth", "FrozenBackbones")]
)
def test_other_models_are_sent_to_load_model(name, said):
    with pytest.raises(PartError, match=f"{said}.*part_mm.load_model"):
        PART.load(RELEASED / name)


def test_what_plain_torch_cannot_build_is_refused_with_a_remedy(trained):
    def with_settings(piece, **settings):
        config = torch.load(trained.checkpoint)["config"]
        config["model"][piece].update(settings)
        return edited(trained.checkpoint, config=config)

    with pytest.raises(PartError, match=r"dilations.*load_model"):  # The weights would fit, and the logits be wrong.
        PART.load(with_settings("backbone", dilations=(1, 1, 1, 2)))
    with pytest.raises(PartError, match="with_parts=False"):
        PART.load(with_settings("head", parts=dict(discovery=dict(type="Mine"))))
    images = torch.randn(2, 3, 32, 32)
    assert torch.equal(PART.load("edited.pth", with_parts=False)(images), PART.load(trained.checkpoint)(images))
    with pytest.raises(PartError, match="Upgrade"):
        PART.load(edited(trained.checkpoint, format_version=99))
    torch.save(small_model().state_dict(), "bare.pth")
    with pytest.raises(PartError, match="load_state_dict"):
        PART.load("bare.pth")


def test_a_plain_state_dict_goes_back_to_the_test_script(trained, birds):
    wrapped = torch.compile(torch.nn.DataParallel(PART.load(trained.checkpoint)))
    torch.save(wrapped.state_dict(), "mine.pth")
    scores = []
    for checkpoint in trained.checkpoint, "mine.pth":
        part_mm.test(checkpoint, birds, config="demo", size=32, out=f"{len(scores)}.pkl")
        scores.append([each["pred_score"] for each in mmengine.load(f"{len(scores)}.pkl")])
    torch.testing.assert_close(*scores)


def test_neither_imports_mmengine(trained):
    save_file(torchvision.models.resnet18().state_dict(), "v1.safetensors")
    script = f"""import json, sys, huggingface_hub, torch, part_mm
huggingface_hub.hf_hub_download = lambda *args, **kwargs: "v1.safetensors"
for model in part_mm.PART.resnet(18, 6, ffn_channels=8), part_mm.PART.load({str(trained.checkpoint)!r}):
    model.train()(torch.randn(4, 3, 32, 32), torch.arange(4)).backward()
print(json.dumps(list(sys.modules)))"""
    assert not {*json.loads(run(sys.executable, "-c", script))} & {"mmengine", "mmcv", "mmpretrain", "cv2"}
