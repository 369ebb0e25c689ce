import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import part_mm
from part_mm import PartError
from part_mm.models.families import FAMILIES
from part_mm.workbench.recognizers import published
from tests.helpers import TINTS


@pytest.fixture
def by_name(tiny, cli):
    Path("colours.csv").write_text("\ufeff" + "\r\n".join(["class", *map(str.title, TINTS), "", ""]), "utf-8")
    printed = cli("fit", "--classes", "colours.csv", "--backbone", tiny)
    assert printed.splitlines()[-1] == "work_dirs/colours/model.pth  not scored"
    assert "It has no score, promises no precision" in printed
    return "work_dirs/colours/model.pth"


def test_names_alone_predict_as_the_text_tower_says_and_promise_nothing(by_name, tinted, cli):
    paths = sorted(tinted.glob("test/*/*"))[::5]
    found = part_mm.predict(by_name, paths)
    cli("embed", by_name, *paths, "--out", "e.npz")
    embeddings = F.normalize(torch.tensor(np.load("e.npz")["embeddings"]), dim=1)
    scores, best = (
        (110 * embeddings @ published.embed_texts(FAMILIES["tiny-siglip"].frozen, list(TINTS)).T).softmax(1).max(1)
    )
    assert [each.label for each in found] == [list(TINTS)[label].title() for label in best]
    assert [each.score for each in found] == pytest.approx(scores.tolist(), abs=1e-3)
    assert "precision" in cli("predict", by_name, paths[0], "--precision", 0.9, code=1)

    cli("export", by_name, "model.onnx")
    assert [each.label for each in part_mm.predict("model.onnx", paths)] == [each.label for each in found]
    cli("explain", by_name, paths[0], "--out", "why")


def test_an_update_keeps_the_classes_that_still_have_no_photograph(by_name, tinted):
    first, *others = TINTS
    shutil.copytree(tinted / "train" / first, Path("labelled", first))
    one_class = part_mm.fit("labelled", from_model=by_name, parts=0)
    assert part_mm.load_model(one_class.checkpoint).card.classes == [first, *map(str.title, others)]
    assert (one_class.accuracies, one_class.unknown_below) == ({}, 0)
    assert (one_class.changes.classes_added, one_class.changes.classes_removed) == ([], [])
    assert any("Known by name alone" in note for note in one_class.notes)

    whole = part_mm.fit(tinted, from_model=one_class.checkpoint)
    assert (whole.classes, whole.test_top1, whole.unknown_below) == (4, 100, 0.05)


def test_the_first_update_gives_its_labels_back_and_is_compared_with_the_names(by_name, tinted):
    paths = [path for name in list(TINTS)[:3] for path in sorted(tinted.glob(f"train/{name}/*"))[:3]]
    labels = [path.parent.name for path in paths]
    for path, label in zip(paths, labels, strict=True):
        Path("labelled", label).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, Path("labelled", label))
    before = [each.label.lower() for each in part_mm.predict(by_name, paths)]
    update = part_mm.fit("labelled", from_model=by_name, parts=0, reading=dict(no_groups=True))
    changes = update.changes
    assert (changes.compared, changes.compared_on) == (9, "cross-validation")
    assert changes.top1_before == pytest.approx(100 * np.mean(np.equal(before, labels)))
    assert changes.top1_before < changes.top1_after
    assert changes.answers.keys() == changes.earlier_answers.keys() == {*changes.turned_right, *changes.turned_wrong}
    assert all(changes.answers[path] == Path(path).parent.name for path in changes.turned_right)

    part_mm.export(update.checkpoint, "int8.onnx", int8=True)  # It checks the float32 graph's logits on the way.
    for model in update.checkpoint, "int8.onnx":
        assert [each.label for each in part_mm.predict(model, paths)] == labels
    (explained,) = part_mm.explain(update.checkpoint, paths[:1])
    assert explained.evidence.label == labels[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(), "Name a folder of photographs"),
        (dict(classes=["wren"]), "two or more"),
        (dict(classes=["wren", "robin"], backbone="tiny-dino"), "cannot read a name"),
        (dict(classes=["17", "18"]), "only a name in words"),
        (dict(classes=["wren", "robin"], unknown_below=0.1), "needs photographs of every class"),
        (dict(classes=["wren", "robin"], reading=dict(layout="table")), "--layout cannot act"),
        (dict(classes=["wren", "robin"], framing=60), "a share from 0.2 to 1"),
        (dict(data_root=7), "data_root must be text or a path"),
        (dict(classes="absent.txt"), "absent.txt"),
    ],
)
def test_what_names_cannot_do_is_refused(options, message, tiny):
    with pytest.raises(PartError, match=message):
        part_mm.fit(**{"backbone": tiny, **options})
    assert not Path("work_dirs").exists()
