import json
import shutil

import cv2
import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from part_mm import PartError, load_model
from part_mm.engine.hooks.parts import share_learned
from part_mm.engine.options import EvaluateOptions, TrainOptions
from part_mm.engine.testing import evaluate
from part_mm.workbench.demo_birds import draw_bird
from part_mm.workbench.explanation.evidence import weigh_evidence
from part_mm.workbench.recognizers.loading import recognizer_for
from tests.helpers import assert_same_weights, prepare, quick_train, weights, write_photos


def log_of(work_dir):
    return "".join(path.read_text() for path in work_dir.glob("*/*.log"))


def test_the_hooks_log_and_draw_and_leave_the_weights_alone(birds, tmp_path):
    backends = [dict(type="LocalVisBackend"), dict(type="TensorboardVisBackend")]
    watched = quick_train(birds, tmp_path / "a", cfg_options={"visualizer.vis_backends": backends})
    off = {f"default_hooks.{name}": None for name in ("part_statistics", "part_pictures", "margins")}
    assert_same_weights(watched.checkpoint, quick_train(birds, tmp_path / "b", cfg_options=off).checkpoint)
    assert all(word in log_of(tmp_path / "a") for word in ("eta:", "part_area", "part_overlap", "part_fallback"))
    assert "part_area" not in log_of(tmp_path / "b")
    assert len(list(tmp_path.glob("a/*/vis_data/vis_image/parts_*.png"))) == 2
    events = EventAccumulator(str(next(tmp_path.glob("a/*/vis_data")))).Reload()
    assert events.Tags()["images"] == ["parts"]


@pytest.mark.parametrize(("max_area", "warning"), [(0.9, "fill the image"), (1.0, "collapsed")])
def test_bad_parts_are_warned_about(birds, tmp_path, trained, max_area, warning):
    whole = {"model.head.parts": dict(region="box", discovery=dict(mu=0.002, sigma=0))}
    quick_train(birds, tmp_path, epochs=1, cfg_options={**whole, "default_hooks.part_statistics.max_area": max_area})
    assert warning in log_of(tmp_path)
    assert warning not in log_of(trained.checkpoint.parent)
    assert "Raise discovery's" in log_of(tmp_path)


@pytest.mark.parametrize("discovery", ["ReleasedDiscovery", "PrototypeDiscovery"])
def test_a_discovery_is_not_told_to_raise_what_it_does_not_read(birds, tmp_path, discovery):
    options = {"model.head.parts.discovery": dict(_delete_=True, type=discovery)}
    quick_train(birds, tmp_path, epochs=1, cfg_options={**options, "default_hooks.part_statistics.max_area": 0})
    assert "fill the image" in log_of(tmp_path)
    assert "Raise discovery's" not in log_of(tmp_path)


@pytest.mark.parametrize(("rate", "warnings"), [(0.001, 1), (1.0, 0)])
def test_part_classifiers_that_do_not_learn_are_warned_about_once(tinted, tmp_path, rate, warnings):
    options = {"optim_wrapper.paramwise_cfg.custom_keys": {"head.parts.branches": dict(lr_mult=rate)}}
    quick_train(tinted, tmp_path, epochs=6, cfg_options=options)
    assert log_of(tmp_path).count("The part classifiers are not learning") == warnings


def test_the_share_learned_is_0_at_chance_and_follows_the_cross_entropy():
    labels = torch.tensor([0, 3])
    assert share_learned(torch.zeros(2, 3, 4), labels).item() == pytest.approx(0, abs=1e-6)
    half_right = torch.tensor([[3.0, 1, 1, 1], [1, 1, 1, 3]]).log()[:, None].expand(-1, 3, -1)
    assert share_learned(half_right, labels).item() == pytest.approx(0.5)  # log 2 of log 4


def test_testing_gives_the_figure_that_training_ended_with(birds, trained, cli, tmp_path):
    assert str(trained).startswith(f"{trained.checkpoint}  test top-1: ")
    printed = cli("test", "demo", trained.checkpoint, "--data-root", birds, "--out", "m.json", "--out-item", "metrics")
    assert printed.splitlines()[-1] == str(trained)
    assert json.loads((tmp_path / "m.json").read_text())["accuracy/top1"] == trained.top1


