"""Each named format, on a file shaped like its specification's example. The photographs are synthetic."""

import json
from pathlib import Path

import pytest
from PIL import Image

from part_mm import PartError
from part_mm.datasets.layouts import read_catalog
from part_mm.photos.images import image_size
from part_mm.workbench.readers.boxes.files import read_box_file
from part_mm.workbench.readers.boxes.matching import match_boxes

ROOT = Path("data")


def photographs(*names, orientation=1):
    exif = Image.Exif()
    exif[0x0112] = orientation
    for name in names:
        (ROOT / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (640, 480)).save(ROOT / name, exif=exif)


def write(name, content):
    (ROOT / name).parent.mkdir(parents=True, exist_ok=True)
    (ROOT / name).write_text(json.dumps(content) if name.endswith(".json") else "\n".join(content) + "\n")
    return ROOT / name


def labels(root=ROOT, **reading):
    catalog = read_catalog(root, reading=reading)
    return {photo.path: catalog.classes[photo.label] for photo in catalog.photos()}


def left_out(**reading):
    return {path: why.removesuffix("; left out") for path, why in read_catalog(ROOT, reading=reading).problems}


def boxes(file, folder=ROOT):
    """As `predict` gets them: each photograph's boxes, or its error."""
    paths = {str(path): path.relative_to(folder).as_posix() for path in sorted(folder.rglob("*.jpg"))}
    matched = match_boxes(read_box_file(file), paths)
    placed = {path: [each.placed_in(image_size(path)) for each in found] for path, found in matched.detections.items()}
    return {paths[path]: result for path, result in (placed | matched.unexamined).items()}


def task(name, *annotations, **data):
    """Each annotation is its results, or a record with them."""
    records = [each if isinstance(each, dict) else dict(result=each) for each in annotations]
    return dict(
        id=1,
        data=dict(image=f"/data/upload/3/0a1b2c3d-{name}", **data),
        annotations=[{"was_cancelled": False, "ground_truth": False, "lead_time": 4.2, **each} for each in records],
        predictions=[dict(result=[rectangle("guess")], score=0.9)],
    )


def rectangle(label, x=50, **value):
    value = dict(x=x, y=50, width=40, height=40, rotation=0, rectanglelabels=[label]) | value
    size = dict(original_width=640, original_height=480, image_rotation=0)
    return dict(id=f"r{x}", from_name="tag", to_name="img", type="rectanglelabels", value=value, **size)


def choice(label, control="tag", region=None):
    shape = dict(x=50, y=50, width=40, height=40) if region else {}
    return dict(id=region or control, from_name=control, type="choices", value=dict(choices=[label], **shape))


def test_label_studios_boxes_are_percentages():
    photographs("a.jpg", "b.jpg", "c.jpg")
    tasks = [task("a.jpg", [rectangle("fox"), rectangle("deer", 0)]), task("b.jpg", [rectangle("fox", rotation=30)])]
    file = write("project-1.json", [*tasks, task("c.jpg")])
    expected = {"a.jpg#xywh=320,240,256,192": "fox", "a.jpg#xywh=0,240,256,192": "deer"}
    assert labels() == labels(boxes=file.name) == expected
    assert left_out() == {"b.jpg": "a box that is turned", "c.jpg": "without a label"}
    assert boxes(file) == {
        "a.jpg": [(320, 240, 256, 192), (0, 240, 256, 192)],
        "b.jpg": "project-1.json has no boxes for it: a box that is turned",
        "c.jpg": "project-1.json has no boxes for it: it has no label",
    }


def test_label_studios_skipped_disputed_and_true_annotations():
    photographs(*(f"{name}.jpg" for name in "abcd"))
    fox, deer = [choice("fox")], [choice("deer")]
    tasks = [
        task("a.jpg", fox, dict(result=deer, was_cancelled=True), split="train"),
        task("b.jpg", dict(result=deer, ground_truth=True), fox, split="test"),
        task("c.jpg", fox, deer, split="train"),
        task("d.jpg", deer, deer, split="train"),
    ]
    write("export.json", tasks)
    assert labels() == {"a.jpg": "fox", "b.jpg": "deer", "d.jpg": "deer"}
    assert left_out() == {"c.jpg": "its annotators disagree"}
    assert [photo.path for photo in read_catalog(ROOT).splits["test"]] == ["b.jpg"]


