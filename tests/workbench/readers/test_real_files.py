"""Data as people really keep them: in two layouts, with files of names, beside raw files, or moved."""

import shutil
from pathlib import Path

import pytest
from PIL import Image

import part_mm
from part_mm.datasets.layouts import read_catalog
from part_mm.formats.own_data import reading_for
from part_mm.photos.images import UnreadableImage, read_image
from part_mm.workbench.readers.name_files import read_names
from tests.box_files import rows_of
from tests.helpers import edited, photo, write_photos

ROOT = Path("data")


def read(root=ROOT, **reading):
    catalog = read_catalog(root, reading=reading)
    return {p.path: (split, catalog.classes[p.label]) for split, photos in catalog.splits.items() for p in photos}


def write(name, *lines):
    (ROOT / name).parent.mkdir(parents=True, exist_ok=True)
    (ROOT / name).write_text("\n".join(lines) + "\n")


def test_the_photographs_ids_are_no_labels(cli):
    write_photos(ROOT, ["img/x.jpg", "img/y.jpg"])
    write("images.csv", "photo_id,file", "12,img/x.jpg", "7,img/y.jpg")
    assert "--label-column" in cli("check", ROOT, code=1)


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("val/val_annotations.txt", ["v0.jpg\tn02\t0\t32\t44\t62", "v1.jpg\tn01\t5\t3\t57\t60"]),
        ("val.csv", ["file,label", "v0.jpg,N02", "v1.jpg,n01"]),
        ("val_labels.csv", ["file,label", "v0.jpg,n02", "v1.jpg,n01"]),
    ],
)
def test_class_folders_for_training_beside_a_flat_val_with_a_table(name, lines):
    train = [f"train/{label}/images/{label}_{i}.jpg" for label in ("n01", "n02") for i in range(2)]
    write_photos(ROOT, [*train, "val/images/v0.jpg", "val/images/v1.jpg", "test/images/t0.jpg"])
    for label in "n01", "n02":
        write(f"train/{label}/{label}_boxes.txt", *(f"{label}_{i}.jpg\t0\t{i}\t63\t58" for i in range(2)))
    write(name, *lines)
    expected = {path: ("train", path.split("/")[1]) for path in train}
    expected |= {"val/images/v0.jpg": ("val", "n02"), "val/images/v1.jpg": ("val", "n01")}
    assert read(label_column=2) == read(table=name, label_column=2) == expected
    write(name, *(line.replace("n01", "n09") for line in lines))
    with pytest.raises(part_mm.PartError, match="classes that the training folders lack: n09"):
        read(label_column=2)


@pytest.mark.parametrize("name", ["class_names.txt", "groups.json", "info.yaml", "folds.pkl"])
def test_a_file_beside_the_images_that_is_not_used_is_named(cli, name):
    write_photos(ROOT, [f"{label}/{i}.jpg" for label in "01" for i in range(5)])
    write("README.txt", "Photographs of birds.")
    assert "Problems: 0" in cli("check", ROOT)
    write(name, '{"0": "wren", "1": "jay"}')
    printed = cli("check", ROOT)
    assert f"{name}: not used" in printed
    assert "Problems: 1" in printed


@pytest.mark.parametrize("folder", ["_unlabeled", "Unlabelled", "no_label", "not sure"])
@pytest.mark.parametrize("split", ["", "train/"])
def test_a_tools_folder_for_photographs_without_a_label_is_left_out_on_request(folder, split):
    write_photos(ROOT, [f"{split}{name}/1.jpg" for name in ("a", "b", folder)])
    catalog = read_catalog(ROOT, reading=dict(skip_unlabelled=True))
    assert (catalog.classes, "without a label" in catalog.problems[0].problem) == (["a", "b"], True)


