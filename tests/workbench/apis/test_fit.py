import csv
import io
import json
import multiprocessing
import os
import shutil
import signal
import sys
from collections import Counter
from pathlib import Path

import mmpretrain
import numpy as np
import onnxruntime
import pytest
import timm
import torch
import torch.nn.functional as F
from safetensors.torch import load_file

import part_mm
from part_mm import PartError
from part_mm.evaluation.calibration import fit_temperature
from part_mm.models.families import FAMILIES
from part_mm.photos.content import digest
from part_mm.photos.images import write_image
from part_mm.utils.files import locked
from part_mm.workbench.recognizers import feature_cache, published
from part_mm.workbench.recognizers.feature_cache import FeatureCache
from part_mm.workbench.recognizers.frozen import FrozenNetwork
from part_mm.workbench.recognizers.frozen_features import network_features
from part_mm.workbench.recognizers.loading import recognizer_for
from tests.helpers import TINTS, free_port, onnx_example, photo, require_dinov2, run, write_tinted

STRANGER = np.indices((48, 64)).sum(0)[..., None].repeat(3, 2).astype(np.uint8) // 4 % 2 * 255


def test_the_command_leaves_a_model_that_every_other_takes(tiny, tinted, cli, tmp_path):
    printed = cli("fit", tinted, "--backbone", tiny).splitlines()
    model = f"work_dirs/{tinted.name}/model.pth"
    assert printed[-1] == f"{model}  test top-1: 100.0" == cli("test", model).splitlines()[-1]
    figures = json.loads(Path(model).with_name("fit.json").read_text())
    assert (figures["test_top1"], figures["cross_validated_top1"], figures["photographs"]) == (100, 100, 64)
    image = next(tinted.glob("test/red/*"))
    (row,) = csv.DictReader(io.StringIO(cli("predict", model, image)))
    assert (row["label"], list(row)[-1]) == ("red", "familiarity")
    theirs = mmpretrain.ImageClassificationInferencer(part_mm.load_model(model))(str(image))[0]
    assert (theirs["pred_class"], theirs["pred_score"]) == ("red", pytest.approx(float(row["score"]), abs=1e-4))
    assert "test top-1: 100.0" in cli("report", model, "--data-root", tinted, "--out", "report")
    cli("explain", model, image, "--out", "why")
    assert "part-mm fit DIR --from" in cli("train", "--data-root", tinted, "--pretrained", model, code=1)
    assert "earlier model, which stays" in cli(
        "fit", tinted, "--backbone", tiny, "--work-dir", Path(model).parent, code=1
    )
    assert str(tinted) not in repr(torch.load(model)["config"]).replace("{model_dir}", "").replace("..", "x")


def test_the_test_split_changes_nothing_in_the_model(tiny, tinted, fitted, tmp_path):
    shutil.copytree(tinted / "train", tmp_path / "alone")
    alone = part_mm.fit("alone", backbone=tiny, parts=0)
    assert (alone.test_top1, str(alone).split("  ")[1]) == (None, "cross-validated top-1: 100.0")
    torch.testing.assert_close(*(torch.load(each.checkpoint)["state_dict"] for each in (alone, fitted)), rtol=0, atol=0)
    assert part_mm.report(alone.checkpoint, "alone", "out")["scored_on"] == "cross-validated"


def test_a_stranger_is_unknown_also_in_the_export(fitted, tinted, cli, tmp_path):
    write_image(tmp_path / "stranger.png", STRANGER)
    paths = ["stranger.png", *map(str, sorted(tinted.glob("test/*/*"))[::4])]
    found = part_mm.predict(fitted.checkpoint, paths)
    assert [p.label == "unknown" for p in found].count(True) <= 2
    assert (found[0].label, found[0].familiarity < 0.01) == ("unknown", True)
    assert part_mm.predict(fitted.checkpoint, "stranger.png", unknown_below=0)[0].label in TINTS
    cli("export", fitted.checkpoint, "model.onnx")
    rows = [line.split("\t") for line in run(sys.executable, "-c", onnx_example(), *paths).splitlines()]
    assert [(label, float(score)) for _, label, score in rows] == [
        (p.label, pytest.approx(p.score, abs=1e-3)) for p in found
    ]

    exported = part_mm.export(fitted.checkpoint, "model.onnx", int8=True, unknown_below=0)
    assert (exported.agreement, exported.photographs, exported.megabytes < exported.float32_megabytes) == (
        100,
        20,
        True,
    )
    assert (
        json.loads(onnxruntime.InferenceSession("model.onnx").get_modelmeta().custom_metadata_map["precision"])
        == "int8"
    )