def test_label_studios_rejected_annotations_are_no_labels():
    photographs(*(f"{name}.jpg" for name in "abcd"))
    fox, deer = [choice("fox")], [choice("deer")]
    no, yes = dict(accepted=False, created_at="2026-05-01T10:00:00Z"), dict(accepted=True, created_at="2026-05-02")
    tasks = [
        task("a.jpg", dict(result=fox, reviews=[no])),
        task("b.jpg", dict(result=fox, last_action="rejected")),
        task("c.jpg", dict(result=fox, reviews=[yes, no], last_action="accepted")),
        task("d.jpg", deer, dict(result=fox, reviews=[no], last_action="rejected")),
    ]
    write("export.json", tasks)
    assert labels() == {"c.jpg": "fox", "d.jpg": "deer"}
    assert left_out() == dict.fromkeys(["a.jpg", "b.jpg"], "a reviewer rejected it")


def test_label_studios_boxes_count_where_every_annotator_drew_them():
    photographs("a.jpg", "b.jpg", "c.jpg")
    fox, deer = rectangle("fox"), rectangle("deer", 0)
    tasks = [
        task("a.jpg", [rectangle("fox", 55), choice("blurred", "note", "r55"), deer], [fox]),
        task("b.jpg", [fox, deer], [rectangle("deer"), rectangle("fox", 0)]),
        task("c.jpg", [rectangle("fox", 30)], [fox]),
    ]
    write("export.json", tasks)
    assert labels() == {"a.jpg#xywh=320,240,256,192": "fox"}
    assert "Left out: 4 x its annotators disagree." in read_catalog(ROOT).describe()[-1]


def test_of_label_studios_controls_the_user_chooses_one():
    photographs("a.jpg")
    write(
        "export.json", [task("a.jpg", [rectangle("animal"), choice("fox", "species", "r50"), choice("day", "light")])]
    )
    with pytest.raises(PartError, match="`--label-column tag` or `--label-column species`"):
        labels()
    assert labels(label_column="species") == {"a.jpg#xywh=320,240,256,192": "fox"}
    assert labels(label_column="light") == {"a.jpg#xywh=320,240,256,192": "day"}


@pytest.mark.parametrize("name", ["min.json", "export.csv"])
def test_records_in_a_cell_are_no_class(name):
    photographs("a.jpg")
    regions = [rectangle("fox")["value"]]
    quoted = json.dumps(regions).replace('"', '""')
    write(name, [dict(image="a.jpg", label=regions)] if "json" in name else ["image,label", f'a.jpg,"{quoted}"'])
    with pytest.raises(PartError, match=r"(record 1|line 2): 'label' holds records.*full JSON"):
        labels()


def test_nested_json_is_not_flattened_and_every_column_is_accounted_for():
    photographs("a.jpg", "b.jpg")
    write("labels.json", dict(version=2, items=[dict(media=dict(path="a.jpg"), tags=[dict(label="fox")])]))
    with pytest.raises(PartError, match=r"labels\.json has no row .* in flat records"):
        labels()
    records = [dict(file=f"{n}.jpg", label=n, review=dict(label="x"), exclude=True) for n in "ab"]
    write("labels.json", records)
    assert labels() == {"a.jpg": "a", "b.jpg": "b"}
    assert "These columns are not used: 'review', 'exclude'." in read_catalog(ROOT).notes


@pytest.mark.parametrize(
    "text", ['{"a": {"b": ["north/1.jpg", "south/1.jpg"]}, "c": 1}', '["north/1.jpg", "south/1.jpg",]']
)
def test_folders_do_not_become_classes_beside_json_that_cannot_be_read(text):
    photographs("north/1.jpg", "south/1.jpg")
    (ROOT / "export.json").write_text(text)
    with pytest.raises(PartError, match=r"export\.json .*`--layout folders`"):
        labels()


