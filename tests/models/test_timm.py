"""timm's models under our scripts, and the pinning of published weights."""

import re
from pathlib import Path

import mmpretrain
import pytest

import part_mm
from part_mm import PartError
from part_mm.compat.checkpoints import read_checkpoint
from part_mm.utils.files import CONFIG_DIR
from tests.helpers import quick_train, weights

DEMO = "_base_ = 'part_mm::demo.py'\n"

# timm's weights for it expect a mean and a deviation of 0.5.
TINY_TIMM = dict(model_name="test_vit3.r160_in1k", img_size=32)


@pytest.fixture
def no_download(monkeypatch):
    import timm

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
