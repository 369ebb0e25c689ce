from pathlib import Path

import mmpretrain
import numpy as np
import pytest
import torch
from mmengine.runner import Runner

from part_mm import PartError, load_model
from part_mm.compat.strict import load_weights
from part_mm.engine.launch import build_runner
from part_mm.engine.options import TrainOptions
from part_mm.engine.settings import load_config
from tests.helpers import ROOT, assert_same_weights, free_port, prepare, quick_train, run
from tests.reference import lda_logits

REFIT = {"model.head.bias": True, "default_hooks.refit.type": "RefitHook"}


def assert_is_lda_of_the_training_images(birds, path):
    """Of all of them, each once, unaugmented, and without the hold-out."""
    runner = build_runner(prepare(TrainOptions("demo", str(birds), size=32, work_dir="again", cfg_options=REFIT)))
    load_weights(runner.model, torch.load(path, weights_only=True)["state_dict"])
    model, loader = runner.model.eval(), runner.cfg.test_dataloader
    (batch,) = Runner.build_dataloader({**loader, "batch_size": 99, "dataset": {**loader.dataset, "split": "train"}})
    labels = torch.cat([sample.gt_label for sample in batch["data_samples"]])
    assert len(labels) == 48
    with torch.no_grad():
        inputs = model.data_preprocessor(batch)["inputs"]
        embeddings, logits = model.extract_feat(inputs)[-1], load_model(path)(inputs).cpu()
    expected = lda_logits(embeddings.cpu(), labels, embeddings.cpu(), 0.5)
    np.testing.assert_allclose(logits - logits.mean(1, keepdim=True), expected, atol=0.02)


@pytest.mark.parametrize("hooks", [[], [dict(type="EMAHook", momentum=0.3)]], ids=["plain", "ema"])
def test_the_run_ends_with_the_refitted_classifier(birds, tmp_path, hooks):
    options = {**REFIT, "custom_hooks": hooks}
    outcome = quick_train(birds, tmp_path / "run", cfg_options=options)
    assert_is_lda_of_the_training_images(birds, outcome.checkpoint)
    assert_same_weights(outcome.checkpoint, tmp_path / "run" / "epoch_2.pth", prefix="head.fc.")


@pytest.mark.slow
def test_two_processes_pool_their_images(birds):
    options = [f"{key}={value}" for key, value in REFIT.items()]
    flags = "--data-root", birds, "--size", 32, "--epochs", 1, "--dtype", "float32", "--cfg-options", *options
    run("bash", ROOT / "tools/dist_train.sh", "demo", 2, *flags, PORT=free_port(), CUDA_VISIBLE_DEVICES="")
    assert_is_lda_of_the_training_images(birds, "work_dirs/demo/model.pth")


def test_a_classifier_without_bias_is_refused_before_training(birds, tmp_path):
    with pytest.raises(PartError, match="bias=True"):
        quick_train(birds, tmp_path, cfg_options={**REFIT, "model.head.bias": False})
    assert not list(tmp_path.glob("*.pth"))


@pytest.mark.parametrize("bias", [True, False])
def test_a_saved_config_that_did_not_require_the_refit_has_it_where_it_can_act(bias):
    hook = dict(refit=dict(type="RefitHook", required=False))
    Path("saved.py").write_text(
        f"_base_ = 'part_mm::demo.py'\ndefault_hooks = {hook}\nmodel = dict(head=dict(bias={bias}))"
    )
    assert load_config("saved.py").default_hooks.refit == (dict(type="RefitHook") if bias else None)


def test_the_quick_config_loads_a_classifier_that_was_trained_without_a_bias(birds, tmp_path):
    options = {
        "model.head.bias": False,
        "model.head.parts": None,
        "default_hooks.refit": None,
        "default_hooks.checkpoint": None,
    }
    outcome = quick_train(birds, tmp_path, "part_r50_cub_quick", pretrained="none", epochs=1, cfg_options=options)
    without_bias = load_model(outcome.checkpoint, device="cpu")
    assert without_bias.head.fc.bias is None
    with_bias = mmpretrain.get_model("part_r50_cub_quick", pretrained=str(outcome.checkpoint), head=dict(num_classes=6))
    assert with_bias.head.fc.bias is not None
    images = torch.randn(2, 3, 32, 32)
    torch.testing.assert_close(with_bias(images), without_bias(images), rtol=1e-3, atol=1e-4)
