"""What commit 89b5999 stored opens whole, and answers as it did.

The files in format4/ are synthetic, and are never written again.
"""

import json
import os
from dataclasses import replace
from pathlib import Path

import cv2
import pytest
import torch

import part_mm
from part_mm.formats.results import Result
from part_mm.models.families import FAMILIES
from part_mm.workbench.server.updates import Update
from tests.helpers import weights
from tests.released.test_format2 import assert_answers_hold, assert_holds, cells
from tests.released.write_format2 import answers
from tests.released.write_format3 import SEASON
from tests.released.write_format4 import MODELS, predictions

STORED = Path(__file__).parent / "format4"
WRITTEN_IN = "/tmp/format4"
pytestmark = pytest.mark.usefixtures("among_stored_files")


def stored(name):
    return json.loads((STORED / name).read_text())


@pytest.mark.parametrize("model", MODELS)
def test_each_model_and_export_gives_its_predictions(model):
    now, then = predictions(model), stored("predictions.json")[model]
    if model == "int8.onnx":  # Its rounding differs from one CPU to another.
        for ours, theirs in zip(now, then, strict=True):
            assert dict(ours["top"]) == pytest.approx(dict(theirs["top"]), abs=0.1)
    else:
        assert_holds(now, then)


def test_the_fitted_model_gives_its_report_and_explanation():
    then = stored("answers.json")
    # A familiarity of 0.16 is no longer called unusual.
    then["explanation"]["note"] = then["explanation"]["note"].partition("although none is right. ")[2]
    now = answers("fitted/model.pth")
    # One of the eight test photographs looks unusual, and so is no longer on the curve of what can be accepted.
    curve, stored_curve = now["report"]["acceptance"]["curve"], then["report"]["acceptance"].pop("curve")
    assert len(curve) == len(stored_curve) - 1
    assert_holds(curve[:2], stored_curve[:2])
    assert_answers_hold(now, then)


@pytest.mark.parametrize("folder", ["fitted", "names", "day_one"])
def test_each_fitted_model_opens_whole(folder):
    file, model = torch.load(f"{folder}/model.pth"), part_mm.load_model(f"{folder}/model.pth")
    torch.testing.assert_close({key: model.state_dict()[key] for key in file["state_dict"]}, dict(file["state_dict"]))
    assert model.card.classes == file["classes"]


def test_the_fitted_model_updates_with_its_decisions_and_taxonomy():
    assert Update.load(Path("fitted")).identity == part_mm.load_model("fitted/model.pth").card.identity
    changes = part_mm.fit("photos", "again", from_model="fitted/model.pth").changes
    assert (changes.added, changes.removed, changes.relabelled) == (0, 0, 0)
    assert torch.load("again/model.pth")["taxonomy"] == torch.load("fitted/model.pth")["taxonomy"]


@pytest.mark.parametrize("folder", ["names", "day_one"])
def test_a_model_from_names_updates_and_gives_its_labels_back(folder):
    siglip = FAMILIES["tiny-siglip"]
    FAMILIES["tiny-siglip"] = replace(siglip, frozen=replace(siglip.frozen, reads_names=True))  # `_project` undoes it
    update = part_mm.fit("few", "again", from_model=f"{folder}/model.pth", parts=0)
    assert (update.classes, update.changes.added) == (4, 4 if folder == "names" else 0)
    assert [each.label for each in part_mm.predict(update.checkpoint, "few")] == ["amber", "amber", "teal", "teal"]


def test_a_seasons_table_is_as_it_was_also_when_a_stopped_run_is_finished(cli):
    journal = Path("stopped.csv.unfinished")
    journal.write_text(journal.read_text().replace(WRITTEN_IN, os.getcwd()))
    for path in Path("season").glob("*/*.png"):
        os.utime(path, ns=(0, 0))
    for table in "again.csv", "stopped.csv":
        cli(*SEASON, "--out", table)
        assert_holds(cells(Path(table).read_text()), cells((STORED / "rows.csv").read_text()))


def test_the_trained_model_keeps_its_score_and_its_memory():
    assert part_mm.test("trained/model.pth").top1 == Result.load(Path("trained/result.json")).top1
    memory = part_mm.load_model("trained/model.pth").card.memory
    assert memory.paths == torch.load("trained/model.pth")["memory"]["paths"]


@pytest.mark.skipif(cv2.__version__ < "5", reason="the stored run's augmentation has OpenCV 5's resampling")
def test_its_run_resumes_from_the_saved_config_to_the_same_weights():
    Path("trained/model.pth").unlink()
    Path("trained/demo.py").write_text(Path("trained/config.txt").read_text().replace(WRITTEN_IN, os.getcwd()))
    outcome = part_mm.train("trained/demo.py", resume=True)
    # Loose enough for another CPU's rounding, which Adam magnifies.
    moved = {key: value for key, value in weights(STORED / "trained/model.pth").items() if value.ndim > 1}
    torch.testing.assert_close({key: weights(outcome.checkpoint)[key] for key in moved}, moved, rtol=0.02, atol=2e-3)
    assert part_mm.load_model(outcome.checkpoint).card.memory is not None
