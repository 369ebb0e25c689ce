import json
import shutil
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

from part_mm import PartError
from part_mm.datasets.catalog import Photo
from part_mm.datasets.groups.audit import audit
from part_mm.datasets.groups.copies import find_copies
from part_mm.datasets.groups.splits import choose_holdout
from part_mm.datasets.layouts import read_catalog
from part_mm.photos.images import read_image
from part_mm.workbench.tables.predictions import writing_table
from tests.helpers import photo, write_photos


def labelled(root):
    catalog = read_catalog(root)
    return {path: (split, catalog.classes[label]) for split, photos in catalog.splits.items() for path, label in photos}


def test_numbered_classes_split_folders_and_clutter(tmp_path):
    names = ["Train/1/a.jpg", "Train/2/b.JPG", "Train/10/deeper/c.png", "Valid/10/d.jpg"]
    write_photos(tmp_path, [*names, "__MACOSX/Train/1/a.jpg", "Train/.ipynb_checkpoints/a.jpg", "Train/1/._a.jpg"])
    for clutter in ".DS_Store", "Train/2/Thumbs.db":
        (tmp_path / clutter).touch()
    catalog = read_catalog(tmp_path)
    assert (catalog.classes, catalog.problems) == (["1", "2", "10"], [])
    assert labelled(tmp_path) == dict(
        zip(names, [("train", "1"), ("train", "2"), ("train", "10"), ("val", "10")], strict=True)
    )


def test_a_root_one_level_too_high_and_classes_in_another_case(tmp_path):
    write_photos(tmp_path / "zip", ["train/Wren/a.jpg", "train/Tit/b.jpg", "test/wren/c.jpg"])
    assert labelled(tmp_path)["test/wren/c.jpg"] == ("test", "Wren")
    write_photos(tmp_path / "zip", ["test/Owl/d.jpg"])
    with pytest.raises(PartError, match="classes that train lacks: Owl"):
        read_catalog(tmp_path)


@pytest.mark.parametrize(
    "name", ["rgba.png", "grey.png", "cmyk.jpg", "16bit.png", "a.webp", "a.tiff", "mésange 鳥.JPG", "exif.jpg"]
)
def test_formats_read_as_the_same_picture(name, tmp_path):
    expected, path = photo(), tmp_path / name
    image, options = Image.fromarray(expected[..., ::-1]), dict(quality=98, subsampling=0) if "tiff" not in name else {}
    if name == "grey.png":
        expected = np.asarray(image.convert("L"))[..., None].repeat(3, 2)
    if name == "exif.jpg":
        options["exif"] = Image.Exif()
        options["exif"][0x0112], image = 6, image.rotate(90, expand=True)
    image.convert({"rgba.png": "RGBA", "grey.png": "L", "cmyk.jpg": "CMYK"}.get(name, "RGB")).save(path, **options)
    if name == "16bit.png":
        cv2.imwrite(str(path), expected.astype(np.uint16) * 257)
    assert np.abs(read_image(path).astype(int) - expected).mean() < 4
    assert read_image(path, at_least=24).shape[1] > read_image(path, at_least=24).shape[0] >= 24


@pytest.mark.parametrize("side", [14_200, 40_000])
def test_an_image_over_200_megapixels_is_refused_from_its_header(side, tmp_path):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    (tmp_path / "huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT"))
    with pytest.raises(PartError, match=r"huge\.png: over the limit of 200 megapixels"):
        read_image(tmp_path / "huge.png")


def test_check_lists_every_kind_of_problem(tmp_path, cli):
    write_photos(tmp_path, [f"train/a/{i}.jpg" for i in range(6)] + ["train/b/0.jpg", "val/a/9.jpg", "train/loose.jpg"])
    a = tmp_path / "train" / "a"
    (a / "empty.jpg").touch()
    (a / "cut.jpg").write_bytes((a / "0.jpg").read_bytes()[:-300])
    (a / "page.png").write_text("<html>")
    (a / "notes.txt").write_text("hello")
    (a / "phone.HEIC").write_bytes(b"\0\0\0\x18ftypheic" + bytes(40))
    shutil.copy(a / "1.jpg", tmp_path / "train/b/twin.jpg")
    cv2.imwrite(str(tmp_path / "val/a/larger.png"), cv2.resize(cv2.imread(str(a / "2.jpg")), (128, 96)))
    result = json.loads(cli("check", tmp_path, "--json", code=1))
    assert (result["layout"], result["classes"], result["splits"]) == ("folders", ["a", "b"], {"train": 12, "val": 2})
    problems = {problem["path"]: problem["problem"] for problem in result["problems"]}
    expected = {
        "train/a/empty.jpg": "empty",
        "train/a/cut.jpg": "truncated",
        "train/a/page.png": "not an image",
        "train/a/notes.txt": "not an image",
        "train/a/phone.HEIC": "damaged",
        "train/b/twin.jpg": "train/a/1.jpg under different labels",
        "val/a/larger.png": "train/a/2.jpg across splits",
        "train/loose.jpg": "not in a class folder",
        "b": "tiny class",
    }
    assert problems.keys() == expected.keys()
    assert all(words in problems[path] for path, words in expected.items())