def test_fiftyones_targets():
    photographs("data/1.jpg", "data/2.jpg", "data/3.jpg")
    write("labels.json", dict(classes=["fox", "deer"], labels={"1": 1, "2": dict(label=0), "3": None}))
    assert labels() == {"data/1.jpg": "deer", "data/2.jpg": "fox"}
    write("labels.json", dict(classes=None, labels={"1": [dict(label="fox", bounding_box=[0.5, 0.5, 0.4, 0.4])]}))
    assert labels() == {"data/1.jpg#xywh=320,240,256,192": "fox"}
    assert boxes(ROOT / "labels.json")["data/1.jpg"] == [(320, 240, 256, 192)]
    write("labels.json", dict(classes=["fox"], labels={"1": 0, "2": -1}))
    with pytest.raises(PartError, match=r"labels\.json, record 2: -1 is missing"):
        labels()


def test_coco_camera_traps_relative_boxes_and_crowds():
    photographs("a.jpg", "b.jpg", "c.jpg", "d.jpg")
    content = dict(
        info=dict(version="1.0"),
        images=[dict(id=n, file_name=f"{n}.jpg", seq_id="s1", width=640, height=480) for n in "abcd"],
        categories=[dict(id=1, name="fox"), dict(id=2, name="deer")],
        annotations=[
            dict(id="1", image_id="a", category_id=1, bbox_relative=[0.5, 0.5, 0.4, 0.4]),
            dict(id="2", image_id="b", category_id=2, bbox=[10, 20, 30, 40], iscrowd=0),
            dict(id="3", image_id="b", category_id=2, bbox=[0, 0, 600, 400], iscrowd=1),
            dict(id="4", image_id="c", category_id=2, bbox=[0, 0, 600, 400], iscrowd=1),
        ],
    )
    file = write("cct.json", content)
    assert labels() == {"a.jpg#xywh=320,240,256,192": "fox", "b.jpg#xywh=10,20,30,40": "deer"}
    assert "Left out: 2 x a crowd, 1 x without a label." in read_catalog(ROOT).describe()[-1]
    assert list(boxes(file).values()) == [
        [(320, 240, 256, 192)],
        [(10, 20, 30, 40)],
        [],
        "cct.json has no boxes for it: a crowd",
    ]
    unlabelled = write("../test.json", dict(images=content["images"], categories=content["categories"]))
    assert set(boxes(unlabelled).values()) == {"test.json has no boxes for it: it has no label"}
    content["annotations"][1]["category_id"] = 9
    with pytest.raises(PartError, match=r"cct\.json, annotation 2: 9 is missing"):
        labels(write("cct.json", content))


MEDIA = "mediaID,deploymentID,captureMethod,timestamp,filePath,filePublic,fileName,fileMediatype,exifData,favorite"
OBSERVATIONS = (
    "observationID,deploymentID,mediaID,eventID,eventStart,eventEnd,observationLevel,observationType,scientificName,"
    "count,bboxX,bboxY,bboxWidth,bboxHeight,classificationMethod,classificationProbability"
)


def observation(of, kind="animal", name="", box=",,,", method="human,"):
    """`of` is a file, or the first and the last minute of an event."""
    if isinstance(of, str):
        return f"o,d1,{of},,2026-05-01T06:00:00Z,2026-05-01T06:00:00Z,media,{kind},{name},1,{box},{method}"
    times = ",".join(f"2026-05-01T08:{minute:02}:00+02:00" for minute in of)
    return f"o,d1,NA,e{of[0]},{times},event,{kind},{name},1,{box},{method}"


