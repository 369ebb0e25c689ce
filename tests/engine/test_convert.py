import json
import runpy

import pytest
import torch

from part_mm import PART, PartError, load_model
from part_mm.apis.making import convert
from tests.helpers import SHARED, needs_shared, write_photos

pytestmark = needs_shared
STAND_INS = SHARED / "released-checkpoint"


def stand_in(depth):
    """Synthetic weights in the authors' layout, two images, and the logits that their code gives."""
    script = runpy.run_path(str(STAND_INS / "synthesize.py"))
    state = {key.removeprefix("module."): value for key, value in script["state_dict"](f"resnet{depth}", 0).items()}
    logits = json.loads((STAND_INS / f"logits_resnet{depth}_seed0.json").read_text())
    return state, script["images"](0), torch.tensor(logits)


@pytest.fixture(scope="module")
def released():
    return stand_in(50)


@pytest.mark.parametrize(("depth", "prefix"), [(50, ""), (101, "module.")])
def test_converted_weights_give_the_authors_logits(released, cli, depth, prefix):
    state, images, logits = released if depth == 50 else stand_in(depth)
    torch.save({prefix + key: value for key, value in {**state, "decoder.weight": torch.ones(1)}.items()}, "theirs.pth")
    printed = cli("convert", "theirs.pth", "ours.pth")
    assert f"released/part_r{depth}_cub" in printed
    assert "decoder" in printed
    with torch.no_grad():
        for load in load_model, PART.load:
            torch.testing.assert_close(load("ours.pth")(images), logits, atol=1e-3, rtol=0)


def test_converted_weights_are_evaluated_on_the_official_classes(released, cli, tmp_path):
    torch.save(released[0], "theirs.pth")
    convert("theirs.pth", "ours.pth")
    classes = next(SHARED.glob("data/annotations/**/classes.txt")).read_text()
    names = [f"{line.split()[1]}/0.jpg" for line in classes.splitlines()]
    write_photos(tmp_path / "cub/images", names)
    (tmp_path / "cub/classes.txt").write_text(classes)
    lists = dict(images=names, image_class_labels=range(1, 201), train_test_split=[0] * 2 + [1] * 198)
    for name, values in lists.items():
        (tmp_path / f"cub/{name}.txt").write_text("".join(f"{i} {value}\n" for i, value in enumerate(values, 1)))
    command = "test", "released/part_r50_cub"
    assert "test top-1: " in cli(*command, "ours.pth", "--data-root", "cub", "--size", 64)
    assert "part-mm convert" in cli(*command, "theirs.pth", "--data-root", "cub", code=1)


def test_the_data_set_is_inferred_and_a_missing_tensor_is_an_error(released):
    state = {**released[0], "classifier.weight": torch.zeros(100, 512)}
    torch.save(state, "aircraft.pth")
    assert "official order" in convert("aircraft.pth", "ours.pth")[-1]
    assert "F/A-18" in load_model("ours.pth").card.classes
    del state["bottleneck.weight"]
    torch.save(state, "short.pth")
    with pytest.raises(PartError, match=r"lacks 1 tensor .*bottleneck.weight"):
        convert("short.pth", "other.pth")