def test_an_update_computes_only_what_is_new_and_says_what_changed(tiny, tmp_path):
    data = write_tinted(tmp_path / "data", dict(train=8, test=2), first_seed=500)
    (wrong,) = [Path(shutil.move(path, data / "train/red")) for path in sorted(data.glob("train/blue/*"))[:1]]
    write_tinted(data, dict(test=2), {"pink": (170, 0, 170)}, 600)
    for path in list(data.glob("test/pink/*")):
        shutil.move(path, data / "test/red")
    (data / "test/pink").rmdir()
    first = part_mm.fit(data, backbone=tiny, parts=0)
    assert part_mm.report(first.checkpoint, data, "out")["likely_wrong_labels"][0]["path"] == f"train/red/{wrong.name}"

    shutil.move(wrong, data / "train/blue/renamed.png")
    write_tinted(data, dict(train=5), {"pink": (170, 0, 170)}, 700)
    (data / "test/pink").mkdir()
    for name in "600.png", "601.png":
        shutil.move(data / "test/red" / name, data / "test/pink")
    second = part_mm.fit(data, from_model=first.checkpoint)
    changes = second.changes
    assert (first.embedded, list(second.blend), second.parts) == (42, list(first.blend), [])
    assert second.embedded in (5, 15)  # The test photographs too, if another backbone now predicts.
    assert (changes.classes_added, changes.added, changes.relabelled, changes.compared_on) == (["pink"], 5, 1, "test")
    assert (changes.turned_right, changes.turned_wrong, changes.top1_before) == (
        ["test/pink/600.png", "test/pink/601.png"],
        [],
        80,
    )
    assert first.checkpoint.exists()


@pytest.mark.parametrize(
    ("seeds", "scored"),
    [
        ({"a": [0, 1, 2], "b": [3, 4, 5]}, True),
        ({"a": [0, 1, 2], "b": [3]}, True),
        ({"a": [0], "b": [1]}, False),
        ({"a": [0] * 3, "b": [0] * 3}, False),
    ],
    ids=["two classes", "a class of one", "one of each", "all identical"],
)
def test_little_data_ends_well(seeds, scored, tiny, tmp_path):
    for name, each in seeds.items():
        for i, seed in enumerate(each):
            write_image(tmp_path / "d" / name / f"{i}.png", photo(seed))
    result = part_mm.fit("d", backbone=tiny)
    assert (result.cross_validated_top1 is not None, result.unknown_below) == (scored, 0)
    assert any("scored by cross-validation" in note for note in result.notes) == (seeds["b"] != [3, 4, 5])
    (found,) = part_mm.predict(result.checkpoint, photo(0), channels="BGR")
    assert np.isfinite([found.score, found.familiarity]).all()
    assert found.label == "a" or seeds["b"] == [0] * 3


def test_bad_files_stop_it_or_are_skipped_and_copies_are_not_scored(tiny, tinted, cli, tmp_path):
    data = shutil.copytree(tinted, tmp_path / "data")
    (data / "train/red/empty.jpg").touch()
    shutil.copy(next(data.glob("train/blue/*")), data / "test/blue/copy.png")
    assert "empty.jpg: an empty file" in cli("fit", data, "--backbone", tiny, code=1)
    assert list(Path("work_dirs").iterdir()) == []
    printed = cli("fit", data, "--backbone", tiny, "--skip-unreadable", "--parts", 0)
    assert "Skipped 1 unreadable" in printed
    assert "1 val or test photograph is not scored" in printed
    assert "nor a timm model" in cli("fit", data, "--backbone", "dinov3", code=1)


def test_embed_and_the_nearest_training_photographs(fitted, tinted, cli, tmp_path):
    known, new = (next(tinted.glob(f"{split}/green/*")) for split in ("train", "test"))
    for _ in range(2):
        cli("embed", fitted.checkpoint, known, "absent.jpg", new, "--out", "e.npz", "--nearest", 3)
    saved, model = np.load("e.npz"), part_mm.load_model(fitted.checkpoint)
    assert (saved["paths"].tolist(), saved["unreadable"].tolist()) == ([str(known), str(new)], ["absent.jpg"])
    assert model.head.fc(torch.from_numpy(saved["embeddings"])).softmax(1)[1].max().item() == pytest.approx(
        part_mm.predict(model, new)[0].score, abs=1e-5
    )
    assert (saved["nearest_paths"][0, 0], saved["nearest_likeness"][0, 0]) == (
        f"train/green/{known.name}",
        pytest.approx(1, abs=1e-3),
    )
    assert saved["nearest_labels"][1].tolist() == ["green"] * 3