@pytest.mark.parametrize("root", ["", "media.csv", "observations.csv", "datapackage.json"])
def test_camtrap_dp_by_its_table_schemas(root):
    photographs(*(f"media/{name}.jpg" for name in "abcdefgh"))
    files = {name: f"media/{name}.jpg,true,{name}.jpg,image/jpeg" for name in "abcdefgh"}
    files |= dict(i="https://example.org/i/file,true,i.jpg,image/jpeg", j="media/j.mp4,true,j.mp4,video/mp4")
    media = [f"{n},d1,activityDetection,2026-05-01T06:0{i}:00Z,{file},," for i, (n, file) in enumerate(files.items())]
    write("media.csv", [MEDIA, *media])
    rows = [
        observation((0, 1), name="Meles meles"),
        observation("a", name="Vulpes vulpes", box="0.1,0.1,0.2,0.2", method="machine,0.12"),
        observation("b", "blank", "NaN"),
        observation("c", name="Anas crecca", box="0.5,0.5,0.4,0.4"),
        observation("d", name="Ardea alba", box="0.5,0.5,NaN,"),
        observation("e", name="nan"),
        observation("f", name="Vulpes vulpes", method="machine,0.99"),
        observation((6, 6), name="Anas crecca"),
        observation((6, 6), name="Ardea alba"),
        observation((7, 9), name="Ardea alba"),
    ]
    write("observations.csv", [OBSERVATIONS, *rows])
    write("deployments.CSV", ["deploymentID,latitude,longitude", "d1,51.2,4.7"])
    write("datapackage.json", dict(resources=[dict(name="media", path="media.csv")]))
    assert labels(ROOT / root) == {
        "media/a.jpg": "Meles meles",
        "media/b.jpg": "blank",
        "media/c.jpg#xywh=320,240,256,192": "Anas crecca",
        "media/d.jpg": "Ardea alba",
        "media/h.jpg": "Ardea alba",
    }
    assert left_out() == {
        "media/e.jpg": "without a label",
        "media/f.jpg": "only a machine has classified it",
        "media/g.jpg": "several species, without boxes",
        "i.jpg": "only on the web",
    }
    catalog = read_catalog(ROOT)
    assert (catalog.groups, catalog.warnings) == ({"media/a.jpg": "e0", "media/b.jpg": "e0", "media/h.jpg": "e7"}, [])
    write("observations.csv", [OBSERVATIONS, *rows, observation("h", name="Ardea alba", box="2,0.5,0.4,0.4")])
    with pytest.raises(PartError, match=r"observations\.csv, line 12: in media/h\.jpg, the box"):
        labels(ROOT / root)


@pytest.mark.parametrize("reading", [{}, dict(layout="yolo"), dict(boxes="obj")])
@pytest.mark.parametrize(("train", "val"), [("train.txt", "valid.txt"), ("lists/a.txt", "lists/b.txt")])
def test_yolos_lists_give_the_split(reading, train, val):
    photographs(*(f"obj/{i}.jpg" for i in range(4)))
    for i in range(4):
        write(f"obj/{i}.txt", [f"{i % 2} 0.5 0.5 0.5 0.5"] * 2)
    write("data.yaml", ["names: [fox, deer]", *([f"train: {train}", f"val: ./{val}"] if "/" in train else [])])
    write(train, ["data/obj/0.jpg", "data/obj/1.jpg"])
    write(val, ["./obj/2.jpg"])
    catalog = read_catalog(ROOT, reading=reading)
    splits = {split: [path[:9] for path, _ in photos] for split, photos in catalog.splits.items()}
    assert splits == dict(train=["obj/0.jpg", "obj/1.jpg"], val=["obj/2.jpg"])
    assert left_out(**reading) == {"obj/3.jpg": "in no list"}
    write(val, ["obj/2.jpg", "obj/1.jpg"])
    with pytest.raises(PartError, match=r"1\.jpg is in"):
        labels(**reading)


def test_yolos_settings_say_which_folder_is_val():
    for i, folder in enumerate(["may", "may", "june"]):
        photographs(f"images/{folder}/{i}.jpg")
        write(f"labels/{folder}/{i}.txt", [f"{i % 2} 0.5 0.5 0.5 0.5"])
    write("data.yaml", ["names: [fox, deer]", "train: images/may", "val: ../images/june"])
    catalog = read_catalog(ROOT)
    assert (catalog.classes, [len(photos) for photos in catalog.splits.values()]) == (["deer", "fox"], [2, 1])


