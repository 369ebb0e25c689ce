"""What commit 11ac46d stored opens whole, and answers as it did.

The files in format1/ are synthetic, and are never written again.
"""

import csv
import io
import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pytest
import torch

import part_mm
from part_mm.datasets.dataset import FineGrainedDataset
from tests.helpers import weights
from tests.released.write_format1 import RESNET

STORED = Path(__file__).parent / "format1"
SCORES = json.loads((STORED / "scores.json").read_text())


@pytest.fixture(autouse=True)
def _beside_the_data(tmp_path, monkeypatch):
    shutil.copytree(STORED / "birds", tmp_path / "birds")
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)  # oneDNN crashes on convolutions this narrow


def assert_scores(model, expected, tolerance=2e-6):
    found = part_mm.predict(model, "birds/test")
    assert {p.path: dict(p.top) for p in found} == {k: pytest.approx(v, abs=tolerance) for k, v in expected.items()}
    assert all(p.label == p.top[0][0] for p in found)


@pytest.mark.parametrize("name", SCORES)
def test_models_give_their_scores(name):
    assert_scores(STORED / name, SCORES[name], 1e-4 if name == "vit.pth" else 2e-6)


def test_a_model_opens_whole():
    stored, model = torch.load(STORED / "model.pth"), part_mm.load_model(STORED / "model.pth", with_parts=True)
    stored["config"]["test_dataloader"]["dataset"]["reading"] = {"boxes": "none"}  # It knew no boxes.
    for key in "classes", "config", "temperature", "history":
        assert getattr(model.card, key) == stored[key]
    assert model.card.likely_wrong_labels == stored["doubts"]
    assert model.card.split.holdout == stored["split"]["holdout"]
    tensors = {**stored["state_dict"], **stored["part_finder"]}
    torch.testing.assert_close({key: model.state_dict()[key] for key in tensors}, tensors, rtol=0, atol=0)


def test_the_predictions_table_is_as_it_was(cli):
    printed = cli("predict", STORED / "model.pth", "birds/test")
    assert list(csv.reader(io.StringIO(printed))) == list(csv.reader((STORED / "predictions.csv").open()))


def test_the_split_names_the_same_photographs():
    held = FineGrainedDataset("birds", "val", split_file=str(STORED / "split.json")).catalog.splits["val"]
    assert [photo.path for photo in held] == json.loads((STORED / "split.json").read_text())["holdout"]


@pytest.mark.parametrize("again", [False, True], ids=["stored", "exported again"])
def test_the_export_gives_the_models_scores(again, cli):
    if again:
        cli("export", STORED / "model.pth", "again.onnx")
    session = onnxruntime.InferenceSession("again.onnx" if again else STORED / "resnet.onnx")
    meta = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    for path, expected in SCORES["model.pth"].items():
        image = cv2.resize(cv2.imread(path), (37, 37))[2:34, 2:34, ::-1]
        batch = ((image - meta["preprocessing"]["mean"]) / meta["preprocessing"]["std"]).transpose(2, 0, 1)[None]
        scores = np.exp(session.run(None, {"images": batch.astype(np.float32)})[0][0] / meta["temperature"])
        assert dict(zip(meta["classes"], scores / scores.sum(), strict=True)) == pytest.approx(expected, abs=2e-6)


@pytest.mark.skipif(cv2.__version__ < "5", reason="the stored run's augmentation has OpenCV 5's resampling")
@pytest.mark.parametrize("route", ["the same command", "the saved config"])
def test_its_run_resumes_to_the_same_weights(route, tmp_path):
    from part_mm.engine.options import TrainOptions
    from part_mm.engine.training import train

    (tmp_path / "run").mkdir()
    for name in "epoch_1.pth", "split.json":
        shutil.copy(STORED / name, "run")
    options = TrainOptions("demo", "birds", size=32, epochs=2, batch_size=8, dtype="float32", cfg_options=RESNET)
    if route == "the saved config":
        text = (STORED / "config.txt").read_text().replace("/tmp/format1/resnet", "run").replace("/tmp/format1/", "")
        (tmp_path / "run/demo.py").write_text(text.replace("work_dir='resnet'", "work_dir='run'"))
        options = TrainOptions("run/demo.py")
    options.work_dir, options.resume = "run", "auto"
    outcome = train(options)
    # Loose enough for another CPU's rounding, which Adam magnifies where a gradient is zero by right.
    moved = {key: value for key, value in weights(STORED / "model.pth").items() if value.ndim > 1}
    torch.testing.assert_close({key: weights(outcome.checkpoint)[key] for key in moved}, moved, rtol=0, atol=2e-4)
    assert (weights(STORED / "epoch_1.pth")["head.fc.weight"] - moved["head.fc.weight"]).abs().max() > 1e-3
    assert (
        part_mm.load_model(outcome.checkpoint).card.split.holdout
        == torch.load(STORED / "model.pth")["split"]["holdout"]
    )


def test_its_models_go_through_the_commands(cli, tmp_path):
    model = STORED / "vit.pth"
    assert "test top-1" in cli("report", model, "--data-root", "birds", "--out", "report")
    cli("explain", model, "birds/test/yellow-billed plain/0.png", "--out", "why")
    facts = json.loads((tmp_path / "why/0.explained.json").read_text())
    assert {"format_version", "path", "predicted", "label", "score", "versus", "versus_score", "note"} <= facts.keys()
    assert "test top-1" in cli("test", model, "--data-root", "birds")
    assert "test top-1" in cli("train", "--data-root", "birds", "--pretrained", model, "--epochs", 1, "--size", 56)