@pytest.mark.parametrize("flag", ["--tta", "--amp", "--show-dir=shown", "--out=all.pkl", "--split=val"])
def test_mmpretrains_test_flags(birds, trained, cli, tmp_path, flag):
    assert "top-1: " in cli("test", "demo", trained.checkpoint, "--data-root", birds, flag).splitlines()[-1]
    assert len(list(tmp_path.glob("shown/*.png"))) == (18 if "show" in flag else 0)
    assert (tmp_path / "all.pkl").exists() == ("--out" in flag)


def test_testing_refuses_other_classes(birds, trained, tmp_path):
    shutil.copytree(birds, tmp_path / "data")
    for split in "train", "test":
        (tmp_path / "data" / split / "red-billed plain").rename(tmp_path / "data" / split / "zebra")
    with pytest.raises(PartError, match="classes are not the data's"):
        evaluate(EvaluateOptions(trained.checkpoint, tmp_path / "data", config="demo"))


def test_model_pth_holds_inference_weights_and_describes_itself(trained):
    content = torch.load(trained.checkpoint, weights_only=True)
    assert content["format_version"] == 5
    assert not any(key.startswith("head.parts.") for key in content["state_dict"])
    assert content["classes"][0] == "red-billed blue-barred"
    assert (content["preprocessing"]["resize"], content["preprocessing"]["crop"]) == (37, 32)
    assert [epoch["epoch"] for epoch in content["history"]] == [1, 2, 3, 4]
    assert len(content["split"]["holdout"]) == 6
    assert content["temperature"] > 0


def test_the_test_split_neither_calibrates_nor_chooses(birds, tmp_path):
    assert load_model(quick_train(birds, tmp_path / "a", epochs=1, holdout=0).checkpoint).card.temperature is None
    best = {"default_hooks.checkpoint.save_best": "accuracy/top1"}
    with pytest.raises(PartError, match="choose a checkpoint on the test split"):
        quick_train(birds, tmp_path / "b", holdout=0, cfg_options=best)
    assert "hold-out top-1" in str(quick_train(birds, tmp_path / "c", tune=True, cfg_options=best))
    assert len(list(tmp_path.glob("c/best_*.pth"))) == 1


def test_an_earlier_run_is_never_overwritten(birds, trained, tmp_path):
    with pytest.raises(PartError, match="holds an earlier run"):
        quick_train(birds, trained.checkpoint.parent)
    (tmp_path / "work_dirs" / "demo").mkdir(parents=True)
    assert prepare(TrainOptions("demo", str(birds))).work_dir == "work_dirs/demo_2"
    assert prepare(TrainOptions("demo", str(birds), resume="auto")).work_dir == "work_dirs/demo_2"


@pytest.mark.parametrize(
    ("pretrained", "warned"),
    [(None, True), ("hf://timm/resnet50.a1_in1k", True), ("hf://timm/resnet50.tv_in1k", False)],
)
def test_the_papers_rate_warns_about_other_weights(birds, tmp_path, monkeypatch, pretrained, warned):
    monkeypatch.setattr("part_mm.models.pretrained.PARTPretrained.__call__", lambda self, model: None)
    sgd = {"optim_wrapper.optimizer": dict(_delete_=True, type="SGD", lr=8e-4)}
    quick_train(birds, tmp_path, epochs=1, pretrained=pretrained, cfg_options=sgd)
    assert ("V1 weights" in log_of(tmp_path)) == warned


def test_another_batch_is_stated(birds, trained, tmp_path):
    quick_train(birds, tmp_path, epochs=1, batch_size=8)
    assert "The global batch is 8, not the recipe's 16" in log_of(tmp_path)
    assert "Global batch 16 (1 x 16)" in log_of(trained.checkpoint.parent)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_mixed_precision_with_mixup_and_recomputing(birds, tmp_path, dtype):
    mixup = {"model.train_cfg": dict(augments=[dict(type="Mixup", alpha=1.0), dict(type="CutMix", alpha=1.0)])}
    outcome = quick_train(birds, tmp_path, epochs=1, dtype=dtype, low_memory=True, cfg_options=mixup)
    assert f"torch.{dtype}" in log_of(tmp_path)
    assert all(tensor.isfinite().all() for tensor in weights(outcome.checkpoint).values())


