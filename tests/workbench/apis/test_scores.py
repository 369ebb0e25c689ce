"""Every score that `fit`, `report` and `serve` give, against scikit-learn, on classes that overlap."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from scipy.special import softmax
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.utils.class_weight import compute_sample_weight

import part_mm
from part_mm.models.families import FAMILIES
from part_mm.photos.images import read_image, resize, write_image
from part_mm.workbench.evaluation.cross_validation import make_folds
from part_mm.workbench.recognizers import published
from part_mm.workbench.recognizers.loading import recognizer_for
from tests.helpers import OVERLAPPING, photo, quick_train, write_overlapping
from tests.reference import discriminant_logits, held_out_logits


class Refitted(NamedTuple):
    judged: np.ndarray  # whether each training photograph is among the following
    labels: np.ndarray
    learned: np.ndarray  # logits by the classifier of all photographs
    held_out: np.ndarray  # logits by a classifier refitted without each photograph's group


def refit(result, root):
    """A literal discriminant on the model's embeddings of its training photographs, with the model's shrinkage."""
    model = part_mm.load_model(result.checkpoint)
    record, count = model.card.fit, result.photographs
    x = part_mm.embed(model, [root / path for path in record.paths[:count]]).embeddings.astype(float)
    labels = np.array([model.card.classes.index(Path(path).parent.name) for path in record.paths[:count]])
    learned = discriminant_logits(x, labels, x, result.penalty)

    # The model's logits must be those, with one factor.
    ours = model.head.fc(torch.from_numpy(x).float()).detach().numpy()
    sharpness = (learned * ours).sum() / (learned * learned).sum()
    np.testing.assert_allclose(ours, sharpness * learned, atol=0.005)
    folds = make_folds(torch.from_numpy(labels), torch.tensor(record.groups))
    held_out = held_out_logits(x, labels, folds, result.penalty)
    judged = ~np.isnan(held_out[:, 0])
    return Refitted(judged, labels[judged], ours[judged], sharpness * held_out[judged])


def answers_in(model, folder):
    """The labels, the best classes and their scores, by `predict`."""
    found = part_mm.predict(model, folder, unknown_below=0)
    labels = [Path(each.path).parent.name for each in found]
    return np.array(labels), np.array([each.label for each in found]), np.array([each.score for each in found])


def test_cross_validation_equals_refitting_fold_by_fold(fitted_on_overlapping, overlapping):
    result = fitted_on_overlapping
    judged, labels, learned, held_out = refit(result, overlapping)
    predicted = held_out.argmax(1)
    assert 40 < result.cross_validated_top1 < 100 * np.mean(learned.argmax(1) == labels)
    assert result.cross_validated_top1 == pytest.approx(100 * metrics.accuracy_score(labels, predicted))
    assert result.cross_validated_mean_recall == pytest.approx(100 * metrics.balanced_accuracy_score(labels, predicted))
    assert result.cross_validated_mean_recall != pytest.approx(result.cross_validated_top1)

    record, count = part_mm.load_model(result.checkpoint).card.fit, len(labels)
    others = np.where(np.eye(4)[labels], -np.inf, held_out)
    rows = np.flatnonzero(judged)
    assert np.take(record.predicted, rows).tolist() == predicted.tolist()
    assert np.take(record.rivals, rows).tolist() == others.argmax(1).tolist()
    assert np.take(record.margins, rows) == pytest.approx(held_out[np.arange(count), labels] - others.max(1), abs=0.01)
    assert np.take(record.scores, rows) == pytest.approx(softmax(held_out, 1).max(1), abs=0.005)


def test_the_logits_are_scaled_to_the_least_held_out_log_loss(fitted_on_overlapping, overlapping):
    _, labels, _, held_out = refit(fitted_on_overlapping, overlapping)
    weights = compute_sample_weight("balanced", labels)
    losses = [metrics.log_loss(labels, softmax(scale * held_out, 1), sample_weight=weights) for scale in (0.7, 1, 1.6)]
    assert np.argmin(losses) == 1


@pytest.mark.parametrize("kind", ["fitted", "trained"])
def test_every_command_gives_the_test_splits_true_score(kind, request, overlapping):
    result = request.getfixturevalue(f"{kind}_on_overlapping")
    labels, predicted, scores = answers_in(result.checkpoint, overlapping / "test")
    right = labels == predicted
    top1 = 100 * right.mean()
    assert 40 < top1 < 95
    assert str(result).endswith(f"test top-1: {top1:.1f}")
    assert part_mm.test(result.checkpoint).top1 == pytest.approx(top1)

    figures, classes = (
        part_mm.report(result.checkpoint, overlapping, "out", reading=dict(no_groups=True)),
        sorted(OVERLAPPING),
    )
    counted = binomtest(int(right.sum()), 40)
    wilson, exact = counted.proportion_ci(method="wilson"), counted.proportion_ci(0.9, "exact")
    interval = min(wilson.low, exact.low), max(wilson.high, exact.high)
    rows = part_mm.predict(result.checkpoint, overlapping / "test")
    assert figures["accuracy"] == dict(
        top1=pytest.approx(top1),
        interval=pytest.approx([100 * end for end in interval]),
        right=right.sum(),
        images=40,
        groups=40,
        mean_recall=pytest.approx(100 * metrics.balanced_accuracy_score(labels, predicted)),
        unknown=sum(row.label == "unknown" for row in rows),
        right_labels=sum(row.label == row.path.split("/")[-2] for row in rows),
    )
    precision, recall, _, support = metrics.precision_recall_fscore_support(labels, predicted, labels=classes)
    assert {row["class"]: [row["precision"], row["recall"], row["images"]] for row in figures["recall"]} == {
        name: pytest.approx([100 * precision[k], 100 * recall[k], support[k]]) for k, name in enumerate(classes)
    }
    assert figures["recall"][0]["recall"] == pytest.approx(100 * recall.min())

    matrix = metrics.confusion_matrix(labels, predicted, labels=classes)
    assert [[cell["count"] for cell in row] for row in figures["confusion"]["cells"]] == matrix.tolist()
    for pair in figures["confused_pairs"]:
        a, b = map(classes.index, pair["classes"])
        assert (pair["errors"], pair["images"]) == (matrix[a, b] + matrix[b, a], support[a] + support[b])
    assert figures["confused_pairs"][0]["errors"] == np.triu(matrix + matrix.T, 1).max()

    bins = np.digitize(scores, [0.2, 0.4, 0.6, 0.8])
    gaps = [abs(scores[bins == b].sum() - right[bins == b].sum()) for b in range(5)]
    assert figures["calibration"]["error"] == pytest.approx(100 * sum(gaps) / 40, abs=0.05)
    known = np.array([each.label != "unknown" for each in part_mm.predict(result.checkpoint, overlapping / "test")])
    assert kind == "trained" or not known.all()
    for row in figures["calibration"]["thresholds"]:
        sure = known & (scores >= row["threshold"])
        assert [row["answered"], row["top1"]] == pytest.approx([100 * sure.mean(), 100 * right[sure].mean()])


def test_a_report_on_the_training_photographs_is_cross_validated(fitted_on_overlapping, overlapping):
    shutil.copytree(overlapping / "train", "alone")
    figures = part_mm.report(fitted_on_overlapping.checkpoint, "alone", "out")
    assert figures["scored_on"] == "cross-validated"
    assert figures["accuracy"]["top1"] == pytest.approx(fitted_on_overlapping.cross_validated_top1)


def test_a_val_split_is_scored_apart_from_the_test_split(tiny, tmp_path):
    data = write_overlapping(tmp_path / "data", dict(train=[6] * 4, val=[7] * 4, test=[5] * 4), seed=1)
    result = part_mm.fit(data, backbone="tiny-dino", parts=0)
    expected = [100 * np.mean(np.equal(*answers_in(result.checkpoint, data / split)[:2])) for split in ("val", "test")]
    assert expected[0] != expected[1]
    assert [result.val_top1, result.test_top1] == pytest.approx(expected)


def test_a_burst_is_left_out_whole_by_its_capture_times(tiny, overlapping, tmp_path, monkeypatch):
    """The same pixels twice, once with times. Each class is cut into bursts of three, a minute apart."""
    monkeypatch.setattr(
        "part_mm.workbench.recognizers.likeness._ALIKE", 2
    )  # No cosine reaches it, so likeness joins none.
    for path in sorted(overlapping.glob("train/*/*.png")):
        burst, frame = divmod(int(path.stem), 3)
        exif = Image.Exif()
        hour = 10 + sorted(OVERLAPPING).index(path.parent.name)
        exif.get_ifd(0x8769)[0x9003] = f"2024:05:01 {hour}:{burst:02}:{4 * frame:02}"
        for folder, options in ("timed", dict(exif=exif)), ("untimed", {}):
            target = tmp_path / folder / path.parent.name / f"{path.stem}.jpg"
            target.parent.mkdir(parents=True, exist_ok=True)
            Image.open(path).save(target, quality=95, **options)

    def split_bursts(result):
        record, groups_of_burst = part_mm.load_model(result.checkpoint).card.fit, {}
        for path, group in zip(map(Path, record.paths), record.groups, strict=True):
            groups_of_burst.setdefault((path.parent, int(path.stem) // 3), set()).add(group)
        return sum(len(groups) > 1 for groups in groups_of_burst.values())

    timed, untimed = (part_mm.fit(folder, backbone="tiny-dino", parts=0) for folder in ("timed", "untimed"))
    assert (split_bursts(timed), timed.groups, untimed.groups) == (0, 10 + 8 + 5 + 3, 74)
    _, labels, _, held_out = refit(timed, tmp_path / "timed")
    assert timed.cross_validated_top1 == pytest.approx(100 * np.mean(held_out.argmax(1) == labels))


def test_the_classes_names_help_where_they_describe_the_classes(tiny, tmp_path, monkeypatch):
    """The tiny text tower knows nothing, so a stand-in gives each name the mean embedding of its class."""
    data = write_overlapping(tmp_path / "data", dict(train=[3] * 4, test=[25] * 4), seed=2)
    network = published.load_network("tiny-siglip")[0]
    mean, std = torch.tensor([[123.675, 116.28, 103.53], [58.395, 57.12, 57.375]])

    def mean_embedding(name):
        pixels = np.stack([resize(read_image(path), 48, 48)[..., ::-1] for path in data.glob(f"test/{name}/*")])
        return F.normalize(network(((torch.from_numpy(pixels) - mean) / std).permute(0, 3, 1, 2))).mean(0)

    results = {}
    for kind, embed in ("telling", mean_embedding), ("blank", lambda name: torch.ones(64)):
        monkeypatch.setenv("PART_MM_CACHE", str(tmp_path / kind))
        monkeypatch.setattr(published, "embed_texts", lambda _, texts, embed=embed: torch.stack([*map(embed, texts)]))
        results[kind] = part_mm.fit(data, backbone="tiny-siglip", parts=0)
    assert (results["telling"].names_weight > 0, results["blank"].names_weight) == (True, 0)
    assert results["telling"].test_top1 > results["blank"].test_top1 + 3
    assert results["telling"].cross_validated_top1 > results["blank"].cross_validated_top1


def test_the_cache_is_not_used_for_other_weights_another_size_or_other_content(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("PART_MM_CACHE", str(tmp_path / "cache"))
    data = write_overlapping(tmp_path / "data", dict(train=[2] * 4))

    def embedded(backbone):
        return part_mm.fit(data, backbone=backbone, parts=0).embedded

    assert [embedded("tiny-siglip"), embedded("tiny-siglip"), embedded("tiny-dino")] == [8, 0, 8]
    assert embedded(tiny) == 8  # Beside the other, SigLIP's view is made from a larger one.
    write_image(data / "train/rust/0.png", photo(77))
    (data / "train/teal/0.png").rename(data / "train/teal/renamed.png")
    assert embedded("tiny-dino") == 1
    family = FAMILIES["tiny-dino"]
    monkeypatch.setitem(FAMILIES, "tiny-dino", replace(family, frozen=replace(family.frozen, revision="another")))
    assert embedded("tiny-dino") == 8


@pytest.mark.parametrize("kind", ["fitted", "trained"])
def test_the_cache_keeps_a_photograph_apart_from_its_copy_without_the_copyright_strip(kind, request, overlapping):
    recognizer = recognizer_for(request.getfixturevalue(f"{kind}_on_overlapping").checkpoint)
    path = overlapping / "test/teal/0.png"
    write_image(Path("cut.png"), read_image(path)[:-20])

    def logits(path, banner):
        ((_, outputs),) = recognizer.cached_outputs([path], banner)
        return np.asarray(outputs.logits)

    whole = logits(path, banner=0)
    without_strip = logits(path, banner=20)
    assert without_strip == pytest.approx(logits(Path("cut.png"), banner=0), abs=1e-4)
    assert without_strip != pytest.approx(whole, abs=1e-2)


def test_the_cache_keeps_two_trained_models_apart(trained_on_overlapping, overlapping, tmp_path):
    barely_trained = quick_train(overlapping, tmp_path / "run", epochs=1)
    outcomes = trained_on_overlapping, barely_trained
    reported = [part_mm.report(each.checkpoint, overlapping, "out")["accuracy"]["top1"] for each in outcomes]
    assert reported == pytest.approx([each.top1 for each in outcomes])
    assert reported[0] != reported[1]


def test_an_update_compares_both_models_on_the_labels_as_they_are_now(fitted_on_overlapping, overlapping, tmp_path):
    data = shutil.copytree(overlapping, tmp_path / "data")
    for i in range(12):
        (data / f"train/amber/{i}.png").unlink()
    for i in range(12, 26):
        (data / f"train/amber/{i}.png").rename(data / f"train/rust/was_amber_{i}.png")
    update = part_mm.fit(data, from_model=fitted_on_overlapping.checkpoint)
    paths = np.array([str(path.relative_to(data)) for path in sorted(data.glob("test/*/*"))])
    before, after = (np.equal(*answers_in(r.checkpoint, data / "test")[:2]) for r in (fitted_on_overlapping, update))
    changes = update.changes
    assert (changes.added, changes.removed, changes.relabelled, changes.compared) == (0, 12, 14, 40)
    assert [changes.top1_before, changes.top1_after] == pytest.approx([100 * before.mean(), 100 * after.mean()])
    assert changes.turned_wrong
    assert (set(changes.turned_right), set(changes.turned_wrong)) == (
        set(paths[after & ~before]),
        set(paths[before & ~after]),
    )


def test_copies_of_training_photographs_do_not_raise_the_test_score(fitted_on_overlapping, overlapping, tmp_path):
    data = shutil.copytree(overlapping, tmp_path / "data")
    for path in sorted(data.glob("train/*/[0-4].png")):
        Image.open(path).save(data / "test" / path.parent.name / f"copy_{path.stem}.jpg", quality=95)
    result = part_mm.fit(data, backbone="tiny-dino", parts=0)
    assert result.test_top1 == pytest.approx(fitted_on_overlapping.test_top1)
    assert part_mm.load_model(result.checkpoint).card.fit.splits.count("test") == 40


def test_an_update_remembers_the_reading_and_the_threshold_of_unknown(tiny, tmp_path):
    data = write_overlapping(tmp_path / "data", dict(train=[3] * 4))
    paths = sorted(path.relative_to(data) for path in data.glob("*/*/*"))
    rows = [f"{path},{path.parent.name},{path.parent.name[-1]}\n" for path in paths]
    (data / "labels.csv").write_text("".join(["path,label,ending\n", *rows]))
    first = part_mm.fit(data, backbone="tiny-dino", parts=0, unknown_below=0.37, reading=dict(label_column="ending"))
    model = part_mm.load_model(part_mm.fit(data, from_model=first.checkpoint).checkpoint)
    assert sorted(model.card.classes) == ["e", "l", "r", "t"]
    assert model.head.unknown_below == 0.37
