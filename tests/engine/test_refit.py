import mmpretrain
import numpy as np
import pytest
import torch
from mmengine.runner import Runner

from part_mm import PartError, load_model
from part_mm.engine.launch import build_runner
from part_mm.engine.training import TrainOptions, prepare
from tests.helpers import ROOT, assert_same_weights, free_port, quick_train, run
from tests.reference import lda_logits

REFIT = {"model.head.bias": True, "default_hooks.refit.type": "RefitHook"}


def assert_is_lda_of_the_training_images(birds, path):
    """Of all of them, each once, unaugmented, and without the hold-out."""
    runner = build_runner(prepare(TrainOptions("demo", str(birds), size=32, work_dir="again", cfg_options=REFIT)))
    runner.model.load_state_dict(torch.load(path, weights_only=True)["state_dict"])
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
    flags = "--data-root", birds, "--size", 32, "--epochs", 1, "--precision", "float32", "--cfg-options", *options
    run("bash", ROOT / "tools/dist_train.sh", "demo", 2, *flags, PORT=free_port(), CUDA_VISIBLE_DEVICES="")
    assert_is_lda_of_the_training_images(birds, "work_dirs/demo/model.pth")


def test_a_classifier_without_bias_is_refused_before_training(birds, tmp_path):
    with pytest.raises(PartError, match="bias=True"):
        quick_train(birds, tmp_path, cfg_options={**REFIT, "model.head.bias": False})
    assert not list(tmp_path.glob("*.pth"))


def test_the_quick_config_trains_and_loads_a_classifier_without_a_bias(birds, tmp_path):
    """Earlier releases stored one, and a config that inherits this one may ask for one."""
    options = {"model.head.bias": False, "model.head.parts": None, "default_hooks.checkpoint": None}
    outcome = quick_train(birds, tmp_path, "part_r50_cub_quick", pretrained="none", epochs=1, cfg_options=options)
    assert "will not be refitted" in next(tmp_path.rglob("*.log")).read_text()

    without_bias = load_model(outcome.checkpoint, device="cpu")
    assert without_bias.head.fc.bias is None
    with_bias = mmpretrain.get_model("part_r50_cub_quick", pretrained=str(outcome.checkpoint), head=dict(num_classes=6))
    assert with_bias.head.fc.bias is not None
    images = torch.randn(2, 3, 32, 32)
    torch.testing.assert_close(with_bias(images), without_bias(images), rtol=1e-3, atol=1e-4)
