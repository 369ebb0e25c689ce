"""A row for each of a detector's boxes, and models that learn from labelled ones."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import part_mm
from part_mm.datasets.layouts import read_catalog
from part_mm.formats.own_data import reading_for
from part_mm.photos import images
from part_mm.photos.boxes import Box, file_of
from part_mm.workbench.readers.boxes.files import read_box_file
from part_mm.workbench.readers.boxes.matching import match_boxes
from part_mm.workbench.tables.detections import FRACTIONS, STORED_PIXELS, Detection
from tests import box_files
from tests.box_files import LEFT, RIGHT, box_of, fractions, rows_of, write_scene, write_season
from tests.helpers import TINTS, edited, photo, quick_train

EXPECTED = [
    ("season/north/IMG_1.png", LEFT, "red"),
    ("season/north/IMG_1.png", RIGHT, "blue"),
    ("season/north/IMG_2.png", None, "empty"),
    ("season/south/IMG_1.png", RIGHT, "green"),  # It is stored on its side.
]


@pytest.fixture
def predict(fitted, cli):
    def call(*flags, code=0, inputs=("season",)):
        printed = cli("predict", fitted.checkpoint, *inputs, "--unknown-below", 0, *flags, code=code)
        return printed if code else rows_of(printed)

    return call


def answers(rows):
    return [(row["path"], box_of(row), row["label"]) for row in rows]


@pytest.mark.parametrize("write", ["megadetector", "coco", "yolo", "table"])
def test_every_format_gives_the_same_rows(predict, write):
    assert answers(predict("--boxes", getattr(box_files, write)(write_season()))) == EXPECTED


def test_boxes_that_were_drawn_on_a_resized_copy_are_scaled(predict):
    assert answers(predict("--boxes", box_files.coco(write_season(), scale=3))) == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        "Boxes of May\n\nFile;X;Y;W;H\nnorth\\IMG_1.png;30,0;40;60;50\n",
        "path,x_center,y_center,width,height\nnorth/img_1.PNG,60,65,60,50\n",
        "filePath,bboxX,bboxY,bboxWidth,bboxHeight\nD:/trip/season/north/IMG_1.png,{},{},{},{}\n".format(
            *fractions(LEFT)
        ),
    ],
)
def test_a_tables_headings_say_what_its_numbers_are(predict, text):
    write_season()
    Path("boxes.csv").write_text(text)
    assert [row for row in answers(predict("--boxes", "boxes.csv")) if row[1]] == EXPECTED[:1]


def test_a_row_of_totals_does_not_turn_fractions_into_pixels():
    Path("boxes.csv").write_text(
        "path,box_x,box_y,box_w,box_h\na.jpg,0,0,0.9,0.5\nb.jpg,0,0,0.8,0.5\nTotal,0,0,1.7,1\n"
    )
    detections = read_box_file(Path("boxes.csv")).detections
    assert {name: boxes[0].frame for name, boxes in detections.items()} == {"a.jpg": FRACTIONS, "b.jpg": FRACTIONS}


def test_a_point_that_may_part_thousands_is_refused():
    Path("boxes.csv").write_text("path;xmin;ymin;xmax;ymax\na.jpg;1.200;40;1.900;500\n")
    with pytest.raises(part_mm.PartError, match=r"1\.200, which may mean 1200"):
        read_box_file(Path("boxes.csv"))
    Path("boxes.csv").write_text("path,xmin,ymin,xmax,ymax\na.jpg,1.200,40.000,91.900,500.000\n")
    assert read_box_file(Path("boxes.csv")).detections["a.jpg"][0].x == 1.2


def test_a_box_of_an_unlisted_category_is_counted_and_one_without_a_confidence_is_refused():
    def notes(category, confidence):
        extra = [dict(category=category, conf=confidence, bbox=fractions(RIGHT))]
        return match_boxes(
            read_box_file(Path(box_files.megadetector({"a.jpg": {}}, extra=extra))), {"a.jpg": "a.jpg"}
        ).notes

    assert "1 of a category that the file does not list" in notes("7", 0.9)[1]
    with pytest.raises(part_mm.PartError, match=r"record 1 .* the confidence nan"):
        notes("1", float("nan"))


def test_a_box_scores_as_its_crop_with_the_margin_does_and_the_file_is_decoded_once(fitted, monkeypatch):
    image = photo(3, 240, 320)
    images.write_image(Path("a.png"), image)
    crops = [image[31:99, 21:99], image[138:222, 188:292], image[:13, :23]]  # 15% of the longer side is added
    expected = [each.top for each in part_mm.predict(fitted.checkpoint, crops, channels="BGR")]
    decoded, decode = [], images._decode
    monkeypatch.setattr(images, "_decode", lambda *arguments: decoded.append(1) or decode(*arguments))
    boxes = [LEFT, RIGHT, (0, 0, 20, 10)]
    for source, given in ("a.png", {"a.png": boxes}), (image, boxes):
        assert [
            each.top for each in part_mm.predict(fitted.checkpoint, source, boxes=given, channels="BGR")
        ] == expected
    assert len(decoded) == 1


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".avif", ".heic"])
@pytest.mark.parametrize("orientation", [3, 6])
def test_the_size_in_the_header_is_that_of_the_upright_image(suffix, orientation):
    import pillow_heif

    exif, image = Image.Exif(), Image.fromarray(photo(0, 48, 80))
    exif[0x0112] = orientation
    (pillow_heif.from_pillow(image) if suffix == ".heic" else image).save(f"a{suffix}", exif=exif.tobytes())
    size = images.image_size(f"a{suffix}")
    assert (size.height, size.width) == images.read_image(f"a{suffix}").shape[:2]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_box_on_the_stored_pixels_is_turned_with_them(orientation, name):
    stored, exif = np.zeros((60, 100, 3), np.uint8), Image.Exif()
    stored[5:25, 10:40] = 255
    exif[0x0112] = orientation
    Image.fromarray(stored).save(name, exif=exif)
    left, top, right, bottom = Image.fromarray(images.read_image(name)).getbbox()
    upright = Box(left, top, right - left, bottom - top)
    as_pillow_opens_it = Image.open(name).convert("RGB")  # as MegaDetector 6 does
    left, top, right, bottom = as_pillow_opens_it.getbbox()
    for frame in [STORED_PIXELS, *[as_pillow_opens_it.size] * (orientation >= 5)]:
        assert Detection(left, top, right - left, bottom - top, frame).placed_in(images.image_size(name)) == upright


def test_people_vehicles_and_weak_boxes_are_passed_over_and_counted(fitted, predict, capsys):
    kinds = ("2", 0.9), ("3", 0.9), ("1", 0.1)
    extra = [dict(category=category, conf=conf, bbox=fractions((5, 5, 40, 40))) for category, conf in kinds]
    file = box_files.megadetector(write_season(), extra=extra)
    assert len(part_mm.predict(fitted.checkpoint, "season", boxes=file)) == 4
    said = capsys.readouterr().err
    assert all(words in said for words in ("3 of the category 'person'", "3 of the category 'vehicle'", "3 under a"))
    assert len(predict("--boxes", file, "--box-threshold", 0.05)) == 6
    assert [box_of(row) for row in predict("--boxes", file, "--box-categories", "Vehicle")] == [(5, 5, 40, 40)] * 3
    assert "no boxes of the category 'car'" in predict("--boxes", file, "--box-categories", "car", code=1)


def test_a_detectors_bare_numbers_are_not_guessed_at(predict):
    write_season()
    Path("labels/north").mkdir(parents=True)
    Path("labels/north/IMG_1.txt").write_text("0 .2 .3 .2 .2 .9\n1 .75 .75 .25 .25 .8\n")
    assert "only as numbers (0, 1)" in predict("--boxes", "labels", code=1)
    assert [box_of(row) for row in predict("--boxes", "labels", "--box-categories", "1")] == [RIGHT, None, None]


def test_what_the_detector_did_not_see_is_not_called_empty(predict):
    boxes = write_season()
    del boxes["north/IMG_2.png"]
    content = json.loads(Path(box_files.megadetector(boxes)).read_text())
    content["images"][1] = {"file": "south/IMG_1.png", "failure": "image access", "detections": None}
    Path("md.json").write_text(json.dumps(content))
    rows = predict("--boxes", "md.json")[2:]
    assert [row["label"] for row in rows] == ["", ""]
    assert [row["error"] for row in rows] == ["not listed in md.json", "md.json has no boxes for it: image access"]


def test_another_sites_boxes_are_not_taken_for_a_file_of_the_same_name(predict):
    file = box_files.megadetector(write_season())
    assert answers(predict("--boxes", file, inputs=["season/south"])) == EXPECTED[3:]
    assert "could be" in predict("--boxes", box_files.megadetector({"IMG_1.png": [LEFT]}), code=1)


def test_a_box_outside_its_image_and_missing_photographs_are_named(fitted, predict, capsys):
    boxes = write_season() | {"north/IMG_2.png": {(300, 10, 90, 50): "red"}, "west/IMG_9.png": {LEFT: "red"}}
    found = part_mm.predict(fitted.checkpoint, "season", boxes=box_files.table(boxes))
    assert "names 1 photograph that the input lacks: west/IMG_9.png" in capsys.readouterr().err
    assert found[2].error == "the box (x, y, width, height: 300, 10, 90, 50) lies outside the 320 x 240 image"
    assert [bool(each.top) for each in found] == [True, True, False, True]
    assert "Every photograph" in predict("--boxes", box_files.table({"west/IMG_9.png": {LEFT: "red"}}), code=1)


def labelled_scenes(root="data", folder=""):
    """Two classes in each photograph, so that only its boxes can be told apart."""
    names, boxes = list(TINTS), {}
    for seed in range(24):
        path = f"{folder}{'test' if seed >= 18 else 'train'}/{seed}.png"
        boxes[path] = {LEFT: names[seed % 4], RIGHT: names[(seed + 1 + seed // 4 % 3) % 4]}
        write_scene(Path(root, path), boxes[path], seed=seed)
    return boxes


def read(root, **reading):
    catalog = read_catalog(root, reading=reading)
    return {p.path: (split, catalog.classes[p.label]) for split, photos in catalog.splits.items() for p in photos}


@pytest.mark.parametrize(("write", "name"), [("coco", "all.json"), ("table", "boxes.csv"), ("yolo", "labels")])
def test_labelled_boxes_are_read_as_a_data_set(write, name):
    boxes = labelled_scenes(folder="images/")
    getattr(box_files, write)(boxes, f"data/{name}")
    expected = {
        f"{path}#xywh={x},{y},{width},{height}": (path.split("/")[1], label)
        for path, found in boxes.items()
        for (x, y, width, height), label in found.items()
    }
    assert read("data") == read("data", boxes=name) == expected


def test_fit_report_and_explain_take_labelled_boxes(tiny, cli):
    box_files.coco(labelled_scenes(), "data/boxes.json")
    assert "COCO's JSON, labels from 'category', with boxes" in cli("check", "data")
    result = part_mm.fit("data", backbone="tiny-dino", parts=0)
    assert (result.photographs, result.test_top1) == (36, 100)
    record = part_mm.load_model(result.checkpoint).card.fit
    assert record.groups[0::2] == record.groups[1::2]
    assert part_mm.report(result.checkpoint, "data", "report")["accuracy"]["right"] == 12
    explained = part_mm.explain(result.checkpoint, "data/test/20.png", "why", boxes="data/boxes.json")
    assert [each.evidence.predicted for each in explained] == ["blue", "yellow"]
    assert len(list(Path("why").glob("*.png"))) == 2


def test_train_holds_out_a_photographs_boxes_together(tmp_path):
    box_files.table(labelled_scenes(), "data/boxes.csv")
    outcome = quick_train("data", tmp_path / "run", epochs=1, holdout=0.3)
    held = part_mm.load_model(outcome.checkpoint).card.split.holdout
    assert len(held) == 2 * len(set(map(file_of, held))) > 4
    assert part_mm.test(outcome.checkpoint).top1 == outcome.top1


def test_a_detectors_boxes_take_the_label_of_their_folder_and_are_no_classes(cli):
    boxes = {f"{name}/{i}.png": {RIGHT: name} for name in ("red", "blue") for i in range(2)} | {"empty/0.png": {}}
    for seed, (path, contents) in enumerate(boxes.items()):
        write_scene(Path("data", path), contents, seed=seed)
    box_files.megadetector(boxes, "data/md.json", extra=[dict(category="2", conf=0.9, bbox=fractions(LEFT))])
    assert "md.json holds a detector's boxes, which are no labels" in cli("check", "data")
    assert {label for _, label in read("data").values()} == {"red", "blue", "empty"}
    cropped = {f"{path}#xywh=200,150,80,60": ("train", path.split("/")[0]) for path in boxes if boxes[path]}
    assert read("data", boxes="md.json") == cropped


def test_a_corrected_table_of_predictions_is_a_table_of_labelled_boxes(fitted, cli):
    flags = "--boxes", box_files.megadetector(write_season()), "--unknown-below", 0, "--out", "season/corrected.csv"
    cli("predict", fitted.checkpoint, "season", *flags)
    Path("season/corrected.csv").write_text(Path("season/corrected.csv").read_text().replace(",red,", ",yellow,", 1))
    labels = [label for _, label in read("season/corrected.csv").values()]
    assert labels == ["blue", "yellow", "green"]  # by path


def test_a_labelled_box_outside_its_image_is_refused_and_none_takes_photographs_whole(cli):
    write_scene("data/a.png", {})
    write_scene("data/b.png", {LEFT: "red"})
    box_files.table({"a.png": {(400, 0, 20, 20): "blue"}, "b.png": {LEFT: "red"}}, "data/labels.csv")
    assert "line 2: in a.png, the box (x, y, width, height: 400, 0, 20, 20) lies outside" in cli(
        "check", "data", code=1
    )
    assert read("data", boxes="none") == {"a.png": ("train", "blue"), "b.png": ("train", "red")}
    assert "has boxes, which are not used" in cli("check", "data", "--boxes", "none")


def test_a_model_of_format_2_still_takes_its_photographs_whole(fitted, tinted):
    assert reading_for(part_mm.load_model(fitted.checkpoint).card, tinted) == {}
    config = part_mm.load_model(fitted.checkpoint).card.config
    older = edited(fitted.checkpoint, format_version=2, config=config)
    assert reading_for(part_mm.load_model(older).card, tinted) == {"boxes": "none"}
