import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from part_mm import load_model, predict
from part_mm.photos.images import write_image
from part_mm.workbench.apis.pages import report
from tests.helpers import photo, quick_train

COLOURS = {
    "<b>x": (0, 0, 200),
    "green": (0, 200, 0),
    "blue": (200, 0, 0),
    "twin a": (0, 200, 200),
    "twin b": (0, 200, 200),
}
# where it is filed -> what it shows
WRONG = {"train/green/0.png": "blue", "train/blue/1.png": "<b>x", "test/<b>x/0.png": "green"}


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """Synthetic classes told by their tint. Two have the same one, and three images are filed wrongly."""
    root, seeds = tmp_path_factory.mktemp("planted"), iter(range(999))
    for split, count in ("train", 24), ("test", 10):
        for name in COLOURS:
            for path in (f"{split}/{name}/{i}.png" for i in range(count)):
                write_image(root / "data" / path, photo(next(seeds)) // 5 + np.uint8(COLOURS[WRONG.get(path, name)]))
    return quick_train(root / "data", root / "run", epochs=8), root / "data"


def test_planted_faults_come_first(planted, cli, tmp_path):
    outcome, data = planted
    assert f"test top-1: {outcome.top1:.1f}" in cli("report", outcome.checkpoint, "--data-root", data, "--out", "out")
    figures = json.loads((tmp_path / "out/report.json").read_text())
    assert figures["confused_pairs"][0]["classes"] == ["twin a", "twin b"]
    assert {s["path"]: s["suggested"] for s in figures["likely_wrong_labels"][:3]} == WRONG
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;b&gt;x" in page
    assert "<b>x" not in page
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page))


def test_new_data_with_some_of_the_classes_and_a_bad_file(planted, tmp_path):
    outcome, data = planted
    for name in "blue", "green":
        shutil.copytree(data / "test" / name, tmp_path / "new" / name)
    (tmp_path / "new/blue/bad.jpg").touch()
    figures = report(outcome.checkpoint, "new", "out")
    assert (figures["scored_on"], figures["accuracy"]["right"], figures["accuracy"]["images"]) == ("all", 20, 20)
    assert figures["unreadable"] == [dict(path="blue/bad.jpg", problem="an empty file")]


@pytest.mark.parametrize("folder", ["", "train"])
def test_a_rank_goes_by_summed_scores_on_a_test_split_and_in_cross_validation(
    fitted_on_overlapping, overlapping, folder
):
    genus = dict(amber="A", olive="B", rust="B", teal="B")
    Path("ranks.csv").write_text("class,genus\n" + "\n".join(map(",".join, genus.items())))
    model = load_model(fitted_on_overlapping.checkpoint)
    record, classes = model.card.fit, model.card.classes
    if folder:  # Near ties, which a best class and a sum decide differently.
        rows = [row for row in record.training_rows() if record.predicted[row] >= 0]
        record.best_scores = [[0.4, 0.3, 0.2, 0.1]] * len(record.paths)
        labelled = [(classes[record.labels[row]], [classes[k] for k in record.best_classes[row]]) for row in rows]
        answers = [(label, list(zip(best, record.best_scores[0], strict=True))) for label, best in labelled]
    else:
        model.card.temperature = 5.0
        answers = [(each.site, each.top) for each in predict(model, overlapping / "test", top_k=4)]
    summed = np.mean([("A" if dict(top)["amber"] > 0.5 else "B") == genus[label] for label, top in answers])
    assert summed != np.mean([genus[top[0][0]] == genus[label] for label, top in answers])
    rank = report(model, overlapping / folder, "out", taxonomy="ranks.csv")["ranks"][1]
    assert (rank["top1"], rank["by_best_class"]) == (pytest.approx(100 * summed), 0)