def test_predict_copies_into_folders_and_lists_the_best_to_label(fitted, tmp_path, cli):
    between = {"a": (170, 170, 0), "b": (100, 0, 100)}
    new = write_tinted(tmp_path / "new", {"x": 6}, {**between, "clear": TINTS["red"]}, 900)
    rows = list(csv.DictReader(io.StringIO(cli("predict", fitted.checkpoint, new, "--to-label", 2))))
    assert sorted(Path(row["path"]).parent.name for row in rows) == ["a", "b"]
    shutil.copy(sorted(new.glob("x/clear/*"))[0], new / "1.png")
    shutil.copy(sorted(new.glob("x/clear/*"))[-1], new / "x/1.png")
    for _ in range(2):
        cli("predict", fitted.checkpoint, new, "--copy-into", new / "sorted", "--unknown-below", 0)
    assert len(list(new.glob("sorted/*/*"))) == 20
    assert len(list(new.glob("sorted/red/*"))) >= 7


def test_any_timm_model_is_a_backbone(tinted, monkeypatch):
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained=False, **options: create(name, **options))
    result = part_mm.fit(tinted, backbone="test_resnet.r160_in1k")
    assert (result.test_top1, result.parts, part_mm.load_model(result.checkpoint).card.preprocessing.crop) == (
        100,
        [],
        160,
    )
    assert part_mm.predict(result.checkpoint, next(tinted.glob("test/red/*")), unknown_below=0)[0].label == "red"


def test_siglips_two_towers_equal_their_literal_form(tiny):
    frozen = FAMILIES["tiny-siglip"].frozen
    w = load_file(published._fetch(frozen, "model.safetensors"))

    def linear(name, x):
        return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]

    def norm(name, x):
        return F.layer_norm(x, (64,), w[f"{name}.weight"], w[f"{name}.bias"], 1e-6)

    def mlp(name, x):
        return linear(f"{name}.fc2", F.gelu(linear(f"{name}.fc1", x), approximate="tanh"))

    def encoder(tower, x):
        x = x + w[f"{tower}.embeddings.position_embedding.weight"]
        for layer in (f"{tower}.encoder.layers.{i}" for i in range(2)):
            q, k, v = (linear(f"{layer}.self_attn.{role}_proj", norm(f"{layer}.layer_norm1", x)) for role in "qkv")
            x = x + linear(f"{layer}.self_attn.out_proj", (q @ k.T / 8).softmax(1) @ v)
            x = x + mlp(f"{layer}.mlp", norm(f"{layer}.layer_norm2", x))
        return x

    pixels, name = 255 * torch.rand(1, 3, 48, 48), "vision_model.embeddings.patch_embedding"
    cells = F.conv2d(pixels / 127.5 - 1, w[f"{name}.weight"], w[f"{name}.bias"], 16)[0].flatten(1).T
    cells, head = norm("vision_model.post_layernorm", encoder("vision_model", cells)), "vision_model.head"
    pairs = zip(
        (w[f"{head}.probe"][0], cells, cells),
        w[f"{head}.attention.in_proj_weight"].chunk(3),
        w[f"{head}.attention.in_proj_bias"].chunk(3),
        strict=True,
    )
    q, k, v = (x @ weight.T + bias for x, weight, bias in pairs)
    pooled = linear(f"{head}.attention.out_proj", (q @ k.T / 8).softmax(1) @ v)
    mean, std = torch.tensor([[123.675, 116.28, 103.53], [58.395, 57.12, 57.375]])[..., None, None]
    ours = published.load_network("tiny-siglip")[0]((pixels - mean) / std)
    torch.testing.assert_close(
        ours, pooled + mlp(f"{head}.mlp", norm(f"{head}.layernorm", pooled)), atol=1e-4, rtol=1e-4
    )

    from sentencepiece import SentencePieceProcessor

    ids = [*SentencePieceProcessor(published._fetch(frozen, "tokenizer.model")).encode("red fox"), 1]
    last = encoder("text_model", w["text_model.embeddings.token_embedding.weight"][ids + [0] * (24 - len(ids))])[-1:]
    expected = F.normalize(linear("text_model.head", norm("text_model.final_layer_norm", last)))
    torch.testing.assert_close(
        published.embed_texts(frozen, [published.as_words("007.Red_Fox")]), expected, atol=1e-5, rtol=1e-4
    )


