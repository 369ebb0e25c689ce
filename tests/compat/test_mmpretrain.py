"""MMPretrain's own scripts and classes, on our configs and checkpoints."""

import json
import sys
from pathlib import Path

import mmpretrain
import pytest
import torch

import part_mm
from part_mm.engine.settings import load_config, set_data, set_epochs, set_size
from tests.helpers import run

TOOLS = Path(mmpretrain.__file__).parent / ".mim" / "tools"


@pytest.fixture
def config(birds, tmp_path):
    cfg = load_config("demo")
    set_data(cfg, data_root=str(birds))
    set_size(cfg, 32)
    set_epochs(cfg, 5)
    for loader in cfg.train_dataloader, cfg.val_dataloader, cfg.test_dataloader:
        loader.num_workers = 1
    cfg.dump(tmp_path / "small.py")
    return str(tmp_path / "small.py")


def test_train_py_and_test_py(config, birds, cli):
    run(sys.executable, TOOLS / "train.py", config, "--work-dir", "run")
    assert "resumed epoch: 5" in run(sys.executable, TOOLS / "train.py", config, "--work-dir", "run", "--resume")
    theirs = run(sys.executable, TOOLS / "test.py", config, "run/model.pth").split("accuracy/top1: ")[1].split()[0]
    for checkpoint in "run/model.pth", "run/epoch_5.pth":
        assert cli("test", config, checkpoint).split()[-1] == f"{float(theirs):.1f}"


def test_the_inferencer_and_the_feature_extractor(config, birds, trained):
    image = str(birds / "test/red-billed plain/000.png")
    ours = part_mm.predict(trained.checkpoint, image)[0]
    loaded = part_mm.load_model(trained.checkpoint)
    for arguments in (config, str(trained.checkpoint)), (loaded,):
        assert mmpretrain.ImageClassificationInferencer(*arguments)(image)[0]["pred_class"] == ours.label
    feature_map, embedding = mmpretrain.FeatureExtractor(config, str(trained.checkpoint))(image)[0]
    assert (feature_map.shape, embedding.shape) == ((128, 4, 4), (128,))
    scores = (loaded.head.fc(embedding) / loaded.card.temperature).softmax(0)
    torch.testing.assert_close(scores.max().item(), ours.score, atol=1e-4, rtol=0)


@pytest.mark.parametrize("imports", ["part_mm, mmpretrain", "mmpretrain, part_mm"])
def test_the_zoo_knows_our_models_in_either_order_of_import(imports, birds):
    code = f"""import {imports}
assert "part_r101_cars" in mmpretrain.list_models("part_*", task="Image Classification")
assert mmpretrain.get_model("part_r50_aircraft").head.num_classes == 100
import sys, PIL.Image
part_mm.check({str(birds)!r})
assert not any("part_mm" in type(finder).__module__ for finder in sys.meta_path)
assert PIL.Image.MAX_IMAGE_PIXELS == 1024**3 // 12
print(len(mmpretrain.inference_model("part_r50_cub_quick", {str(birds / "test/red-billed plain/000.png")!r},
                                     pretrained=False)["pred_scores"]))
"""
    assert run(sys.executable, "-c", code).split()[-1] == "200"


def test_the_zoo_does_not_pass_off_an_untrained_model():
    with pytest.raises(part_mm.PartError, match=r"No trained weights.*pretrained='model.pth'"):
        mmpretrain.get_model("part_r50_cub_quick", pretrained=True)


def test_get_model_refuses_weights_of_another_architecture(trained):
    with pytest.raises(part_mm.PartError, match="do not fit"):
        mmpretrain.get_model("part_r50_cub", pretrained=str(trained.checkpoint))


def test_a_stock_model_builds_loads_and_infers_as_it_does_without_us(birds):
    """Its checkpoint lacks a tensor and has a spare one, which MMPretrain allows and our own models do not."""
    state = mmpretrain.get_model("resnet18_8xb16_cifar10").state_dict()
    state["spare"] = state.pop("head.fc.bias")
    torch.save(dict(state_dict=state, meta={}), "stock.pth")
    script = f"""import json, sys, mmpretrain, torch
torch.manual_seed(0)
model = mmpretrain.get_model("resnet18_8xb16_cifar10", pretrained="stock.pth")
answer = mmpretrain.inference_model(model, {str(birds / "test/red-billed plain/000.png")!r})
seen = [str(model), [float(each.sum()) for each in model.state_dict().values()], answer["pred_scores"].tolist()]
print(json.dumps(["part_mm" in sys.modules, seen]))"""
    had_us, without = json.loads(run(sys.executable, "-c", script).splitlines()[-1])
    with_us = {}
    exec(script, with_us)
    assert not had_us
    assert with_us["seen"] == without
