"""Copies and groups flatter no score, whichever command prints it."""

import itertools
import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from PIL import Image

import part_mm
from part_mm import PartError
from part_mm.datasets.dataset import FineGrainedDataset
from part_mm.datasets.groups.splits import Split
from part_mm.datasets.layouts import read_catalog
from part_mm.engine.options import TrainOptions
from part_mm.engine.training import make_plan
from part_mm.formats.results import Result
from part_mm.models.families import FAMILIES
from part_mm.photos.content import digest
from part_mm.photos.images import write_image
from part_mm.utils.errors import CannotDownload
from part_mm.workbench.evaluation.intervals import on_cut_bursts
from part_mm.workbench.recognizers import published
from part_mm.workbench.recognizers.frozen import FrozenNetwork
from tests.compat.test_stock_pieces import CUSTOM
from tests.helpers import photo, quick_train, textured, write_cub, write_overlapping, write_tinted

TURNS = list(Image.Transpose)


def add_copies(photographs, folder, seed=0):
    random = np.random.default_rng(seed)
    for path in photographs:
        (folder / path.parent.name).mkdir(parents=True, exist_ok=True)
        copy = Image.open(path).transpose(TURNS[random.integers(len(TURNS))])
        copy.save(folder / path.parent.name / f"copy_{path.stem}.jpg", quality=95)


@pytest.mark.parametrize("seed", range(2))
def test_adding_copies_changes_the_cross_validated_score_by_no_more_than_noise(seed, tiny, tmp_path):
    """The labels mean nothing, so only a photograph's own copy could tell its class."""
    for i in range(60):
        write_image(tmp_path / "data" / "abc"[i % 3] / f"{i}.png", photo(1000 * seed + i))
    add_copies(sorted(Path("data").glob("*/*")), Path("data"), seed)
    result = part_mm.fit("data", backbone="tiny-siglip", parts=0)
    assert (result.photographs, result.groups <= 60) == (120, True)
    assert result.cross_validated_top1 < 100 / 3 + 17


@pytest.mark.parametrize("kind", ["fitted", "trained"])
def test_test_and_report_leave_out_copies_in_other_data(kind, request, overlapping, cli):
    outcome = request.getfixturevalue(f"{kind}_on_overlapping")
    card = part_mm.load_model(outcome.checkpoint).card
    learned = [
        path
        for path in sorted(overlapping.glob("train/*/*"))
        if f"train/{path.parent.name}/{path.name}" not in card.split.holdout
    ]
    shutil.copytree(overlapping / "test", "new")
    add_copies(learned[:25], Path("new"))
    printed = cli("test", outcome.checkpoint, "--data-root", "new")
    assert "25 photographs are not scored" in printed
    assert printed.split()[-1] == str(outcome).split()[-1]
    figures = part_mm.report(outcome.checkpoint, "new", "out")
    assert (figures["not_scored"], figures["accuracy"]["images"], figures["notes"]) == (25, 40, [])


def test_a_model_away_from_its_photographs_says_that_it_cannot_tell_copies(tiny, overlapping, cli):
    model = part_mm.fit(shutil.copytree(overlapping / "train", "data"), backbone="tiny-dino", parts=0).checkpoint
    shutil.rmtree("data")
    assert "74 of the model's training photographs are no longer" in cli(
        "test", model, "--data-root", overlapping / "test"
    )


def test_check_train_and_fit_agree_on_a_val_split_with_mirrors_and_a_training_specimen(tiny, tmp_path, cli):
    data = write_overlapping(tmp_path / "data", dict(train=[6] * 4, valid=[3] * 4))
    add_copies(sorted(data.glob("train/*/0.png")), data / "valid")
    paths = sorted(path.relative_to(data).as_posix() for path in data.glob("*/*/*"))
    specimen = {path: path for path in paths} | {"valid/teal/1.png": "train/teal/1.png"}
    rows = [f"{path},{path.split('/')[1]},{specimen[path]}\n" for path in paths]
    (data / "labels.csv").write_text("".join(["path,label,specimen\n", *rows]))
    expected = sorted([*(path for path in paths if "copy" in path), "valid/teal/1.png"])

    assert sorted(problem.path for problem in part_mm.check(data).audit.problems) == expected
    for outcome in part_mm.fit(data, backbone="tiny-dino", parts=0), quick_train(data, tmp_path / "run", epochs=1):
        assert part_mm.load_model(outcome.checkpoint).card.split.unscored == expected
        assert part_mm.report(outcome.checkpoint, data, "out")["accuracy"]["images"] == 11
    assert part_mm.fit(data, from_model="work_dirs/data/model.pth").changes.compared == 11  # as the page shows it


