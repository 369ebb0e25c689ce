import json
import sys

import pytest
import torch

from part_mm import PartError, load_model
from part_mm.apis.convert import convert
from tests.helpers import SHARED, needs_shared, run, write_photos

pytestmark = needs_shared
STAND_INS = SHARED / "released-checkpoint"


@pytest.fixture(scope="module", params=["resnet50", "resnet101"])
def released(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    run(sys.executable, STAND_INS / "synthesize.py", request.param, 0, folder)
    state = torch.load(folder / "released.pth", weights_only=True)
    state = {key.removeprefix("module."): value for key, value in state.items()}
    logits = json.loads((STAND_INS / f"logits_{request.param}_seed0.json").read_text())
    return request.param[6:], state, torch.load(folder / "images.pt", weights_only=True), torch.tensor(logits)


@pytest.mark.parametrize("prefix", ["", "module."])
def test_converted_weights_give_the_authors_logits(released, cli, prefix):
    depth, state, images, logits = released
    torch.save({prefix + key: value for key, value in {**state, "decoder.weight": torch.ones(1)}.items()}, "theirs.pth")
    printed = cli("convert", "theirs.pth", "ours.pth")
    assert f"released/part_r{depth}_cub" in printed
    assert "decoder" in printed
    with torch.no_grad():
        torch.testing.assert_close(load_model("ours.pth")(images), logits, atol=1e-3, rtol=0)


def test_converted_weights_are_evaluated_on_the_official_classes(released, cli, tmp_path):
    depth, state, *_ = released
    torch.save(state, "theirs.pth")
    convert("theirs.pth", "ours.pth")
    classes = next(SHARED.glob("data/annotations/**/classes.txt")).read_text()
    names = [f"{line.split()[1]}/0.jpg" for line in classes.splitlines()]
    write_photos(tmp_path / "cub/images", names)
    (tmp_path / "cub/classes.txt").write_text(classes)
    lists = dict(images=names, image_class_labels=range(1, 201), train_test_split=[0] * 2 + [1] * 198)
    for name, values in lists.items():
        (tmp_path / f"cub/{name}.txt").write_text("".join(f"{i} {value}\n" for i, value in enumerate(values, 1)))
    command = "test", f"released/part_r{depth}_cub"
    assert "test top-1: " in cli(*command, "ours.pth", "--data-root", "cub", "--size", 64)
    assert "part-mm convert" in cli(*command, "theirs.pth", "--data-root", "cub", code=1)


def test_the_data_set_is_inferred_and_a_missing_tensor_is_an_error(released):
    state = {**released[1], "classifier.weight": torch.zeros(100, 512)}
    torch.save(state, "aircraft.pth")
    assert "official order" in convert("aircraft.pth", "ours.pth")[-1]
    assert "F/A-18" in load_model("ours.pth").card.classes
    del state["bottleneck.weight"]
    torch.save(state, "short.pth")
    with pytest.raises(PartError, match=r"lacks 1 tensors.*bottleneck.weight"):
        convert("short.pth", "other.pth")