def fill_cache(folder, first, die):
    os.environ["PART_MM_CACHE"], feature_cache._WRITE_EVERY = folder, 0
    with FeatureCache() as cache:
        for i in range(first, first + 60):
            cache.put(str(i), {"x": np.full(9999, i)})
            if die and i == first + 40:
                cache.database.execute("DELETE FROM features")  # within a transaction that never ends
                os.kill(os.getpid(), signal.SIGKILL)


def test_the_cache_survives_a_kill_and_two_writers_and_keeps_to_its_size(tmp_path, monkeypatch):
    context = multiprocessing.get_context("fork")
    writers = [context.Process(target=fill_cache, args=(str(tmp_path), first, first == 0)) for first in (0, 100)]
    for action in "start", "join":
        for writer in writers:
            getattr(writer, action)()
    assert [writer.exitcode for writer in writers] == [-signal.SIGKILL, 0]
    monkeypatch.setenv("PART_MM_CACHE", str(tmp_path))
    with FeatureCache() as cache:
        assert all((cache.get(str(i), ["x"])["x"] == i).all() for i in (*range(41), *range(100, 160)))
    monkeypatch.setenv("PART_MM_CACHE_GB", "0.001")
    with FeatureCache() as cache:
        cache.get("3", ["x"])
    with FeatureCache() as cache:
        held = [i for i in range(160) if cache.get(str(i), ["x"])]
    assert (3 in held, 5 < len(held) < 13) == (True, True)
    feature_cache.cache_file().write_bytes(b"no database" * 99)
    with pytest.raises(PartError, match="safe to delete"), FeatureCache():
        pass


@pytest.mark.slow
def test_two_processes_share_the_embedding(tmp_path):
    require_dinov2()
    data = write_tinted(tmp_path / "data", dict(train=3, test=1), dict(list(TINTS.items())[:2]), 800)
    (data / "train/blue/bad.jpg").touch()
    launch = (
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc_per_node=2",
        f"--master_port={free_port()}",
        "-m",
        "part_mm",
    )
    printed = run(
        *launch, "fit", data, "--backbone", "dinov2-small", "--parts", 0, "--skip-unreadable", "--work-dir", "two"
    )
    assert printed.count("Embedded 8 photographs") == printed.count("top-1: ") == 1
    one = part_mm.fit(data, backbone="dinov2-small", parts=0, skip_unreadable=True)
    assert one.embedded == 0
    torch.testing.assert_close(
        *(torch.load(path)["state_dict"] for path in (one.checkpoint, "two/model.pth")), rtol=0, atol=1e-5
    )


def test_an_update_looks_for_parts_again_only_after_few_photographs_or_when_asked(tiny, tinted, monkeypatch):
    searches = []
    monkeypatch.setattr(
        "part_mm.workbench.fitting.finding_parts.steady_parts", lambda *given: searches.append(given[2])
    )
    first = part_mm.fit(tinted, backbone="tiny-dino", parts=3).checkpoint
    part_mm.fit(tinted, from_model=first)
    monkeypatch.setattr("part_mm.workbench.fitting.plan._SETTLES_PARTS", 64)
    part_mm.fit(tinted, from_model=first)
    part_mm.fit(tinted, from_model=first, parts=2)
    assert searches == [3, 3, 2]


def count_images(monkeypatch):
    """How many images each backbone has seen, at the size of `fit`."""
    counts, describe = Counter(), FrozenNetwork.describe

    def counting(network, images, with_tokens=False, fine=False):
        counts[network.name] += 0 if fine else len(images)
        return describe(network, images, with_tokens, fine)

    monkeypatch.setattr(FrozenNetwork, "describe", counting)
    return counts