@pytest.mark.parametrize("other", ["grey heron", "Grey-heron", "Greyheron"])
def test_one_class_spelt_twice_is_named(cli, other):
    write_photos(ROOT, [f"{name}/{i}.jpg" for name in ("Grey heron", other, "A+", "A-") for i in range(5)])
    assert f"Grey heron: one class spelt twice, also as {other}" in cli("check", ROOT)
    assert len(part_mm.check(ROOT).as_json()["problems"]) == 1


def test_a_tables_class_takes_its_commonest_spelling():
    labels = ["fish crow", "Fish Crow", "Fish\N{NO-BREAK SPACE}Crow", "Fish Crow", "Fish_Crow", "a", "A"]
    write_photos(ROOT, [f"{i}.jpg" for i in range(7)])
    write("labels.csv", "path,label", *(f"{i}.jpg,{label}" for i, label in enumerate(labels)))
    assert [label for _, label in read().values()] == [*["Fish Crow"] * 5, "a", "A"]
    assert "'fish crow' is 'Fish Crow'" in " ".join(read_catalog(ROOT).notes)


@pytest.mark.parametrize(
    ("ids", "name", "text"),
    [
        (("0", "1"), "map.json", '{"0": "wren", "1": "jay"}'),
        (("001", "002"), "names.txt", "wren\njay"),
        (("295", "817"), "names.txt", "295 wren\n817 jay"),
        (("n07", "n02"), "map.json", '{"n02": "jay", "n07": "wren", "n09": "tit"}'),
        (("n07", "n02"), "index.json", '{"0": ["n02", "jay"], "1": ["n07", "wren"]}'),
        (("n07", "n02"), "words.txt", "n02\tjay\nn07\twren"),
    ],
)
def test_classes_that_are_ids_are_named_in_folders_and_in_a_table(ids, name, text):
    paths = [f"{code}/{code}.jpg" for code in ids]
    write_photos(ROOT, paths)
    write(name, text)
    expected = {paths[0]: ("train", "wren"), paths[1]: ("train", "jay")}
    assert read(names=name) == expected
    write("t.csv", "path,label", *(f"{path},{code}" for path, code in zip(paths, ids, strict=True)))
    assert read(names=name) == expected
    write_photos(ROOT, ["77/1.jpg"])
    with pytest.raises(part_mm.PartError, match=r"no name for the labels 77.*`--names none`"):
        read(names=name, layout="folders")


@pytest.mark.parametrize(
    "text",
    [
        "Wren\nTit, blue\n\nwren\n2012 Jay\n",
        'Species,\nWren,\n"Tit, blue",\n2012 Jay,\n',
        "id;name\n7;Wren\n8;Tit, blue\n9;2012 Jay\n",
        'note,name\nsmall,Wren\n,"Tit, blue"\n,2012 Jay\n',
    ],
)
def test_a_list_of_names_as_people_save_it(text):
    write("names.csv", text)
    assert read_names(ROOT / "names.csv") == ["Wren", "Tit, blue", "2012 Jay"]


@pytest.mark.parametrize(
    "names",
    [
        ["Peugeot 208", "Peugeot 308", "Fiat 500", "Mazda 3"],
        ["7 Up", "3 Musketeers", "5 Alive"],
        ["Total", "Sum", "NA", "#2 pencil"],
    ],
)
def test_names_are_kept_whole(names):
    write("names.txt", *names)
    assert read_names(ROOT / "names.txt") == names
    write_photos(ROOT, [f"{number}/1.jpg" for number in range(len(names))])
    assert [label for _, label in read(names="names.txt").values()] == names


@pytest.mark.parametrize("line", ["Label", "# of May", "3,Wren"])
def test_a_line_that_may_be_no_name_is_refused(line):
    write("names.txt", "Cap", line, "Bottle")
    with pytest.raises(part_mm.PartError, match=f"'{line}' may"):
        read_names(ROOT / "names.txt")


def test_one_picture_of_each_class_is_read_only_on_request():
    write_photos(ROOT, ["Oat milk.jpg", "Soy 1.5.png"])
    with pytest.raises(part_mm.PartError, match="`--layout one-each`"):
        read()
    assert read(layout="one-each") == {"Oat milk.jpg": ("train", "Oat milk"), "Soy 1.5.png": ("train", "Soy 1.5")}


