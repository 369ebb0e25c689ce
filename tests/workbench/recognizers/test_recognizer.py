"""One contract, which a trained and a fitted model both keep."""

import csv
import io
import re
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.neighbors import NearestNeighbors

import part_mm
from part_mm import PartError
from part_mm.photos.images import UnreadableImage, read_image, write_image
from part_mm.workbench.evaluation.scored import score_image
from part_mm.workbench.explanation.evidence import weigh_evidence
from part_mm.workbench.recognizers.loading import recognizer_for
from part_mm.workbench.recognizers.recognizer import ScoredData
from part_mm.workbench.reporting.wrong_labels import likely_wrong_labels
from tests.helpers import ROOT, edited, onnx_example, run

STRANGER = np.indices((48, 64)).sum(0)[..., None].repeat(3, 2).astype(np.uint8) // 4 % 2 * np.uint8([255, 0, 255])


@pytest.fixture(scope="module")
def fitted_with_parts(tiny, overlapping, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("part_mm.workbench.fitting.finding_parts.STEADY", 0)  # Random weights have no steady parts.
        return part_mm.fit(overlapping, tmp_path_factory.mktemp("fit"), backbone=tiny, parts=3)


@pytest.fixture(params=["trained_on_overlapping", "fitted_with_parts"])
def checkpoint(request):
    return request.getfixturevalue(request.param).checkpoint


@pytest.fixture
def recognizer(checkpoint):
    return recognizer_for(checkpoint, with_parts=True)


def test_scores_come_from_the_embedding_by_every_route(recognizer, overlapping):
    paths = [*sorted(overlapping.glob("test/*/0.png")), Path("absent.png")]
    for _ in "computed", "cached":
        outputs = dict(recognizer.cached_outputs(paths))
        assert isinstance(outputs.pop(4), UnreadableImage)
        for index, cached in outputs.items():
            direct = recognizer.outputs(read_image(paths[index]))
            np.testing.assert_allclose(cached.embedding, direct.embedding, atol=1e-4)
            by_hand = recognizer.network.head.fc(torch.from_numpy(direct.embedding)).detach()
            np.testing.assert_allclose([cached.logits, direct.logits], [by_hand, by_hand], atol=1e-3)


def test_neighbours_are_the_training_photographs_of_the_highest_cosine(recognizer, overlapping):
    photos = recognizer.training_set.photos
    assert all(Path(photo.path).parts[:2] == ("train", recognizer.classes[photo.label]) for photo in photos)
    assert not {photo.path for photo in photos} & set(recognizer.card.split.holdout)
    gallery = [recognizer.outputs(read_image(overlapping / photo.path)).embedding for photo in photos]
    query = recognizer.outputs(read_image(overlapping / "test/rust/1.png")).embedding
    distances, rows = NearestNeighbors(n_neighbors=3, metric="cosine").fit(gallery).kneighbors([query])
    neighbours = recognizer.neighbours(query, 3)
    assert [(n.path, n.label) for n in neighbours] == [(photos[i].path, photos[i].path.split("/")[1]) for i in rows[0]]
    assert [n.likeness for n in neighbours] == pytest.approx(1 - distances[0], abs=2e-3)
    assert recognizer.neighbours_are_at_hand

    cosine = {n.path: n.likeness for n in recognizer.neighbours(query, len(photos))}
    likest = recognizer.likest_of_class(query, 1)
    assert {path.split("/")[1] for path in likest} == {"olive"}
    assert likest == sorted(likest, key=cosine.get, reverse=True)


def test_a_stranger_is_unknown_in_python_the_table_and_the_export(checkpoint, overlapping, cli):
    write_image(Path("stranger.png"), STRANGER)
    paths = ["stranger.png", *map(str, sorted(overlapping.glob("test/*/*")))]
    stranger, *known = found = part_mm.predict(checkpoint, paths, unknown_below=0.05)
    assert stranger.label == "unknown"
    assert np.mean([each.label == "unknown" for each in known]) <= 0.15
    assert 0.25 < np.median([each.familiarity for each in known]) < 0.9

    rows = list(csv.DictReader(io.StringIO(cli("predict", checkpoint, *paths, "--unknown-below", 0.05))))
    assert [(row["label"], row["best_guess"]) for row in rows] == [(each.label, each.top[0][0]) for each in found]
    cli("export", checkpoint, "model.onnx", "--unknown-below", 0.05)
    exported = [line.split("\t")[1] for line in run(sys.executable, "-c", onnx_example(), *paths).splitlines()]
    assert exported == [each.label for each in found]


def test_parts_cover_the_photograph_and_their_evidence_sums_to_the_margin(recognizer, overlapping):
    image = read_image(overlapping / "test/amber/0.png")
    parts = recognizer.find_parts(image)
    num_parts = len(recognizer.card.part_names or recognizer.network.head.parts.branches)
    assert (parts.labels.shape, len(parts.scores)) == (image.shape[:2], 1 + num_parts)
    assert 0 < parts.labels.max() <= num_parts
    assert (parts.descriptors is not None) == recognizer.is_fitted

    evidence = weigh_evidence(recognizer, image, "AMBER", "teal")
    logits = recognizer.outputs(image).logits / recognizer.temperature
    assert evidence.label == "amber"
    assert (evidence.regions == recognizer.card.part_names) == evidence.has_parts == recognizer.is_fitted
    assert [evidence.margin, sum(evidence.shares)] == pytest.approx([logits[0] - logits[3]] * 2, abs=1e-4)
    for row in evidence.rows:
        assert [{example.path.split("/")[1] for example in side} for side in row.examples] == [{"amber"}, {"teal"}]


def test_a_label_that_was_changed_to_a_distant_class_is_listed_as_likely_wrong(checkpoint, overlapping, tmp_path):
    data = shutil.copytree(overlapping, tmp_path / "data")
    clearest = max(part_mm.predict(checkpoint, data / "test/teal"), key=lambda each: dict(each.top).get("teal", 0))
    Path(clearest.path).rename(data / "test/rust/moved.png")
    wrong = part_mm.report(checkpoint, data, "out")["likely_wrong_labels"]
    suggested = {each["path"]: (each["label"], each["suggested"]) for each in wrong}
    assert suggested["test/rust/moved.png"] == ("rust", "teal")
    assert [each["suspicion"] for each in wrong] == sorted((each["suspicion"] for each in wrong), reverse=True)


def test_away_from_its_data_it_predicts_and_has_no_training_photographs(checkpoint, overlapping, tmp_path):
    (tmp_path / "far/away").mkdir(parents=True)
    moved = shutil.copy(checkpoint, tmp_path / "far/away")
    image = read_image(overlapping / "test/amber/0.png")
    assert part_mm.predict(moved, image, channels="BGR") == part_mm.predict(checkpoint, image, channels="BGR")
    assert recognizer_for(moved).training_set.photos == []
    assert recognizer_for(moved, data_root=overlapping).training_set == recognizer_for(checkpoint).training_set
    with pytest.raises(PartError, match="There is no nowhere"):
        part_mm.explain(moved, overlapping / "test/amber/0.png", "why", data_root="nowhere")


def test_away_from_its_data_it_answers_unknown_finds_neighbours_and_holds_its_answers(checkpoint, tmp_path):
    (tmp_path / "far/away").mkdir(parents=True)
    away = recognizer_for(shutil.copy(checkpoint, tmp_path / "far/away"))
    assert away.training_set.photos == []
    assert part_mm.predict(away, STRANGER, channels="BGR")[0].label == "unknown"
    assert len(away.neighbours(away.outputs(STRANGER).embedding, 2)) == 2
    assert (len(away.held_out_answers.scores) > 20, len(away.held_out_answers.test_scores)) == (True, 40)


def test_a_trained_file_without_a_memory_finds_the_same_in_its_data(trained_on_overlapping, overlapping):
    whole = recognizer_for(trained_on_overlapping.checkpoint)
    older = edited(trained_on_overlapping.checkpoint, format_version=3)
    with pytest.raises(PartError, match="needs its training photographs"):
        recognizer_for(shutil.copy(older, Path(tempfile.mkdtemp(dir=".")))).prepare_neighbours()
    bare = recognizer_for(older, data_root=overlapping)
    assert (bare.unknown_below, bare.outputs(STRANGER).familiarity) == (0, None)  # unless asked
    bare.prepare_familiarity()
    image = read_image(overlapping / "test/rust/1.png")
    assert bare.outputs(image).familiarity == pytest.approx(whole.outputs(image).familiarity, abs=1e-3)
    assert bare.gallery.photos == whole.gallery.photos
    for key in "scores", "right", "test_scores", "test_right":
        assert getattr(bare.held_out_answers, key) == pytest.approx(getattr(whole.held_out_answers, key), abs=1e-4)


def test_a_trained_model_says_what_it_lacks_to_answer_unknown(trained):
    assert recognizer_for(trained.checkpoint).unknown_below == 0
    with pytest.raises(PartError, match="hold-out of 19 photographs, and this one has 6"):
        recognizer_for(trained.checkpoint).prepare_familiarity()


def test_for_a_trained_model_a_distant_class_outranks_a_slip_between_twins(trained_on_overlapping):
    mean_logits = np.array([[3.0, 2.5, 0], [2.5, 3, 0], [0, 0, 5]])
    logits = dict(slip=[0.0, 3, 0], misfiled=[0.0, 0, 2], right=[2.0, 0, 0])
    images = [score_image(name, "test", 0, np.array(row), 1.0) for name, row in logits.items()]
    data = ScoredData(images, list(logits), torch.randn(3, 4), mean_logits)
    wrong = likely_wrong_labels(recognizer_for(trained_on_overlapping.checkpoint).label_margins(data))
    assert [(each.path, each.rival, each.suspicion) for each in wrong] == [("misfiled", 2, 8), ("slip", 1, 1.5)]


def test_nothing_outside_loading_asks_for_a_models_kind():
    asks = re.compile(r"card\.fit\b|(Trained|Fitted)Recognizer")
    files = {path.name for path in (ROOT / "part_mm/workbench").rglob("*.py") if asks.search(path.read_text())}
    reads_a_fits_record = {"classifier.py", "grouped_figure.py", "guide.py", "held_out.py", "report.py"}
    reads_a_fits_record |= {"places.py", "review.py", "session.py", "updates.py"}  # the server
    assert files == {"loading.py", "fitted.py", "trained.py"} | reads_a_fits_record