def test_on_a_large_set_only_the_backbone_that_a_sample_chose_runs_on_the_rest(tiny, tinted, monkeypatch, tmp_path):
    monkeypatch.setenv("PART_MM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("part_mm.workbench.fitting.sampling.CHOICE_SAMPLE", 24)
    monkeypatch.setattr("part_mm.workbench.fitting.sampling._LEAST_OF_A_CLASS", 8)
    counts = count_images(monkeypatch)
    result = part_mm.fit(tinted, backbone=tiny, parts=0)
    assert counts == {name: 84 if weight else 24 for name, weight in result.blend.items()}
    assert (sorted(counts.values()), result.embedded, result.test_top1) == ([24, 84], 84, 100)


def test_an_explanation_computes_nothing_for_the_neighbours(tiny, birds, monkeypatch, tmp_path):
    monkeypatch.setenv("PART_MM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("part_mm.workbench.fitting.finding_parts.STEADY", 0)  # Random weights find no steady parts.
    monkeypatch.setattr("part_mm.workbench.fitting.finding_parts.PART_SAMPLE", 12)
    counts = count_images(monkeypatch)
    model = recognizer_for(part_mm.fit(birds, backbone="tiny-dino", parts=3).checkpoint, with_parts=True)
    assert counts == {"tiny-dino": 72}
    neighbours = sorted(birds.glob("train/*/*"))[:20]
    from_fit = list(model.find_parts_in_files(neighbours, 100))
    assert (len(from_fit), counts) == (20, {"tiny-dino": 72})

    monkeypatch.setenv("PART_MM_CACHE", str(tmp_path / "empty"))
    for (*_, cached), (*_, computed) in zip(from_fit, model.find_parts_in_files(neighbours, 100), strict=True):
        np.testing.assert_allclose(cached.descriptors, computed.descriptors, atol=1e-3)
        assert np.mean(cached.labels == computed.labels) > 0.99


def test_a_renamed_class_is_no_gain(tiny, overlapping, fitted_on_overlapping, tmp_path):
    data = shutil.copytree(overlapping, tmp_path / "data")
    old = sorted(data.glob("train/*"))[0].name
    for split in "train", "test":
        (data / split / old).rename(data / split / "zebra")
    changes = part_mm.fit(data, from_model=fitted_on_overlapping.checkpoint).changes
    assert f"Renamed {old} to zebra." in str(changes)
    assert (changes.relabelled, changes.classes_added, changes.classes_removed) == (0, [], [])
    assert changes.top1_before == fitted_on_overlapping.test_top1 == pytest.approx(changes.top1_after, abs=2.6)


def test_a_file_that_is_replaced_meanwhile_keeps_the_digest_of_what_was_embedded(tiny, tinted, tmp_path):
    data = shutil.copytree(tinted, tmp_path / "data")
    replaced = next(data.glob("train/red/*"))
    embedded = digest(replaced)

    def progress(stage, done, total):
        if stage == "Solving":
            write_image(replaced, photo(77))

    card = part_mm.load_model(part_mm.fit(data, backbone="tiny-dino", parts=0, progress=progress).checkpoint).card
    assert (embedded in card.seen, digest(replaced) in card.seen) == (True, False)


def test_a_val_split_adds_to_the_cross_validated_answers_and_a_missing_class_is_named(
    tiny, overlapping, fitted_on_overlapping, tmp_path
):
    data = shutil.copytree(overlapping, tmp_path / "data")
    (data / "test").rename(data / "val")
    first, second, *_, absent = sorted(data.glob("val/*"))
    shutil.rmtree(absent)
    for path in sorted(first.iterdir())[:4]:  # These wrong labels call for a higher temperature.
        path.rename(second / f"wrong {path.name}")
    result = part_mm.fit(data, backbone="tiny-dino", parts=0)
    assert any(note.startswith("The score says nothing of 1 of") and absent.name in note for note in result.notes)

    model, without_val = recognizer_for(result), recognizer_for(fitted_on_overlapping)
    paths = sorted(data.glob("val/*/*"))
    labels = torch.tensor([model.classes.index(path.parent.name) for path in paths])
    now, before = ([outputs for _, outputs in sorted(each.cached_outputs(paths))] for each in (model, without_val))
    logits = torch.tensor(np.array([each.logits for each in before]))
    answers = model.held_out_answers
    assert (answers.is_val.sum(), (~answers.is_val).sum()) == (len(paths), len(without_val.held_out_answers.scores))
    assert not set(answers.groups[answers.is_val]) & set(answers.groups[~answers.is_val])

    temperature = fit_temperature(logits, labels) ** float(answers.is_val.mean())
    assert temperature > 1.1
    np.testing.assert_allclose([each.logits for each in now], logits / temperature, atol=1e-2)
    earlier = without_val.record
    scores = (torch.tensor(earlier.best_scores).log() / temperature).softmax(1)[: len(earlier.groups), 0]
    assert model.record.scores[: len(scores)] == pytest.approx(scores.nan_to_num().tolist(), abs=1e-3)
    assert 0 < max(abs(ours.familiarity - theirs.familiarity) for ours, theirs in zip(now, before, strict=True)) < 0.3

    stored = torch.load(result.checkpoint)
    torch.save({**stored, "format_version": 4}, "older.pth")  # Val alone calibrated such a model.
    assert len(recognizer_for("older.pth").held_out_answers.scores) == len(paths)


def test_classes_that_cross_validation_cannot_score_are_named(tiny, overlapping, tmp_path):
    data = shutil.copytree(overlapping / "train", tmp_path / "data")
    for path in sorted(data.glob("rust/*.png"))[1:]:
        path.unlink()
    notes = part_mm.fit(data, backbone="tiny-dino", parts=0, reading=dict(no_groups=True)).notes
    (note,) = [note for note in notes if "not scored" in note]
    assert note.startswith("1 photograph is learned but not scored")
    assert note.endswith("Photograph other specimens of rust.")


def test_a_killed_run_leaves_its_folder_to_the_next(tiny, tinted, cli):
    folder = Path("work_dirs", tinted.name)
    folder.mkdir(parents=True)
    (folder / ".model.pth0123.partial").touch()
    with locked(folder / ".lock", ""):
        assert f"{folder}_2/model.pth" in cli("fit", tinted, "--backbone", "tiny-dino", "--parts", 0)
    assert f"{folder}/model.pth" in cli("fit", tinted, "--backbone", "tiny-dino", "--parts", 0)
    assert not list(folder.glob("*.partial"))


def test_bfloat16_is_the_default_where_the_cpu_has_it_whatever_the_cache_holds(tiny, overlapping, monkeypatch):
    monkeypatch.delenv("PART_MM_DTYPE")
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    monkeypatch.setenv("PART_MM_CACHE", "cache")
    half, exact, again = (
        part_mm.fit(overlapping, backbone="tiny-dino", parts=0, dtype=d) for d in (None, "float32", None)
    )
    assert (half.embedded, exact.embedded, again.embedded) == (114, 114, 0)
    scores = [np.array(torch.load(each.checkpoint)["fit"]["scores"]) for each in (half, exact, again)]
    assert 0 < np.abs(scores[0] - scores[1]).mean() < 0.03
    assert (scores[0] == scores[2]).all()


def test_weights_from_a_folder_make_a_model_that_needs_the_folder_no_more(tinted, tmp_path, cli):
    options = dict(img_size=32, depth=1)
    theirs = timm.create_model(
        "test_vit", num_classes=0, pretrained_cfg_overlay=dict(input_size=(3, 32, 32)), **options
    )
    timm.models._hub.save_for_hf(theirs.eval(), "mine", model_args=options, safe_serialization=True)
    result = part_mm.fit(tinted, backbone="local-dir:mine")
    shutil.rmtree("mine")
    (ours,) = part_mm.load_model(result.checkpoint).backbone.members
    images = torch.randn(2, 3, 32, 32)
    torch.testing.assert_close(ours.network(images), theirs(images))
    assert part_mm.fit(tinted, from_model=result.checkpoint).test_top1 == result.test_top1 > 90
    assert "must name a folder" in cli("fit", tinted, "--backbone", "local-dir:mine", code=1)
    assert "OWNER/NAME" in cli("fit", tinted, "--backbone", "hf-hub:https://x/y", code=1)


def test_what_release_0_3_cached_of_a_tiff_is_not_used(fitted, tmp_path):
    """It blended in a fourth band that was no alpha."""
    model = recognizer_for(fitted)
    for seed, name in enumerate(["a.png", "b.TIF"]):
        write_image(tmp_path / name, photo(900 + seed))
        shutil.copy(name, f"{seed}.png")  # The same bytes, in the place that all files had.
        list(model.cached_outputs([tmp_path / f"{seed}.png"]))
    uncached = []
    names = [f"{model.network.backbone.predicting[0].name}/embedding"]
    for name in "a.png", "b.TIF":
        size, backbones = model.preprocessing.crop, model.network.backbone.predicting
        list(network_features(backbones, size, [tmp_path / name], names, announce=uncached.append))
    assert uncached == [0, 1]
