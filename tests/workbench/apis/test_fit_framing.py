import shutil
from collections import Counter

import numpy as np
import pytest
import torch

import part_mm
from part_mm.formats.migrations import current_checkpoint
from part_mm.photos.images import read_image, write_image
from part_mm.workbench.recognizers.frozen import FrozenNetwork
from part_mm.workbench.recognizers.prototypes import STEADY, steadiness

COLOURS = dict(red=(60, 60, 200), green=(60, 200, 60), blue=(200, 60, 60))


def write_shelves(root, corner):
    """A small square tells the class. Each class has two shelves of its own in training, and a third in test."""
    random = np.random.default_rng(0)
    for name, colour in COLOURS.items():
        for shelf, split in enumerate(["train", "train", "test"]):
            surroundings = random.integers(0, 256, 3)
            for frame in range(18):
                image = np.clip(surroundings + random.normal(0, 40, (7, 7, 3)), 0, 255).repeat(8, 0).repeat(8, 1)
                image[11:45, 11:45] = random.normal(128, 12, (34, 34, 3))
                image[corner : corner + 11, corner : corner + 11] = colour
                write_image(root / split / name / f"{shelf}-{frame}.png", image.astype(np.uint8))
    return root


def fit(root, **options):
    return part_mm.fit(root, backbone="tiny-dino", parts=0, reading=dict(no_groups=True), **options)


def test_the_crop_is_chosen_where_the_shelf_misleads_and_every_command_follows_it(tiny, tmp_path, capsys):
    shelves = write_shelves(tmp_path / "shelves", corner=22)
    whole, chosen = fit(shelves, framing=1), fit(shelves)
    printed = capsys.readouterr().out
    assert (whole.framing, chosen.framing) == ({"tiny-dino": 1}, {"tiny-dino": 0.6})
    assert (whole.test_top1 < 75, chosen.test_top1) == (True, 100)
    assert "on the middle 60% of the photograph" in printed
    assert (str(whole).endswith("the shoots differ"), str(chosen).endswith("top-1: 100.0")) == (True, True)
    assert part_mm.fit(shelves, from_model=whole.checkpoint).framing == {"tiny-dino": 1}

    photograph = shutil.copy(shelves / "test/red/2-0.png", "one.png")
    repainted = read_image(photograph)
    repainted[:11] = repainted[:, 45:] = 255
    write_image(tmp_path / "other.png", repainted)
    part_mm.export(chosen.checkpoint, "model.onnx")
    found = [each for model in (chosen, "model.onnx") for each in part_mm.predict(model, [photograph, "other.png"])]
    record = torch.load(chosen.checkpoint)["fit"]
    score = record["scores"][record["paths"].index("test/red/2-0.png")]
    assert [each.score for each in found] == pytest.approx([score] * 4, abs=1e-3)
    assert [each.familiarity for each in found] == pytest.approx([found[0].familiarity] * 4, abs=1e-3)


def test_an_update_keeps_the_framing_until_it_is_asked_for_again(tiny, tinted, monkeypatch):
    choices = iter([True, False])
    monkeypatch.setattr("part_mm.workbench.fitting.sampling.FEWEST_TO_FRAME", 10)
    monkeypatch.setattr("part_mm.workbench.fitting.sampling.crop_is_clearly_better", lambda *given: next(choices))
    first = fit(tinted / "test")
    second = fit(tinted / "test", from_model=first.checkpoint)
    assert first.framing == second.framing == torch.load(second.checkpoint)["config"]["chosen_framing"]
    assert (second.framing, second.changes.other) == ({"tiny-dino": 0.6}, [])
    changes = fit(tinted / "test", from_model=second.checkpoint, framing="auto").changes
    assert "tiny-dino on the whole photograph. Before: tiny-dino on the middle 60%" in str(changes)


@pytest.mark.parametrize(("photographs", "chosen"), [(99, {}), (100, {"tiny-dino": 0.6})])
def test_format_4_had_chosen_its_framing_if_it_had_enough_photographs(photographs, chosen, fitted_on_overlapping):
    stored = torch.load(fitted_on_overlapping.checkpoint) | {"format_version": 4}
    stored["config"]["model"]["backbone"]["members"][0]["framing"] = 0.6
    stored["fit"]["groups"] = list(range(photographs))
    assert current_checkpoint(stored)["config"]["chosen_framing"] == chosen


def test_compact_parts_on_several_things_are_not_steady():
    one_thing = np.zeros((1, 16, 16), int)
    one_thing[0, 4:8, 4:8], one_thing[0, 8:12, 4:8] = 1, 2
    two_things = np.where(one_thing == 1, 1, np.roll(one_thing == 2, 7, 2) * 2)
    assert steadiness(one_thing) == 1 > STEADY > steadiness(two_things) == 0.5


def test_objects_that_lie_off_centre_keep_the_whole_photograph_at_the_cost_of_one_sample(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("PART_MM_CACHE", "cache")
    monkeypatch.setattr("part_mm.workbench.fitting.finding_parts.STEADY", 0)  # Random weights find no steady parts.
    monkeypatch.setattr("part_mm.workbench.fitting.sampling.FRAMING_SAMPLE", 60)
    passes, own_view = [], FrozenNetwork._own_view

    def counting(network, images, size=None):
        passes.extend([network.name] * len(images))
        return own_view(network, images, size)

    monkeypatch.setattr(FrozenNetwork, "_own_view", counting)
    shelves = write_shelves(tmp_path / "shelves", corner=0)
    shutil.rmtree(shelves / "test")
    result = part_mm.fit(shelves, backbone="tiny-dino", parts=2, reading=dict(no_groups=True))
    assert result.framing == {"tiny-dino": 1}
    assert Counter(passes) == {"tiny-dino": 108 + 60}