def test_look_alikes_that_differ_in_a_small_part_are_not_copies():
    plain = photo(0, 32, 32) // 2
    marked = plain.copy()
    marked[10:12, 10:12] = 255
    assert find_copies([plain, marked, plain + 1, plain.copy()]) == [[0, 2, 3]]


def test_the_holdout_is_seeded_stratified_and_keeps_copies_together(tmp_path):
    photos = [Photo(f"{label}/{i}", label) for label, count in enumerate([1, 3, 40]) for i in range(count)]
    held = choose_holdout(photos, 0.15)
    assert [path[0] for path in held] == ["1"] + ["2"] * 6
    assert held == choose_holdout(photos[::-1], 0.15) != choose_holdout(photos, 0.15, seed=1)
    write_photos(tmp_path, [f"{name}/{i}.jpg" for name in "ab" for i in range(10)])
    for i in range(10):
        shutil.copy(tmp_path / f"a/{i}.jpg", tmp_path / f"a/{i} copy.jpg")
    catalog = read_catalog(tmp_path)
    held = choose_holdout(catalog.splits["train"], 0.4, copies=audit(catalog).copies)
    assert sum(f"a/{i}.jpg" in held and f"a/{i} copy.jpg" in held for i in range(10)) == 4
    assert len(held) == 12


CLEAN = "path,label\nphotos/a 1.jpg,Wren\nphotos/b.jpg,Mésange\nphotos/c.jpg,Wren\n"
SAME_AS_CLEAN = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "upper-case header": CLEAN.replace("path,label", "File Name,CLASS"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,\n\n"),
    "title": "Garden birds, spring\nby someone,\n\n" + CLEAN,
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "no header": CLEAN.split("\n", 1)[1],
    "other order": "id,label,path\n1,Wren,photos/a 1.jpg\n2,Mésange,photos/b.jpg\n3,Wren,photos/c.jpg",
    "backslashes and case": CLEAN.replace("photos/", "Photos\\").replace("jpg", "JPG"),
    "a stray spelling": CLEAN + "photos/c.jpg,wren\n",
    "bare names": CLEAN.replace("photos/", ""),
}


@pytest.fixture
def table(tmp_path):
    write_photos(tmp_path, ["photos/a 1.jpg", "photos/b.jpg", "photos/c.jpg"])
    return tmp_path / "labels.csv"


@pytest.mark.parametrize("variant", SAME_AS_CLEAN)
def test_tables_as_people_save_them(variant, table):
    table.write_bytes(SAME_AS_CLEAN[variant].encode())
    expected = {
        "photos/a 1.jpg": ("train", "Wren"),
        "photos/b.jpg": ("train", "Mésange"),
        "photos/c.jpg": ("train", "Wren"),
    }
    assert labelled(table) == labelled(table.parent) == expected


@pytest.mark.parametrize("name", ["Größe", "Töyhtöhyyppä", "Ñandú", "à pois", "Maçã", "Škoda", "Ø10", "Pääsky"])
def test_a_table_that_western_windows_saved_keeps_its_names(name, table, capsys):
    table.write_bytes(CLEAN.replace("Mésange", name).encode("cp1252"))
    assert labelled(table)["photos/b.jpg"] == ("train", name)
    assert capsys.readouterr().err.count("labels.csv is read as windows-1252") == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("1.jpg,Wren", "1.jpg,").encode(), "line 2: the label of photos/a 1.jpg is empty"),
        (CLEAN.replace("Mésange", "Tit, blue").encode(), "line 3: more values"),
        (CLEAN.replace("Mésange", '"Tit').encode(), "quotation mark"),
        (b"path,x,y\nphotos/b.jpg,1,2\n", "which column holds the label"),
        (b"path,label,split\nphotos/b.jpg,a,later\n", "line 2: the split 'later'"),
        (b"", "no row with an image"),
    ],
)
def test_an_ambiguous_table_gets_a_message_naming_the_cause(content, message, table):
    table.write_bytes(content)
    with pytest.raises(PartError, match=message):
        read_catalog(table.parent)


def test_a_table_with_splits_reports_missing_and_unlisted_files(table):
    table.write_text("path,label,split\nphotos/b.jpg,x,Train\nphotos/c.jpg,y,Validation\nphotos/gone.jpg,y,train\n")
    assert labelled(table)["photos/c.jpg"] == ("val", "y")
    problems = dict(audit(read_catalog(table)).problems)
    assert "no such file" in problems["photos/gone.jpg"]
    assert "not in the label table" in problems["photos/a 1.jpg"]


def test_untouched_predictions_beside_class_folders_are_not_taken_for_labels(tmp_path):
    write_photos(tmp_path, ["a/1.jpg", "b/2.jpg"])
    with writing_table(tmp_path / "out.csv") as file:
        file.write("path,label,score,error\na/1.jpg,b,0.6,\n")
    assert labelled(tmp_path)["a/1.jpg"] == ("train", "a")
