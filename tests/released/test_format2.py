"""What commit ed8abe3 stored opens whole, and answers as it did.

The files in format2/ are synthetic, and are never written again.
"""

import copy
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
from part_mm.datasets.layouts import read_catalog
from tests.released.write_format2 import answers, narrow_families

STORED = Path(__file__).parent / "format2"
ANSWERS = json.loads((STORED / "answers.json").read_text())


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The stored photographs, model and cache in the working directory, with the backbones that they were made on."""
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("PART_MM_CACHE", str(tmp_path / "cache"))
    (tmp_path / "hub").mkdir()
    with narrow_families(tmp_path / "hub"):
        yield


def assert_holds(now, then, where="answers"):
    """Every stored key is still there, with its value. Numbers may differ by another CPU's rounding."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_holds(now[key], value, f"{where}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for i, (ours, theirs) in enumerate(zip(now, then, strict=True)):
            assert_holds(ours, theirs, f"{where}.{i}")
    else:
        assert now == (pytest.approx(then, abs=2e-3, rel=1e-3) if isinstance(then, float) else then), where


def assert_answers_hold(now, then):
    then = copy.deepcopy(then)
    if cv2.__version__ < "5":  # The stored regions have OpenCV 5's resampling.
        del then["explanation"]
    for report in now["report"], then["report"]:  # Pairs with equal mistakes are now ranked by how near they came.
        report["confused_pairs"].sort(key=lambda pair: sorted(pair["classes"]))
    for rank in then["report"].get("ranks", [])[1:]:  # It went by the best class, and `predict` goes by summed scores.
        del rank["top1"], rank["interval"]
    for stored in then["report"]["accuracy"], *then["report"].get("ranks", [])[:1]:  # Frames of a burst count for less.
        assert now["report"]["accuracy"]["interval"] == pytest.approx(stored.pop("interval"), abs=3)
    for level in then["report"].get("acceptance", {}).get("levels", []):
        del level["why_not"]  # a sentence
    assert_holds(now, then)


def test_the_model_gives_its_answers(project):
    assert_answers_hold(answers("run/model.pth"), ANSWERS)


def test_the_model_opens_whole(project):
    stored, model = torch.load("run/model.pth"), part_mm.load_model("run/model.pth")
    for key in "classes", "temperature", "seen", "part_names", "created":
        assert getattr(model.card, key) == stored[key]
    assert vars(model.card.fit) == stored["fit"] | dict(best_classes=[], best_scores=[])
    torch.testing.assert_close(dict(model.state_dict()), stored["state_dict"], rtol=0, atol=0)


def cells(text):
    rows = csv.reader(io.StringIO(text))
    return [[float(cell) if cell[:1].isdigit() else cell for cell in row] for row in rows]


def test_the_predictions_table_is_as_it_was(project, cli):
    printed = cli("predict", "run/model.pth", "photos/test", "stranger.png")
    assert_holds(cells(printed), cells(Path("predictions.csv").read_text()))


def test_the_decisions_stand(project):
    catalog = read_catalog("photos")
    labels = {photo.path: catalog.classes[photo.label] for photo in catalog.photos()}
    paths = "train/amber/0.png", "train/olive/0.png", "train/teal/0.png", "train/teal/1.png"
    assert [labels.get(path) for path in paths] == ["rust", None, "teal", "teal"]


def test_the_cache_is_read_and_the_model_updates(project):
    """The classifier is solved anew, and may choose a backbone that has not yet seen the test photographs."""
    earlier = json.loads(Path("run/fit.json").read_text())
    result = part_mm.fit("photos", "again", from_model="run/model.pth")
    changes = result.changes
    has_another_backbone = any(weight and not earlier["blend"][name] for name, weight in result.blend.items())
    assert result.embedded == (changes.compared if has_another_backbone else 0)
    assert (changes.added, changes.removed, changes.relabelled, changes.compared_on) == (0, 0, 0, "test")
    assert changes.top1_before == pytest.approx(earlier["test_top1"])

    figures = json.loads(Path("again/fit.json").read_text())
    assert figures.keys() >= earlier.keys()
    kept = "classes", "photographs", "parts", "unknown_below"
    assert [figures[key] for key in kept] == [earlier[key] for key in kept]
    again, stored = (torch.load(f"{folder}/model.pth") for folder in ("again", "run"))
    assert again.keys() - stored.keys() == {"taxonomy", "memory", "name_embeddings"}  # which format 3 adds
    assert again.keys() > stored.keys()
    assert again["fit"].keys() >= stored["fit"].keys()
    for key in "paths", "digests", "labels":
        assert again["fit"][key] == stored["fit"][key]


@pytest.mark.parametrize("again", [False, True], ids=["stored", "exported again"])
def test_the_export_gives_the_models_scores(project, again, cli):
    if again:
        cli("export", "run/model.pth", "model.onnx")  # which may replace an export of ours
    assert_export_answers("model.onnx", ANSWERS["predictions"])


def assert_export_answers(file, predictions):
    session = onnxruntime.InferenceSession(file)
    meta = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    steps = meta["preprocessing"]
    assert meta["unknown_below"] == 0.05
    for expected in predictions:
        image = cv2.resize(cv2.imread(expected["path"]), (steps["crop"], steps["crop"]))[..., ::-1]
        batch = ((image - steps["mean"]) / steps["std"]).transpose(2, 0, 1)[None].astype(np.float32)
        logits, familiarity = session.run(["logits", "familiarity"], {"images": batch})
        scores = torch.from_numpy(logits[0] / meta["temperature"]).softmax(0)
        assert meta["classes"][scores.argmax()] == expected["top"][0][0]
        assert_holds([scores.max().item(), familiarity.item()], [expected["score"], expected["familiarity"]])
