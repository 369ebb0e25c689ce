"""timm's models under our scripts, and the pinning of published weights."""

import os
import re
from pathlib import Path

import mmpretrain
import pytest
import timm
import torch

import part_mm
from part_mm import PartError
from part_mm.compat.checkpoints import read_checkpoint
from part_mm.models.configs import timm_normalisation
from part_mm.utils.files import CONFIG_DIR
from tests.helpers import quick_train, weights

DEMO = "_base_ = 'part_mm::demo.py'\n"

# timm's weights for it expect a mean and a deviation of 0.5.
TINY_TIMM = dict(model_name="test_vit3.r160_in1k", img_size=32)


@pytest.fixture
def no_download(monkeypatch):
    create = timm.create_model
    for module in timm, timm.models:
        monkeypatch.setattr(
            module, "create_model", lambda *args, **kwargs: create(*args, **{**kwargs, "pretrained": False})
        )


def test_timms_weights_get_their_own_normalisation_and_no_false_warning(birds, no_download):
    backbone = dict(
        _delete_=True, type="TIMMBackbone", pretrained=True, features_only=True, out_indices=(0,), **TINY_TIMM
    )
    optimizer = dict(_delete_=True, type="SGD", lr=8e-4)
    model = dict(backbone=backbone, neck=dict(in_channels=96))
    Path("vit.py").write_text(DEMO + f"model = {model}\noptim_wrapper = dict(optimizer={optimizer})")
    outcome = quick_train(birds, "run", "vit.py", epochs=1)
    steps = part_mm.load_model(outcome.checkpoint).card.preprocessing
    assert steps.mean == steps.std == [127.5] * 3
    assert "random start" not in next(Path("run").glob("*/*.log")).read_text()

    by_the_config = part_mm.test(outcome.checkpoint, birds, config="vit.py", out="a.pkl")
    assert by_the_config.top1 == outcome.top1
    with pytest.raises(PartError, match=r"mean=\[127\.5"):
        quick_train(birds, "other", "vit.py", epochs=1, cfg_options={"data_preprocessor.mean": [0, 0, 0]})


def saved_by_timm(folder, channels=3):
    """A backbone as `local-dir:` takes it, with a normalisation of its own."""
    declared = dict(input_size=(channels, 32, 32), mean=(0.2,) * channels, std=(0.4,) * channels)
    options = dict(img_size=32, depth=1, in_chans=channels)
    model = timm.create_model("test_vit", num_classes=0, pretrained_cfg_overlay=declared, **options)
    timm.models._hub.save_for_hf(model, folder, model_args=options, safe_serialization=False)
    return f"local-dir:{folder}"


def test_train_follows_the_normalisation_that_a_folder_declares(birds):
    backbone = dict(type="TIMMBackbone", model_name=saved_by_timm("mine@2"), pretrained=True, _delete_=True)
    neck = dict(in_channels=64, prefix_tokens=1)
    outcome = quick_train(birds, "run", epochs=1, cfg_options={"model.backbone": backbone, "model.neck": neck})
    steps = torch.load(outcome.checkpoint)["preprocessing"]
    assert (steps["mean"], steps["std"]) == ([51] * 3, [102] * 3)


def test_the_normalisation_is_read_at_the_revision_that_was_named(monkeypatch):
    saved_by_timm("v2")
    monkeypatch.setattr("timm.models._hub.hf_hub_download", lambda repo, file, revision, **_: f"{revision}/{file}")
    backbone = dict(type="TIMMBackbone", model_name="hf-hub:owner/name@v2", pretrained=True)
    assert timm_normalisation(dict(model=dict(backbone=backbone))) == ([51] * 3, [102] * 3)


def test_fit_refuses_a_backbone_of_one_channel(tinted, cli):
    assert "for colour photographs" in cli("fit", tinted, "--backbone", saved_by_timm("grey", channels=1), code=1)


def test_a_folder_of_weights_runs_no_code(tinted, tmp_path, cli):
    """timm before 1.0.26 unpickles it. `make test-lowest` runs this on the oldest that we allow."""

    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    name = saved_by_timm("mine")
    torch.save({"state_dict": MakesAFolder()}, "mine/pytorch_model.bin")
    assert "Cannot get local-dir:mine" in cli("fit", tinted, "--backbone", name, code=1)
    assert not (tmp_path / "made").exists()


def test_a_classifier_in_one_piece_trains_and_tests(tinted, no_download):
    model = dict(_delete_=True, type="TimmClassifier", pretrained=True, **TINY_TIMM)
    Path("whole.py").write_text(DEMO + f"model = {model}")
    outcome = quick_train(tinted, "run", "whole.py", epochs=3, low_memory=True)
    assert weights(outcome.checkpoint)["head.weight"].shape[0] == 4
    assert outcome.top1 > 50
    assert (
        part_mm.test(outcome.checkpoint).top1
        == part_mm.test(outcome.checkpoint, tinted, config="whole.py").top1
        == outcome.top1
    )
    with pytest.raises(PartError, match="inference_model"):
        part_mm.predict(outcome.checkpoint, tinted)
    found = mmpretrain.inference_model(part_mm.load_model(outcome.checkpoint), str(min(tinted.glob("test/red/*"))))
    assert len(found["pred_scores"]) == 4


def test_every_shipped_weight_that_could_be_looked_up_is_pinned(monkeypatch):
    asked = {}
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda repo, file, revision: asked.update({repo: revision}))
    monkeypatch.setattr("safetensors.torch.load_file", lambda path: {})
    for name in {name for path in CONFIG_DIR.rglob("*.py") for name in re.findall(r'"(hf://.*?)"', path.read_text())}:
        read_checkpoint(name)
    assert [repo for repo, revision in asked.items() if not revision] == ["timm/resnet101.tv_in1k"]
    read_checkpoint("hf://timm/resnet50.tv_in1k@abc")
    assert asked["timm/resnet50.tv_in1k"] == "abc"
