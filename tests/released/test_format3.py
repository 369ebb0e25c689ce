"""What commit 61fe41c stored opens whole, and answers as it did.

The files in format3/ are synthetic, and are never written again.
"""

import json
import os
from pathlib import Path

import cv2
import pytest
import torch

import part_mm
from part_mm.formats.results import Result
from part_mm.workbench.server.updates import Update
from tests.box_files import rows_of
from tests.helpers import weights
from tests.released.test_format2 import assert_answers_hold, assert_export_answers, assert_holds, cells
from tests.released.write_format2 import answers
from tests.released.write_format3 import SEASON

STORED = Path(__file__).parent / "format3"
ANSWERS = json.loads((STORED / "answers.json").read_text())
WRITTEN_IN = "/tmp/format3"
pytestmark = pytest.mark.usefixtures("among_stored_files")


def test_the_fitted_model_gives_its_answers():
    assert_answers_hold(answers("fitted/model.pth"), ANSWERS)


def test_the_fitted_model_opens_whole_and_updates():
    stored, model = torch.load("fitted/model.pth"), part_mm.load_model("fitted/model.pth")
    assert vars(model.card.taxonomy) == stored["taxonomy"]
    assert vars(model.card.fit) == stored["fit"] | dict(best_classes=[], best_scores=[])
    torch.testing.assert_close(dict(model.state_dict()), stored["state_dict"], rtol=0, atol=0)
    assert Update.load(Path("fitted")).identity == model.card.identity

    changes = part_mm.fit("photos", "again", from_model="fitted/model.pth").changes
    assert (changes.added, changes.removed, changes.relabelled) == (0, 0, 0)  # So the decisions stand too.
    assert torch.load("again/model.pth")["taxonomy"] == stored["taxonomy"]


def test_the_export_gives_the_models_scores():
    assert_export_answers("model.onnx", ANSWERS["predictions"])


def assert_same_answers(table):
    """A checklist no longer makes a taxon sure, and warns on a sum, so those columns may differ."""
    now, then = (rows_of(Path(path).read_text()) for path in (table, STORED / "rows.csv"))
    kept = [column for column in then[0] if not column.startswith(("rank", "taxon", "excluded"))]
    now, then = ([[row[column] for column in kept] for row in rows] for rows in (now, then))
    assert_holds(cells("\n".join(map(",".join, now))), cells("\n".join(map(",".join, then))))


def test_a_seasons_table_is_as_it_was(cli):
    cli(*SEASON, "--out", "again.csv")
    assert_same_answers("again.csv")


def test_a_stopped_predict_is_finished(cli):
    journal = Path("stopped.csv.unfinished")
    journal.write_text(journal.read_text().replace(WRITTEN_IN, os.getcwd()))
    for path in Path("season").glob("*/*.png"):
        os.utime(path, ns=(0, 0))
    cli(*SEASON, "--out", "stopped.csv")
    assert_same_answers("stopped.csv")


def test_the_trained_model_gives_its_scores():
    expected = json.loads(Path("scores.json").read_text())
    assert_holds({each.path: dict(each.top) for each in part_mm.predict("trained/model.pth", "photos/test")}, expected)
    assert part_mm.test("trained/model.pth").top1 == Result.load(Path("trained/result.json")).top1


@pytest.mark.skipif(cv2.__version__ < "5", reason="the stored run's augmentation has OpenCV 5's resampling")
def test_its_run_resumes_from_the_saved_config_to_the_same_weights():
    Path("trained/model.pth").unlink()
    Path("trained/demo.py").write_text(Path("trained/config.txt").read_text().replace(WRITTEN_IN, os.getcwd()))
    outcome = part_mm.train("trained/demo.py", resume=True)
    # Loose enough for another CPU's rounding, which Adam and the refit magnify.
    moved = {key: value for key, value in weights(STORED / "trained/model.pth").items() if value.ndim > 1}
    torch.testing.assert_close({key: weights(outcome.checkpoint)[key] for key in moved}, moved, rtol=0.02, atol=2e-3)
    assert (weights("trained/epoch_1.pth")["head.fc.weight"] - moved["head.fc.weight"]).abs().max() > 0.05