@pytest.mark.parametrize("reading", [{}, dict(boxes="labels")])
def test_yolos_files_of_names_must_agree_or_the_user_chooses(reading):
    photographs("images/a.jpg", "images/b.jpg")
    write("labels/a.txt", ["0 0.7 0.7 0.4 0.4"])
    write("labels/b.txt", ["1 0.7 0.7 0.4 0.4"])
    write("classes.txt", ["deer", "fox"])
    write("notes.json", dict(categories=[dict(id=0, name="deer"), dict(id=1, name="fox")], info=dict(version="1.0")))
    assert list(labels(**reading).values()) == ["deer", "fox"]
    write("notes.json", dict(categories=[dict(id=1, name="deer"), dict(id=0, name="fox")], info=dict(version="1.0")))
    with pytest.raises(PartError, match=r"class 0 is 'deer' .*`--names \S*classes.txt` or `--names \S*notes.json`"):
        labels(**reading)
    assert list(labels(names="classes.txt", **reading).values()) == ["deer", "fox"]
    assert list(labels(names="notes.json", **reading).values()) == ["fox", "deer"]


def test_yolos_outline_gives_its_bounding_box_and_keypoints_are_refused():
    photographs("train/images/a.jpg")
    write("train/labels/a.txt", ["0 0.25 0.25 0.5 0.5", "1 0.5 0.6 0.7 0.5 0.9 0.8 0.6 0.9 0.5 0.6"])
    write("data.yaml", ["train: ../train/images", "nc: 2", "names: ['fox', 'deer']"])
    expected = {"train/images/a.jpg#xywh=0,0,320,240": "fox", "train/images/a.jpg#xywh=320,240,256,192": "deer"}
    assert labels() == labels(names="data.yaml") == expected
    write("data.yaml", ["kpt_shape: [3, 2]", "names: ['fox', 'deer']"])
    with pytest.raises(PartError, match="keypoints"):
        labels()


def test_megadetector_6_writes_stored_pixels():
    photographs("a.jpg", orientation=6)
    found = [dict(category="animal", confidence=0.9, bbox=[40, 40, 200, 140])]
    assert boxes(write("md6.json", [dict(file="a.jpg", detections=found)])) == {"a.jpg": [(340, 40, 100, 160)]}


def test_speciesnets_detections():
    photographs("a.jpg", "b.jpg", "c.jpg", "d.jpg")
    whole = dict(category="0", label="whole_image_classification", conf=1.0, bbox=[0, 0, 1, 1])
    found = [
        dict(category=c, label=n, conf=0.9, bbox=[0.5, 0.5, 0.4, 0.4]) for c, n in (("1", "animal"), ("2", "human"))
    ]
    predictions = [
        dict(filepath="C:\\trip\\data\\a.jpg", detections=[whole, *found], model_version="4.0.3b"),
        dict(filepath="C:\\trip\\data\\b.jpg", detections=[]),
        dict(filepath="C:\\trip\\data\\c.jpg", failures=["DETECTOR"]),
        dict(filepath="C:\\trip\\data\\d.jpg", detections=[whole]),
    ]
    assert boxes(write("net.json", dict(info=dict(format_version="20261015"), predictions=predictions))) == {
        "a.jpg": [(320, 240, 256, 192)],
        "b.jpg": [],
        "c.jpg": "net.json has no boxes for it: the detector failed",
        "d.jpg": "net.json has no boxes for it: only the classifier has run",
    }


@pytest.mark.parametrize(
    "confidences", [("0.9", "0.9", "0.01", "0.8"), ("90", "90", "1", "80"), ("9e1%",) * 2 + ("1%", "80 %")]
)
def test_a_tables_detections_are_filtered_and_counted_once(confidences):
    photographs("a.jpg")
    rows = ["animal,0,0,64,48", "person,64,48,64,48", "animal,128,96,64,48", "animal,0,0,64,48"]
    lines = [f"a.jpg,{confidence},{row},x" for confidence, row in zip(confidences, rows, strict=True)]
    file = write("t.csv", ["file,detection_confidence,detection_category,x,y,w,h,reviewer", *lines])
    assert boxes(file) == {"a.jpg": [(0, 0, 64, 48)]}
    assert "Not used: 'reviewer'" in read_box_file(file).kind
    with pytest.raises(PartError, match="a detector's boxes, which are no labels"):
        labels(file)


