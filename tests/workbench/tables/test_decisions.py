import csv

import pytest

from part_mm import PartError, load_model
from part_mm.datasets.layouts import read_catalog
from part_mm.photos.content import digest
from part_mm.workbench.tables.decision_table import DECISIONS_FILE, Decision, append, read_decisions
from tests.helpers import quick_train, write_photos


@pytest.fixture
def root(tmp_path):
    write_photos(tmp_path, ["new/n.png"], 50)
    return write_photos(tmp_path / "data", [f"{name}/{i}.png" for name in ("a", "b") for i in range(6)])


def decide(root, action, path, label=""):
    append(root / DECISIONS_FILE, [Decision(action, path, label, digest(root / path))])


def labels(root, **reading):
    catalog = read_catalog(root, reading=reading)
    return {photo.path: catalog.classes[photo.label] for photo in catalog.photos()}


def test_check_and_train_read_them(root, cli, tmp_path):
    decide(root, "label", "a/0.png", "b")
    decide(root, "exclude", "a/1.png")
    decide(root, "label", "../new/n.png", "a")
    found = labels(root)
    assert (found["a/0.png"], "a/1.png" in found, found["../new/n.png"]) == ("b", False, "a")
    assert labels(root, decisions="none")["a/0.png"] == "a"
    assert "1 relabelled, 1 added, 1 excluded" in cli("check", root)
    seen = load_model(quick_train(root, tmp_path / "run", epochs=1, holdout=0.0).checkpoint).card.seen
    assert (digest(tmp_path / "new/n.png") in seen, digest(root / "a/1.png") in seen) == (True, False)


def test_undo_goes_back_one_decision_at_a_time(root):
    for action, label in ("label", "b"), ("label", "c"), ("undo", ""):
        decide(root, action, "a/0.png", label)
    assert labels(root)["a/0.png"] == "b"
    decide(root, "undo", "a/0.png")
    assert labels(root)["a/0.png"] == "a"


def test_a_decision_moves_with_a_renamed_file_and_lapses_with_a_replaced_one(root):
    decide(root, "label", "a/0.png", "b")
    decide(root, "label", "a/1.png", "b")
    (root / "a/0.png").rename(root / "a/renamed.png")
    write_photos(root, ["a/1.png"], 99)
    assert (labels(root)["a/renamed.png"], labels(root)["a/1.png"]) == ("b", "a")
    assert "1 decision has lapsed" in "".join(read_catalog(root).notes)


def test_a_table_that_a_spreadsheet_saved_again_is_read_and_grows(root):
    file = root / DECISIONS_FILE
    decide(root, "label", "a/0.png", "=grün; 1")
    rows = list(csv.reader(file.read_text("utf-8").splitlines()))
    with file.open("w", encoding="utf-8-sig", newline="") as saved:
        csv.writer(saved, delimiter=";").writerows(
            [["My decisions"], [], [name.upper() for name in rows[0]], *rows[1:]]
        )
    decide(root, "exclude", "b/0.png")
    assert [d[:3] for d in read_decisions(file)] == [("label", "a/0.png", "=grün; 1"), ("exclude", "b/0.png", "")]


@pytest.mark.parametrize(
    ("row", "words"), [("3,,label,a/0.png,b,", "newer part_mm"), ("1,,delete,a/0.png,,", "line 3")]
)
def test_a_row_that_is_not_understood_stops_the_reading(root, row, words):
    decide(root, "exclude", "b/0.png")
    with (root / DECISIONS_FILE).open("a") as file:
        file.write(row)
    with pytest.raises(PartError, match=words):
        read_catalog(root)


def test_a_typed_label_means_the_class_that_it_spells(root):
    for path, label in ("a/0.png", "B"), ("a/1.png", "new one"), ("a/2.png", "New\xa0one"):
        decide(root, "label", path, label)
    assert [labels(root)[f"a/{i}.png"] for i in range(3)] == ["b", "new one", "new one"]


def test_a_relabelled_test_photograph_stays_in_the_test_split(tmp_path):
    names = [f"{split}/{name}/{i}.png" for split in ("train", "test") for name in "ab" for i in range(2)]
    root = write_photos(tmp_path / "data", names)
    decide(root, "label", "test/a/0.png", "b")
    catalog = read_catalog(root)
    assert {photo.path: photo.label for photo in catalog.splits["test"]}["test/a/0.png"] == 1
    assert len(catalog.splits["train"]) == 4


def test_keep_does_not_add_a_photograph_that_has_no_label(root):
    decide(root, "keep", "../new/n.png", "a")
    assert labels(root) == labels(root, decisions="none")