def write_leaky(root, folders, seed):
    """Synthetic, in CUB's layout. It returns the paths of the test photographs that are shown to leak."""
    random = np.random.default_rng(seed)
    leaks = {
        "exact": lambda image: image,
        "turned": lambda image: image.transpose(TURNS[random.integers(len(TURNS))]),
        "grey": lambda image: image.convert("L"),
        "timed": lambda image: Image.fromarray(textured(random.integers(2**31))),
        "burst": lambda image: Image.fromarray(np.roll(image, (120, 160), (0, 1))),
    }
    for number in range(24):
        name, split = "ab"[number % 2], "train" if number < 16 else "test"
        (folders / split / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(textured(100 * seed + number)).save(folders / split / name / f"{number}.png")
    for (kind, leak), path in zip(leaks.items(), random.permutation(sorted(folders.glob("train/*/*"))), strict=False):
        image, exif = Image.open(path).copy(), Image.Exif()
        if kind == "timed":
            exif.get_ifd(0x8769)[0x9003] = "2024:05:01 10:00:00"
        image.save(path, exif=exif.tobytes())
        leak(image).save(folders / "test" / path.parent.name / f"{kind}.png", exif=exif.tobytes())
    write_cub(root, folders)
    leaked = {digest(folders / "test" / name / f"{kind}.png") for kind in leaks.keys() - {"burst"} for name in "ab"}
    tested = [path for path, _ in read_catalog(root).splits["test"]]
    return sorted(path for path in tested if digest(root / path) in leaked)


@pytest.fixture
def with_scenes(tiny, monkeypatch):
    """Random weights know no burst, so the stand-in describes a scene by the colours that it holds."""
    describe = FrozenNetwork.describe

    def by_colours(network, images, *options):
        bins = (
            torch.bucketize(images.contiguous(), torch.tensor([-1.0, 0, 1])) * torch.tensor([1, 4, 16])[:, None, None]
        )
        counts = torch.stack([each.flatten().bincount(minlength=64) for each in bins.sum(1)])
        return describe(network, images, *options) | {"scene": counts.sqrt()}

    family = FAMILIES["tiny-dino"]
    frozen = replace(family.frozen, burst_cosine=0.97, revision="by colours")
    monkeypatch.setitem(FAMILIES, "tiny-dino", replace(family, frozen=frozen))
    monkeypatch.setattr(FrozenNetwork, "describe", by_colours)
    monkeypatch.setenv("PART_MM_SCENES", "tiny-dino")


@pytest.mark.parametrize("seed", range(2))
def test_fit_train_test_and_report_leave_out_the_same_photographs(seed, with_scenes, tmp_path):
    data = tmp_path / "cub"
    expected = write_leaky(data, tmp_path / "folders", seed)
    assert len(expected) == 4
    backbone = ["tiny-dino", "tiny-siglip"][seed]
    trained = quick_train(data, tmp_path / "run", epochs=1, holdout=0)
    for outcome in part_mm.fit(data, backbone=backbone, parts=0), trained:
        assert part_mm.load_model(outcome.checkpoint).card.split.unscored == expected
        elsewhere = shutil.copytree(data, tmp_path / "elsewhere", dirs_exist_ok=True)  # so that they must look again
        part_mm.test(outcome.checkpoint, data_root=elsewhere, work_dir="tested")
        assert Split.load(Path("tested/test_split.json")).unscored == expected
        figures = part_mm.report(outcome.checkpoint, elsewhere, "out")
        assert (figures["not_scored"], figures["accuracy"]["images"]) == (4, 9)
    assert part_mm.check(data).as_json()["not_scored"] == expected


def write_bursts(root, scenes, split_of):
    """Three frames of each scene. The labels mean nothing, so only a frame of the same scene can tell one."""
    for scene, frame in itertools.product(range(scenes), range(3)):
        moved = np.roll(textured(scene), (80 * frame, 107 * frame), (0, 1))
        write_image(Path(root, split_of(scene, frame), "ab"[scene % 2], f"{scene}_{frame}.png"), moved)


@pytest.fixture
def by_heart(with_scenes, monkeypatch):
    """A backbone that sees only the scene."""
    describe = FrozenNetwork.describe

    def by_scene(network, images, *options):
        found = describe(network, images, *options)
        return found | {"embedding": found["scene"]}

    monkeypatch.setattr(FrozenNetwork, "describe", by_scene)
    monkeypatch.setattr(FrozenNetwork, "forward", lambda network, images: network.describe(images)["embedding"])


@pytest.mark.slow
def test_moving_one_photograph_between_the_splits_makes_no_figure_jump(by_heart):
    """Each is a frame of a training burst, so it is answered rightly where the others are a toss-up."""
    write_bursts("data", 44, lambda scene, frame: "train" if scene < 24 else "test")
    steps = []
    for scene in np.random.default_rng(0).permutation(24)[:12]:
        result = part_mm.fit("data", backbone="tiny-dino", parts=0, framing=1)
        name, first = next(iter(result.accuracies.items()))
        steps.append((name, result.accuracies["test"].photographs, first.low, first.high))
        (path,) = Path("data/train").glob(f"*/{scene}_0.png")
        path.rename(Path("data/test", path.parent.name, path.name))
    names, counts, lows, highs = zip(*steps, strict=True)
    assert counts == tuple(range(60, 72))
    assert np.abs(np.diff([lows, highs])).max() < np.mean(np.subtract(highs, lows)) / 4
    assert (names[0], names[-1]) == ("test", "cross-validated")


def test_the_grouped_figure_leads_in_every_command_where_a_split_cuts_through_bursts(by_heart, cli):
    write_bursts("data", 20, lambda scene, frame: "train" if frame else "test")
    result = part_mm.fit("data", "run", backbone="tiny-dino", parts=0, framing=1)
    assert result.test_top1 > result.cross_validated_top1 + 15
    leading = f"cross-validated top-1: {result.cross_validated_top1:.1f}"
    printed = [result.summary([]) + str(result), cli("test", "run/model.pth")]
    printed.append(cli("report", "run/model.pth", "--data-root", "data", "--out", "out"))
    for text in printed:
        assert "20 of its 20 photographs are all but the same as a training one" in text
        assert leading in text.splitlines()[-1]

    plan = make_plan(TrainOptions("demo", "data", holdout=0.3))[0]
    assert (len(plan.split.in_bursts), plan.split.unscored, len(plan.split.holdout)) == (20, [], 12)


@pytest.mark.parametrize(
    ("in_bursts", "scored", "top1", "grouped", "said"),
    [(2, 347, 80, 72, ""), (2, 10, 100, 70, ""), (33, 157, 80, 84, ""), (33, 157, 100, 84, "Expect the 84.0")],
)
def test_a_split_flatters_only_with_many_next_frames_and_a_higher_score(in_bursts, scored, top1, grouped, said):
    note = on_cut_bursts(in_bursts, scored, top1, grouped)
    assert (said in note, bool(note)) == (True, bool(said))


def test_groups_do_not_depend_on_the_backbone_and_a_hold_out_keeps_them(with_scenes, tmp_path):
    write_bursts("data", 12, lambda scene, frame: "")
    groups = [part_mm.fit("data", backbone=name, parts=0).groups for name in ("tiny-dino", "tiny-siglip")]
    assert groups == [12, 12]
    held_out = make_plan(TrainOptions("demo", "data", holdout=0.3))[0].split.holdout
    assert len(held_out) == 3 * len({path.split("_")[0] for path in held_out}) > 0
    assert FineGrainedDataset("data", "val", holdout=0.3).saved_split.holdout == held_out  # as MMPretrain's scripts do


def test_without_a_network_a_split_is_scored_and_a_hold_out_is_refused(with_scenes, overlapping, monkeypatch):
    monkeypatch.setattr(published, "load_network", Mock(side_effect=CannotDownload("No network.")))
    assert "40 test" in str(make_plan(TrainOptions("demo", str(overlapping), holdout=0))[0])
    with pytest.raises(PartError, match=r"No network.*--no-groups.*PART_MM_SCENES=none"):
        make_plan(TrainOptions("demo", str(overlapping), holdout=0.2))

    write_cub(Path("cub"), overlapping)
    assert make_plan(TrainOptions("part_r50_cub", "cub", tune=True))[0].split.holdout


def test_mmpretrains_own_data_sets_and_scripts_leave_out_copies_too(tmp_path):
    data = write_overlapping(tmp_path / "data", dict(train=[4] * 4, test=[2] * 4))
    add_copies(sorted(data.glob("train/*/*.png")), data / "train")
    shutil.copy(data / "train/teal/0.png", data / "test/teal/leak.png")
    held_out = FineGrainedDataset(str(data), "val", holdout=0.25).catalog.splits["val"]
    assert len(held_out) == 2 * len({(label, Path(path).stem.removeprefix("copy_")) for path, label in held_out}) == 8
    assert len(FineGrainedDataset(str(data), "test")) == 8

    Path("stock.py").write_text(CUSTOM)
    outcome = quick_train(data, tmp_path / "run", config="stock.py", epochs=1)
    assert len(Result.load(tmp_path / "run/result.json").correct) == 8
    part_mm.test(outcome.checkpoint, config="stock.py", data_root=data, work_dir="tested")
    assert [Path(path).name for path in Split.load(Path("tested/test_split.json")).unscored] == ["leak.png"]


def test_a_test_split_that_lacks_a_class_names_it(fitted_on_overlapping, overlapping, cli):
    shutil.copytree(overlapping / "test", "new", ignore=shutil.ignore_patterns("olive"))
    clearest = max(part_mm.predict(fitted_on_overlapping.checkpoint, "new/teal"), key=lambda each: each.score)
    Path(clearest.path).rename("new/rust/moved.png")
    note = "1 of the 4 classes, with no photograph scored: olive."
    assert note in cli("test", fitted_on_overlapping.checkpoint, "--data-root", "new")
    figures = part_mm.report(fitted_on_overlapping.checkpoint, "new", "out")
    assert note in " ".join(figures["notes"])
    assert {wrong["split"] for wrong in figures["likely_wrong_labels"]} == {"new"}


def test_trains_hold_out_keeps_a_declared_group_whole(tmp_path):
    data = write_tinted(tmp_path / "data", {f"shoot{k}": 3 for k in range(4)})
    outcome = quick_train(data, tmp_path / "run", epochs=1, holdout=0.25, reading=dict(class_level=2, group_level=2))
    held_out = part_mm.load_model(outcome.checkpoint).card.split.holdout
    assert (len(held_out), len({path.split("/")[0] for path in held_out})) == (12, 1)


def test_one_burst_a_class_cannot_be_scored_unless_the_user_knows_better(tiny, tmp_path, cli):
    for number in range(40):
        burst, frame = divmod(number, 10)
        exif = Image.Exif()
        exif.get_ifd(0x8769)[0x9003] = f"2024:05:01 10:{10 * burst:02}:{frame:02}"
        Path("data", "abcd"[burst]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(photo(number)).save(f"data/{'abcd'[burst]}/{frame}.jpg", exif=exif)
    printed = cli("fit", "data", "--backbone", "tiny-dino", "--parts", 0)
    assert printed.endswith("not scored\n")
    assert "Photograph other specimens" in printed
    with pytest.raises(PartError, match="a score would mean nothing"):
        part_mm.report("work_dirs/data/model.pth", "data", "out")
    with pytest.raises(PartError, match="a score would mean nothing"):
        part_mm.test("work_dirs/data/model.pth")
    assert "cannot be scored, since each is one burst" in cli(
        "train", "demo", "--data-root", "data", "--size", 32, "--epochs", 1
    )
    assert "cross-validated top-1" in cli("fit", "data", "--backbone", "tiny-dino", "--parts", 0, "--no-groups")


def test_each_command_prints_the_mean_over_uneven_classes(tiny, tmp_path, cli):
    data = write_overlapping(tmp_path / "data", dict(train=[12] * 4, test=[1, 1, 1, 30]))
    write_image(data / "test/amber/0.png", photo(5) // 2 + np.uint8([85, 85, 40]))  # It has the tint of teal.
    model = "work_dirs/data/model.pth"
    printed = [cli("fit", data, "--backbone", "tiny-dino", "--parts", 0), cli("test", model)]
    printed.append(cli("report", model, "--data-root", data, "--out", "out"))
    recall = np.mean([row["recall"] for row in part_mm.report(model, data, "out")["recall"]])
    assert [f"accuracy is {recall:.1f} (the mean recall)" in text for text in printed] == [True] * 3