def test_a_raw_files_preview_is_never_scored_and_a_pair_counts_once(fitted, cli):
    write_photos(ROOT, ["a/1.jpg", "b/1.jpg"])
    for name in "a/1.NEF", "b/2.dng":
        Image.fromarray(photo()).save(ROOT / name, "TIFF", tiffinfo={254: 1})
    catalog = read_catalog(ROOT)
    assert [photo.path for photo in catalog.photos()] == ["a/1.jpg", "b/1.jpg"]
    assert [(path, "raw file" in problem) for path, problem in catalog.problems] == [("b/2.dng", True)]
    rows = rows_of(cli("predict", fitted.checkpoint, ROOT))
    assert [(row["path"][5:], "raw file" in row["error"]) for row in rows] == [
        ("a/1.jpg", False),
        ("b/1.jpg", False),
        ("b/2.dng", True),
    ]
    with pytest.raises(UnreadableImage, match="raw file"):
        read_image(shutil.copy(ROOT / "b/2.dng", "renamed.tif"))
    Image.fromarray(photo()).save("unmarked.CR2", "TIFF")  # Not every maker marks the preview as one.
    with pytest.raises(UnreadableImage, match="raw file"):
        read_image("unmarked.CR2")


def test_the_remembered_reading_holds_for_a_copy_and_under_one_more_flag(tiny, tinted, cli):
    shutil.copytree(tinted / "train", ROOT / "img")
    paths = sorted(path.relative_to(ROOT) for path in ROOT.glob("img/*/*"))
    rows = [f"{path},{path.parent.name},{'xy'[i % 2]},s{i // 2}" for i, path in enumerate(paths)]
    write("sheet.csv", "path,colour,batch no,who", *rows)
    reading = dict(table=str((ROOT / "sheet.csv").absolute()), label_column="colour")
    model = part_mm.fit(ROOT, backbone="tiny-dino", parts=0, reading=reading).checkpoint
    before = part_mm.report(model, ROOT, "report")["recall"]
    shutil.move(ROOT, "moved")
    assert part_mm.report(model, "moved", "report")["recall"] == before
    updated = part_mm.fit("moved", from_model=model, reading=dict(group_column="who"))
    card = part_mm.load_model(updated.checkpoint).card
    assert (updated.classes, card.dataset["reading"]["group_column"]) == (4, "who")
    assert card.fit.groups[::2] == card.fit.groups[1::2]

    shutil.copytree(tinted / "test", "other")  # Other data take none of those flags.
    assert reading_for(part_mm.load_model(model).card, "other") == {}
    for command in ("guide", model), ("explain", model, "other/red"):
        flags = "--data-root", "moved", "--out", command[0], "--label-column"
        cli(*command, *flags, "colour")
        assert "has no column 'tint'" in cli(*command, *flags, "tint", "--table", "sheet.csv", code=1)


def test_check_and_fit_agree_on_too_many_classes(tiny, tinted, cli, monkeypatch):
    for module in "part_mm.workbench.reporting.check", "part_mm.workbench.fitting.plan":
        monkeypatch.setattr(f"{module}.MAX_CLASSES", 3)
    assert "4 classes are over its limit of 3" in cli("check", tinted, code=1)
    assert "over the limit of 3" in cli("fit", tinted, "--backbone", tiny, code=1)


def test_every_class_gets_a_folder_of_its_own(fitted, tinted, cli):
    model = edited(fitted.checkpoint, classes=["a/b", "a%2Fb", "é" * 150, "é" * 150 + "x"])
    rows = rows_of(cli("predict", model, tinted / "test", "--copy-into", "sorted", "--unknown-below", 0))
    assert len({(row["label"], Path(row["copied_to"]).parent) for row in rows}) == 4
    assert len(list(Path("sorted").iterdir())) == 4
