"""MMPretrain's model zoo and its own scripts give the right answer with our checkpoints, or refuse them."""

import runpy
import sys
from pathlib import Path

import mmpretrain
import pytest
import torch
from mmengine.config import Config

import part_mm
from part_mm import PartError
from tests.helpers import edited, run, weights

DEMO = "_base_ = 'part_mm::demo.py'\n"


def stock_script(name, *arguments, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    monkeypatch.setenv("LOCAL_RANK", "0")
    runpy.run_path(str(Path(mmpretrain.__file__).parent / ".mim/tools" / name), run_name="__main__")


@pytest.mark.parametrize("route", ["the config", "the saved config", "inference_model alone", "load_model"])
def test_the_zoo_answers_with_the_checkpoints_size_and_classes(trained_on_overlapping, overlapping, route):
    checkpoint = str(trained_on_overlapping.checkpoint)  # of four classes at 32 px, where the config has six at 96
    Path("mine.py").write_text(DEMO)
    saved = str(trained_on_overlapping.checkpoint.with_name("demo.py"))
    photograph = str(overlapping / "test/rust/0.png")
    if route == "inference_model alone":
        found = mmpretrain.inference_model(saved, photograph, pretrained=checkpoint)
    elif route == "load_model":
        found = mmpretrain.inference_model(part_mm.load_model(checkpoint), photograph)
    else:
        model = mmpretrain.get_model("mine.py" if route == "the config" else saved, pretrained=checkpoint)
        found = mmpretrain.inference_model(model, photograph)
    (expected,) = part_mm.predict(edited(checkpoint, temperature=None), photograph)
    assert (found["pred_class"], found["pred_score"]) == (expected.label, pytest.approx(expected.score, abs=1e-4))


def test_mmpretrains_own_test_refuses_another_size(trained, birds, monkeypatch):
    part_mm.config("demo", "flat.py")
    Path("mine.py").write_text(f"_base_ = 'flat.py'\ntest_dataloader = dict(dataset=dict(data_root='{birds}'))")
    workers = "--cfg-options", "test_dataloader.num_workers=0", "test_dataloader.persistent_workers=False"
    with pytest.raises(PartError, match="trained at 32 px, and this config tests at 96"):
        stock_script("test.py", "mine.py", trained.checkpoint, *workers, monkeypatch=monkeypatch)


def test_our_base_works_in_mmengine_whichever_is_imported_first():
    Path("mine.py").write_text(DEMO)
    assert Config.fromfile("mine.py").model.head.num_classes == 6
    script = "import part_mm; from mmengine import Config; print(Config.fromfile('mine.py').model.head.num_classes)"
    assert run(sys.executable, "-c", script) == "6\n"


def test_mmpretrains_own_script_reads_a_config_that_inherits_a_written_one():
    part_mm.config("demo", "demo.py")
    Path("mine.py").write_text("_base_ = 'demo.py'\nmodel = dict(neck=dict(num_heads=2))")
    printed = run(sys.executable, Path(mmpretrain.__file__).parent / ".mim/tools/misc/print_config.py", "mine.py")
    assert "RelationNeck" in printed and "num_heads=2" in printed


def test_a_model_from_the_zoo_takes_its_pretrained_weights(trained):
    from mmengine.registry import DefaultScope

    Path("mine.py").write_text(DEMO + f"model = dict(init_cfg=dict(checkpoint='{trained.checkpoint}'))")
    model = mmpretrain.get_model("mine.py")
    with DefaultScope.overwrite_default_scope("mmengine"):
        model.init_weights()
    assert torch.equal(model.backbone.conv1.weight, weights(trained.checkpoint)["backbone.conv1.weight"])