@pytest.mark.parametrize(
    ("heading", "rows", "words"),
    [
        (
            "conf",
            ["0.9,.1,.1,.5,.5", "0.9,.1,.1,8,.5"],
            r"line 3: the box is 0.1, 0.1, 8, 0.5, in a table of fractions",
        ),
        ("conf", ["1,10,10,50,50", "1,.1,.1,.5,.5", "1,9,9,9,9"], "line 3: .* in a table of pixels"),
        ("conf", ["0.9,0,0,9,9", "85,0,0,8,8", "0.3,0,0,7,7"], "line 3: the confidence 85 is not from 0 to 1"),
        ("conf", ["0.9,0,0,9,9", "NaN,0,0,8,8"], "line 3: the box has no confidence"),
        ("max_prob", ["0.01,0,0,9,9"], "'max_prob' may say which boxes to keep.*box_confidence"),
        ("obj_type", ["person,0,0,9,9"], "'obj_type' may say which boxes to keep.*box_category"),
        ("site", ["north,0,0,9,9", "south,0,0,8,8"], "line 3: a.jpg is the name of a file at two sites"),
        ("class", ["fox,0,0,9,9", "deer,0,0,9,9"], "one box is both 'fox' and 'deer'"),
    ],
)
def test_a_doubtful_table_of_boxes_is_refused(heading, rows, words):
    photographs("a.jpg")
    with pytest.raises(PartError, match=words):
        boxes(write("t.csv", [f"file,{heading},x,y,w,h", *(f"a.jpg,{row}" for row in rows)]))


@pytest.mark.parametrize("inner", ["", "DCIM/"])
@pytest.mark.parametrize("start", ["", "D:\\trip\\data\\", "table"])
def test_boxes_never_come_from_another_file(inner, start):
    photographs(f"north/{inner}1.jpg", f"south/{inner}1.jpg")
    if start == "table":
        file = write("t.csv", ["RelativePath,File,x,y,w,h", f"north\\{inner},1.jpg,320,240,256,192"])
    else:
        found = [dict(category="1", conf=0.9, bbox=[0.5, 0.5, 0.4, 0.4])]
        file = write("md.json", dict(images=[dict(file=f"{start}north\\{inner}1.jpg", detections=found)]))
    assert list(boxes(file).values()) == [[(320, 240, 256, 192)], f"not listed in {file.name}"]
    assert list(boxes(file, ROOT / "north" / inner).values()) == [[(320, 240, 256, 192)]]
    for folder in ROOT / "south", ROOT / "south" / inner:
        with pytest.raises(PartError, match="missing from the input"):
            boxes(file, folder)


def test_a_sites_own_file_with_bare_names_is_not_taken_for_anothers():
    photographs("north/1.jpg", "south/1.jpg")
    with pytest.raises(PartError, match="missing from the input"):
        boxes(write("north/t.csv", ["file,x,y,w,h", "1.jpg,0,0,9,9"]), ROOT / "south")


def test_labels_never_come_from_another_file():
    photographs("south/DCIM/1.jpg", "south/DCIM/2.jpg")
    write("t.csv", ["RelativePath,File,label", "north\\DCIM,1.jpg,fox", "south\\DCIM,2.jpg,deer"])
    for root, reading in (ROOT, {}), (ROOT / "south", dict(table="../t.csv")):
        assert read_catalog(root, reading=reading).missing() == ["north/DCIM/1.jpg"]
    write("south/DCIM/t.csv", ["path,label", "north/1.jpg,fox", "south/1.jpg,fox"])
    with pytest.raises(PartError, match=r"line 3: both north/1\.jpg and south/1\.jpg would be 1\.jpg"):
        labels(ROOT / "south/DCIM")
