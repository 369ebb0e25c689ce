import csv
import io
import itertools
import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

import part_mm
from part_mm.apis import iter_predictions
from tests.helpers import DEVICES, edited, photo, write_photos


@pytest.mark.parametrize("device", DEVICES)
def test_predictions_score_what_the_runner_scored(birds, trained, device):
    found = part_mm.predict(trained.checkpoint, birds / "test", batch_size=5, device=device)
    assert 100 * np.mean([p.path.split("/")[-2] == p.label for p in found]) == pytest.approx(trained.top1)


def test_scores_are_the_softmax_at_the_stored_temperature(trained):
    model, image = part_mm.load_model(trained.checkpoint), photo(0, 37, 37)
    pixels = (image[2:34, 2:34, ::-1] - (123.675, 116.28, 103.53)) / (58.395, 57.12, 57.375)
    scores = (model(torch.tensor(pixels).float().permute(2, 0, 1)[None])[0] / model.card.temperature).softmax(0)
    [found] = part_mm.predict(model, image, top_k=99, channels="BGR")
    assert dict(found.top) == pytest.approx(dict(zip(model.card.classes, scores.tolist(), strict=True)), abs=1e-5)
    assert part_mm.predict(model, image, threshold=found.score + 1e-3, channels="BGR")[0].label is None


def test_every_form_of_an_image_gets_one_answer(trained):
    image = photo()
    cv2.imwrite("upright.png", image)
    upright, exif = Image.open("upright.png"), Image.Exif()
    exif[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save("turned.png", exif=exif)
    content, rgb = Path("turned.png").read_bytes(), np.asarray(upright)

    def opened():  # Each is closed before the model sees it.
        with open("turned.png", "rb") as file:
            file.read(9)
            yield file

    paths = ["upright.png", "upright.png", np.array(["turned.png"]), np.array([Path("turned.png")])]
    inputs = [*paths, rgb, rgb[None], upright, Image.open("turned.png"), content, io.BytesIO(content), opened()]
    *found, damaged = part_mm.predict(trained, [*inputs, content[:60]], channels="RGB")
    assert [each.score for each in found] == pytest.approx([found[0].score] * 11, abs=1e-6)
    assert (damaged.label, damaged.error) == (None, "truncated or damaged")
    by_path, by_bytes = (part_mm.predict(trained, each, boxes=[[40, 2, 20, 9]]) for each in ("turned.png", content))
    assert by_path[0].top == by_bytes[0].top != found[0].top


class DataFrame:
    """As pandas' and polars' have it: columns, and iterating gives no rows."""

    columns = ("path", "label")

    def __iter__(self):
        return iter(self.columns)


@pytest.fixture(scope="module")
def loaded(trained):
    return part_mm.load_model(trained)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (dict(images=photo()), 'Pass channels="RGB"'),
        (dict(images=photo() / 255, channels="BGR"), "must be uint8"),
        (dict(images=DataFrame()), "one column of the DataFrame"),
        (dict(images={"a.jpg": "red"}), "one column of the dict"),
        (dict(images=[float("nan")]), "Cannot take float"),
        (dict(images=None), "Cannot take NoneType"),
        (dict(images=torch.zeros(3, 8, 8)), "Cannot take Tensor"),
        (dict(images=io.StringIO("a.jpg")), "binary mode"),
        (dict(model=3), "model.pth"),
        (dict(top_k="3"), "top_k must be a whole number"),
        (dict(threshold=None), "threshold must be a number"),
        (dict(precision="0.9"), "precision must be a number or None"),
        (dict(only=3), "A checklist is a file"),
        (dict(only={"north": "red"}), "A checklist is a file"),
        (dict(taxonomy=3), "A taxonomy is"),
        (dict(boxes=3), "Boxes are a list"),
        (dict(boxes={0: []}), "paths as its keys"),
    ],
)
def test_a_wrong_type_is_a_mistake_with_a_message(loaded, arguments, words):
    with pytest.raises(part_mm.PartError, match=words):
        part_mm.predict(**dict(model=loaded, images="a.jpg") | arguments)


def test_prediction_streams(trained):
    taken = itertools.count()
    endless = (photo(next(taken)) for _ in itertools.count())
    next(iter_predictions(trained.checkpoint, endless, batch_size=4, channels="BGR"))
    assert next(taken) == 8


def test_bad_files_are_listed_and_the_rest_are_scored(trained, cli, tmp_path):
    write_photos(tmp_path / "in", ["a.jpg", "deep/er/b.PNG", ".hidden/c.jpg"])
    for name in "empty.jpg", "phone.heic", "notes.txt":
        (tmp_path / "in" / name).write_text("" if "empty" in name else "no image")
    cli("predict", trained.checkpoint, "in", "absent.jpg", "--out", "out.json")
    records = {record["path"]: record for record in json.loads((tmp_path / "out.json").read_text())}
    assert [path for path, record in records.items() if record["label"]] == ["in/a.jpg", "in/deep/er/b.PNG"]
    assert sum(bool(record["error"]) for record in records.values()) == 4
    assert "not an image" in records["in/phone.heic"]["error"]
    assert "None of the inputs" in cli("predict", trained.checkpoint, "absent.jpg", code=1)


def test_names_stay_text_in_a_spreadsheet(trained, cli, tmp_path):
    model = edited(trained.checkpoint, classes=[f"={i}+1" for i in range(6)])
    write_photos(tmp_path, ["@x,y.jpg"])
    header, row = csv.reader(io.StringIO(cli("predict", model, "@x,y.jpg", "--threshold", 1)))
    assert header[:3] == ["path", "label", "score"]
    assert row[:2] == ["'@x,y.jpg", "not sure"]
    assert row[header.index("best_guess")].startswith("'=")


def test_a_label_table_is_not_overwritten_by_predictions(birds, trained, cli, tmp_path):
    (tmp_path / "labels.csv").write_text("path,label\na.jpg,x\n")
    assert "may hold your corrections" in cli("predict", trained.checkpoint, birds, "--out", "labels.csv", code=1)
    assert (tmp_path / "labels.csv").read_text() == "path,label\na.jpg,x\n"


def test_the_checkpoint_alone_is_enough(trained, tmp_path):
    config = torch.load(trained.checkpoint, weights_only=True)["config"]
    config["test_dataloader"]["dataset"].update(data_root="/gone", split_file="/gone/split.json")
    config["model"]["init_cfg"]["checkpoint"] = "/gone/weights.pth"
    moved = shutil.move(edited(trained.checkpoint, config=config), tmp_path / "elsewhere.pth")
    image = Image.fromarray(photo())
    assert part_mm.predict(moved, image) == part_mm.predict(trained.checkpoint, image)


def test_a_stored_config_cannot_name_code_to_run(trained):
    config = torch.load(trained.checkpoint, weights_only=True)["config"]
    config["model"]["neck"] = dict(type="builtins.print")
    with pytest.raises(part_mm.PartError, match="not a registered layer"):
        part_mm.load_model(edited(trained.checkpoint, config=config))


def test_a_newer_format_asks_for_an_upgrade(trained):
    with pytest.raises(part_mm.PartError, match="newer part_mm"):
        part_mm.load_model(edited(trained.checkpoint, format_version=99))