def test_own_photographs_from_an_earlier_model_with_other_classes(trained, cli, tmp_path):
    write_photos(tmp_path / "shop", [f"{name}/{i}.jpg" for name in ("1", "2", "10") for i in range(7)])
    flags = "--data-root", "shop", "--pretrained", trained.checkpoint, "--epochs", 1
    printed = cli("train", *flags, "--cfg-options", "model.backbone.frozen_stages=3")
    assert "Model: PARTResNet at 32 px" in printed
    assert "Run: 1 epoch in batches of 4," in printed
    assert printed.splitlines()[-1].startswith("work_dirs/shop/model.pth  hold-out top-1: ")
    model = load_model("work_dirs/shop/model.pth")
    assert model.card.classes == ["1", "2", "10"]
    assert torch.equal(model.backbone.conv1.weight, weights(trained.checkpoint)["backbone.conv1.weight"])
    assert json.loads((tmp_path / "work_dirs/shop/split.json").read_text())["holdout"] == model.card.split.holdout


@pytest.mark.parametrize("width", [384, 768])
def test_own_photographs_take_their_recipe_from_dinov2s_width(birds, tmp_path, width):
    torch.save({"embeddings.cls_token": torch.zeros(1, 1, width)}, tmp_path / "dinov2.pth")
    assert prepare(TrainOptions(data_root=str(birds), pretrained="dinov2.pth")).model.neck.in_channels == width


def test_uneven_classes_are_sampled_in_pairs(tmp_path):
    write_photos(tmp_path / "d", ["rare/0.jpg", *(f"common/{i}.jpg" for i in range(40))])
    cfg = prepare(TrainOptions(data_root="d"))
    assert cfg.model.backbone.type == "VisionTransformer"
    assert (cfg.train_dataloader.batch_size, cfg.train_dataloader.batch_sampler.images_per_class) == (8, 2)


def test_unreadable_images_are_all_listed_before_training(birds, cli, tmp_path):
    shutil.copytree(birds, tmp_path / "data")
    folder = tmp_path / "data/train/red-billed plain"
    (folder / "empty.jpg").touch()
    (folder / "cut.png").write_bytes((folder / "000.png").read_bytes()[:900])
    flags = "train", "demo", "--data-root", "data", "--size", 32, "--epochs", 1
    message = cli(*flags, code=1)
    assert all(word in message for word in ("empty.jpg", "cut.png", "--skip-unreadable"))
    assert not list(tmp_path.rglob("*.pth"))
    assert "skipped 2" in cli(*flags, "--skip-unreadable")


def test_the_demo_can_write_its_data_alone(cli, tmp_path):
    assert "--data-root work_dirs/demo/birds" in cli("demo", "--data-only")
    assert [path.name for path in (tmp_path / "work_dirs/demo").iterdir()] == ["birds"]
    assert len(list(tmp_path.glob("work_dirs/demo/birds/train/*/*.png"))) == 6 * 64
    assert "exists" in cli("demo", "--data-only", "--work-dir", "work_dirs/demo", code=1)


def test_the_demo_learns_and_draws_its_parts(cli, tmp_path):
    last = cli("demo").splitlines()[-1]
    assert last.startswith("work_dirs/demo/model.pth  test top-1: ")
    assert float(last.split()[-1]) >= 80
    assert cv2.imread(str(tmp_path / "work_dirs/demo/parts.png")).std() > 10

    recognizer, random, on_the_bar = recognizer_for("work_dirs/demo/model.pth"), np.random.default_rng(0), 0
    for _ in range(10):
        bird = draw_bird("red-billed white-barred", random)
        evidence = weigh_evidence(recognizer, bird, versus="red-billed plain", examples=False)
        deciding = evidence.labels == evidence.deciding[0]
        on_the_bar += (evidence.photo[deciding].min(1) > 215).mean() > 0.5
    assert on_the_bar >= 7
