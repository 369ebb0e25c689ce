"""People's data as they keep them: each kind is read rightly, or refused with the flag that works."""

import csv
import io
import json
import os
import re
import shlex
import tempfile
import unicodedata
from pathlib import Path
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook
from scipy.io import savemat

from part_mm import PartError
from part_mm.datasets import survey
from part_mm.datasets.layouts import read_catalog
from tests.helpers import write_photos

NAMES = ("oak", "ash", "elm")


def make(root, files):
    """Images are empty, since reading a layout opens none."""
    for name, content in (files if isinstance(files, dict) else dict.fromkeys(files, "")).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        content = content if isinstance(content, bytes | str) else "\n".join(content) + "\n"
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def reading(root, **flags):
    catalog = read_catalog(root, reading=flags)
    return {
        os.path.relpath(catalog.root / p, root): (s, catalog.classes[k])
        for s, each in catalog.splits.items()
        for p, k in each
    }


class Rows(list):
    """Photographs by a pattern with {n}, {label} and {split}. Calling it formats a line for each of some splits."""

    def __init__(self, pattern, splits=("train",), names=NAMES, restart=False):
        for s, split in enumerate(splits):
            for i, k in enumerate([0, 1, 2, 2, 1, 2, 0][: 7 - s]):
                row = dict(n=11 + i + 20 * s * (not restart), label=names[k], k=k, k1=k + 1, split=split)
                row["path"] = pattern.format(**row)
                row.update(
                    name=Path(row["path"]).name,
                    stem=Path(row["path"]).stem,
                    hot=",".join(str(int(k == j)) for j in range(3)),
                )
                self.append({**row, "is_train": int(s == 0), "kind": survey.split_in(split)})

    def __call__(self, line, *splits):
        return [line.format(**row) for row in self if row["split"] in splits or not splits]

    @property
    def files(self):
        return dict.fromkeys(self("{path}"), "")

    @property
    def expected(self):
        return {row["path"]: (row["kind"], row["label"]) for row in self}


def workbook(sheets):
    book, out = Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, lines in sheets.items():
        sheet = book.create_sheet(title)
        for cells in csv.reader(lines):
            sheet.append([int(cell) if cell.isdecimal() else cell for cell in cells])
    book.save(out)
    return out.getvalue()


def matlab(**arrays):
    savemat(out := io.BytesIO(), arrays)
    return out.getvalue()


BOTH, ALL = ("train", "test"), ("train", "valid", "test")
FLAT, FLAT2, NUMBERED = Rows("pics/{n}.jpg"), Rows("pics/{n}.jpg", BOTH), Rows("pics/{n:04}.png")
BY_SPLIT, BY_CLASS, RESTARTING = (
    Rows("{split}/{n}.jpg", ALL),
    Rows("all/{label}/{n}.jpg", BOTH),
    Rows("{split}_set/{n}.jpg", BOTH, restart=True),
)
BY_NAME, OUTINGS = Rows("images/{label}_{n}.jpg", BOTH), Rows("day {k1}{n}/{n}.jpg")
ACCENTS = Rows("pics/{n}.jpg", names=("chêne", "frêne", "érable"))
UNLABELLED = {"test_pics/900.jpg": "", "test_pics/901.jpg": ""}

# name -> the photographs, and the other files
KINDS = {
    "a split column under another name": (FLAT2, {"t.csv": ["file,usage,label", *FLAT2("{name},{split},{label}")]}),
    "a split flag": (FLAT2, {"t.csv": ["file,is_train,label", *FLAT2("{name},{is_train},{label}")]}),
    "splits as first folders": (BY_SPLIT, {"t.csv": ["path,label", *BY_SPLIT("{path},{label}")]}),
    "labels in one file and splits in others": (
        FLAT2,
        {"labels.csv": FLAT2("{name},{label}"), **{f"lists/{s}.txt": FLAT2("{name}", s) for s in BOTH}},
    ),
    "a competition": (
        FLAT,
        {
            "train.csv": ["id,kind", *FLAT("{stem},{label}")],
            "sample_submission.csv": ["id,kind", "900,oak"],
            "test.csv": ["id", "900", "901"],
            **UNLABELLED,
        },
    ),
    "test rows without labels": (
        FLAT,
        {"all.csv": ["file,label,split", *FLAT("{name},{label},train"), "900.jpg,,test"], **UNLABELLED},
    ),
    "ids and a JSON map": (
        FLAT,
        {"train.csv": ["image,label", *FLAT("{name},{k}")], "id_map.json": json.dumps(dict(enumerate(NAMES)))},
    ),
    "ids from 1 and a list": (FLAT, {"t.tsv": FLAT("{name}\t{k1}"), "class_names.txt": NAMES}),
    "ids and a table of names": (
        FLAT,
        {"t.csv": ["image,label", *FLAT("{name},{k1}")], "categories.csv": ["id,name", "1,oak", "2,ash", "3,elm"]},
    ),
    "one-hot columns": (FLAT, {"t.csv": ["image,oak,ash,elm", *FLAT("{stem},{hot}")]}),
    "one-hot columns and a note": (FLAT, {"t.csv": ["image,oak,ash,elm,by", *FLAT("{stem},{hot},Ann")]}),
    "an index column and a total": (FLAT, {"t.csv": [",image,tree", *FLAT("{n},{name},{label}"), "Total,,7"]}),
    "JSON lines in each split": (
        BY_SPLIT,
        {f"{s}/metadata.jsonl": BY_SPLIT('{{"file_name": "{name}", "label": "{label}"}}', s) for s in ALL},
    ),
    "a JSON map with its classes": (
        NUMBERED,
        {"labels.json": json.dumps(dict(classes=NAMES, labels={r["stem"]: r["k"] for r in NUMBERED}))},
    ),
    "a labelling tool's JSON": (
        FLAT,
        {
            "export.json": json.dumps(
                [
                    dict(
                        data=dict(image=f"/upload/3/0a1b2c3d-{r['name']}"),
                        annotations=[dict(result=[dict(value=dict(choices=[r["label"]]))])],
                    )
                    for r in FLAT
                ]
            )
        },
    ),
    "a labelling tool's CSV": (
        FLAT,
        {"project.csv": ["annotator,choice,id,image", *FLAT("1,{label},{n},/data/upload/3/0a1b2c3d-{name}")]},
    ),
    "COCO's form": (
        FLAT,
        {
            "train.json": json.dumps(
                dict(
                    images=[dict(id=r["n"], file_name=r["path"]) for r in FLAT],
                    categories=[dict(id=k, name=n) for k, n in enumerate(NAMES)],
                    annotations=[dict(image_id=r["n"], category_id=r["k"]) for r in FLAT],
                )
            )
        },
    ),
    "a workbook that dropped the zeros": (
        NUMBERED,
        {"Trees.xlsx": workbook({"Sheet": ["Survey", "", "Photo,Species", *NUMBERED("{n},{label}")]})},
    ),
    "a workbook with a sheet for each split": (
        FLAT2,
        {"t.xlsx": workbook({s.title(): ["file,class", *FLAT2("{name},{label}", s)] for s in BOTH})},
    ),
    "UTF-16 over folders that are no classes": (
        OUTINGS,
        {"t.txt": "\n".join(["file\tspecies", *OUTINGS("{path}\t{label}")]).encode("utf-16")},
    ),
    "Windows' Western text": (
        ACCENTS,
        {"t.csv": "\r\n".join(["file;label", *ACCENTS("{name};{label}")]).encode("cp1252")},
    ),
    "paths of another machine": (
        BY_SPLIT,
        {"t.csv": ["path,label", *BY_SPLIT("C:\\Users\\me\\trees\\{split}\\{name},{label}")]},
    ),
    "lists of paths over class folders": (BY_CLASS, {f"meta/{s}.txt": BY_CLASS("{label}/{stem}", s) for s in BOTH}),
    "MATLAB lists over class folders": (
        BY_CLASS,
        {f"{s}_list.mat": matlab(file_list=np.array(BY_CLASS("{label}/{name}", s), object)) for s in BOTH},
    ),
    "lists with ids, and names in the file names": (
        BY_NAME,
        {
            **{f"notes/{s}.txt": BY_NAME("{stem} {k1} 1 {n}", s) for s in BOTH},
            **dict.fromkeys(BY_NAME("notes/trimaps/{stem}.png"), ""),
        },
    ),
    "numbering that restarts": (RESTARTING, {f"{s}.csv": RESTARTING("{name},{label}", s) for s in BOTH}),
    "corrected predictions": (OUTINGS, {"out.csv": ["path,label,score", *OUTINGS("{path},{label},0.5")]}),
    "split folders with a prefix, doubled": (
        Rows("my_{split}/my_{split}/{label}/{n}.jpg", BOTH),
        {"my_pred/x/1.jpg": ""},
    ),
    "split folders with a suffix": (Rows("zip/{split}2024/images/{label}/{n}.jpg", ALL), {}),
    "split folders inside the classes": (Rows("{label}/{split}/{n}.jpg", BOTH), {}),
    "a class called train": (Rows("{label}/{n}.jpg", names=("bus", "train", "train station")), {}),
    "a class called train, in a table": (
        cars := Rows("{label}/{n}.jpg", names=("bus", "train", "car")),
        {"t.csv": ["path,label", *cars("{path},{label}")]},
    ),
    "a class called train, in splits": (Rows("{split}/{label}/{n}.jpg", BOTH, ("bus", "train", "car")), {}),
    "a test folder without labels": (
        Rows("train/{label}/{n}.jpg"),
        {"test/1.jpg": "", "README.txt": "See 11.jpg and others.\nThanks\nMe"},
    ),
    "only a test folder": (Rows("test/{label}/{n}.jpg", ["test"]), {}),
    "a list of the class folders": (Rows("{label}/{n}.jpg"), {"labels.txt": NAMES}),
    "scores and splits over class folders": (
        BY_CLASS,
        {"t.csv": ["path,label,split,specimen,score", *BY_CLASS("{path},{label},{split},s{n},0.9")]},
    ),
    "the label before the path": (FLAT, {"t.csv": ["label,path", *FLAT("{label},{path}")]}),
    "a read-me with a picture": (
        BY_SPLIT,
        {
            **{f"{s}/_classes.csv": ["filename,oak,ash,elm", *BY_SPLIT("{name},{hot}", s)] for s in ALL},
            "README.dataset.txt": "# Trees\nOur trees.\n\n![Logo](https://example.org/logo.png =350x)\n",
        },
    ),
    "lists with two ids, beside a table of catalogue pictures": (
        shop := Rows("{split}/Wood/{label}/{n}.jpg", ("train", "val", "test")),
        {
            **{f"{s}.txt": shop("{path}, {k}, 0", s) for s in ("train", "val", "test")},
            "classes.csv": [
                "Class Name (str),Class ID (int),Coarse Class Name (str),Coarse Class ID (int),Iconic Image Path (str)",
                *(f"{name},{k},Wood,0,/iconic/Wood/{name}/{name}_Iconic.jpg" for k, name in enumerate(NAMES)),
            ],
            **{f"iconic/Wood/{name}/{name}_Iconic.jpg": "" for name in NAMES},
        },
    ),
    "Flowers": (
        flowers := Rows("jpg/image_{n:05}.jpg", ALL, "123"),
        {
            "imagelabels.mat": matlab(
                labels=[next((r["k1"] for r in flowers if r["n"] == n), 1) for n in range(1, 60)]
            ),
            "setid.mat": matlab(
                **{
                    key: [r["n"] for r in flowers if r["split"] == s]
                    for key, s in zip(("trnid", "valid", "tstid"), ALL, strict=True)
                }
            ),
        },
    ),
    "NABirds": (
        birds := Rows("images/{k}/{n}.jpg", BOTH),
        {
            **{
                f"{name}.txt": birds("{n:032x} " + value)
                for name, value in dict(
                    images="{k}/{name}", image_class_labels="{k1}", train_test_split="{is_train}"
                ).items()
            },
            "classes.txt": ["0 trees", "1 oak", "2 ash", "3 elm"],
            "hierarchy.txt": ["1 0"],
        },
    ),
}
TWO_LEVELS = Rows("{label}/{label} {k1}{n}x/{n}.jpg")
CLASSES = Rows("{label}/{n}.jpg")
# name -> the files, and what the message says
REFUSED = {
    "two labels in one-hot columns": (
        {**FLAT.files, "t.csv": ["f,oak,ash,elm", *FLAT("{name},{hot}")[1:], "11.jpg,1,0,1"]},
        "line 8: 11.jpg has several labels",
    ),
    "two labels in a cell": (
        {**FLAT.files, "t.csv": ["f,label", *FLAT("{name},{label}")[1:], "11.jpg,oak ash"]},
        "line 8: 11.jpg has several labels",
    ),
    "two labels in two rows": (
        {**FLAT.files, "t.csv": ["f,label", *FLAT("{name},{label}"), "11.jpg,elm"]},
        "line 9: pics/11.jpg has several labels",
    ),
    "two labels in a list": (
        {
            **FLAT.files,
            "t.jsonl": [*FLAT('{{"f": "{name}", "label": ["{label}"]}}')[1:], '{"f": "11.jpg", "label": ["a", "b"]}'],
        },
        "11.jpg has several labels",
    ),
    "one photograph in two splits": (
        {**FLAT.files, "train.csv": FLAT("{name},{label}"), "val.csv": ["11.jpg,oak"]},
        "both the train and the val split",
    ),
    "two levels of classes": (TWO_LEVELS.files, "`--class-level 1` takes ash, elm, oak; `--class-level last`"),
    "shoots within classes": (Rows("{label}/2024-05-{n}/{n}.jpg").files, "such as 2024-05-12, 2024-05-15 in ash"),
    "a folder that may be no class": ({**CLASSES.files, "Unsorted/1.jpg": ""}, "'Unsorted' may be a class"),
    "groups of classes": (
        {**FLAT.files, "t.csv": ["path,label,group", *FLAT("{path},{label},Trees")]},
        "most classes have one value in 'group', such as 'Trees'",
    ),
    "a column that may be a split": (
        {**FLAT.files, "t.csv": ["path,label,valid", *FLAT("{path},{label},{is_train}")]},
        "`--split-column valid` or `--split-column none`",
    ),
    "scores that overrule the folders": (
        {**CLASSES.files, "out.csv": ["path,label,score", *CLASSES("{path},oak,0.6")]},
        "two ways",
    ),
    "two ids with one name": (
        {**FLAT.files, "t.csv": FLAT("{name},{k}"), "map.json": '{"0": "crane", "1": "ash", "2": "crane"}'},
        "gives the labels 0, 2 one name, 'crane'",
    ),
    "two tables": (
        {**FLAT.files, "a.csv": FLAT("{name},{label}"), "b.csv": FLAT("{name},x{k}")},
        "`--table a.csv` or `--table b.csv`",
    ),
    "two columns": (
        {**FLAT.files, "t.csv": ["file,class,species", *FLAT("{name},tree,{label}")]},
        "`--label-column class` or `--label-column species`",
    ),
    "notes beside class folders": (
        {**CLASSES.files, "notes.csv": ["file,who", "11.jpg,Ann", "12.jpg,Ann"]},
        "two ways.*`--layout folders`",
    ),
    "a label file that cannot be read": (
        {**CLASSES.files, "labels.xml": "<a/>"},
        "labels.xml looks like a label file.*`--layout folders`",
    ),
    "split folders without labels": (BY_SPLIT.files, "does not look like a class.*`--layout folders`"),
    "images and masks": ({"images/1.jpg": "", "masks/1.png": ""}, "does not look like a class"),
    "a test folder among classes": ({**CLASSES.files, "test/1.jpg": ""}, "does not look like a class"),
    "a split that the table passes over": (
        {
            **(both := Rows("{split}/{label}/{n}.jpg", BOTH)).files,
            "t.csv": ["path,label", *both("{path},{label}", "train")],
        },
        "no label file lists.*`--layout folders`.*`--layout table`",
    ),
    "ids that could count from 0 or 1": (
        {**FLAT.files, "t.csv": FLAT("{name},{k1}"), "classes.txt": ["a", "b", "c", "d"]},
        "from 0 or 1",
    ),
    "an empty label": (
        {**FLAT.files, "t.csv": ["file,label", *FLAT("{name},{label}"), "900.jpg,"], **UNLABELLED},
        "`--skip-unlabelled`",
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_kind_is_read_and_everything_is_accounted_for(kind, tmp_path):
    rows, others = KINDS[kind]
    make(tmp_path, {**rows.files, **others})
    assert reading(tmp_path) == rows.expected
    catalog = read_catalog(tmp_path)
    assert catalog.reason
    left_out = {os.path.relpath(catalog.root / problem.path, tmp_path) for problem in catalog.problems}
    assert {name for name in others if name.endswith((".jpg", ".png"))} <= left_out


@pytest.mark.parametrize("kind", REFUSED)
def test_a_refusal_names_the_cause_and_its_flags_work(kind, tmp_path):
    files, message = REFUSED[kind]
    with pytest.raises(PartError, match=message) as refusal:
        read_catalog(make(tmp_path, files))
    for words in re.findall(r"`--(.+?)`", str(refusal.value)):
        name, value, *_ = *shlex.split(words), True
        assert reading(tmp_path, **{name.replace("-", "_"): value})


def test_flags_choose_and_one_that_cannot_act_is_refused(tmp_path, cli):
    make(tmp_path, {**CLASSES.files, "t.csv": ["a,b,c,d", *CLASSES("{name},{k},Ж{label},s{k1}")]})
    (tmp_path / "t.csv").write_bytes((tmp_path / "t.csv").read_text().encode("cp1251"))
    flags = "--table", "t.csv", "--label-column", 3, "--group-column", "d", "--encoding", "cp1251"
    assert json.loads(cli("check", tmp_path, "--json", *flags, code=1))["classes"] == ["Жash", "Жelm", "Жoak"]
    assert (
        read_catalog(
            tmp_path, reading=dict(table="t.csv", label_column="c", group_column="d", encoding="cp1251")
        ).groups["oak/11.jpg"]
        == "s1"
    )
    assert "--label-column cannot act" in cli("check", tmp_path, "--layout", "folders", "--label-column", "c", code=1)
    assert "with --layout cub" in cli("check", tmp_path, "--layout", "cub", code=1)


def test_a_missing_training_image_is_not_replaced_by_the_test_image_of_its_name(tmp_path):
    rows, others = KINDS["numbering that restarts"]
    (make(tmp_path, {**rows.files, **others}) / "train_set/11.jpg").unlink()
    assert read_catalog(tmp_path).missing() == ["11.jpg"]


def test_a_folder_beside_a_benchmark_is_the_users(tmp_path):
    rows, others = KINDS["NABirds"]
    make(tmp_path, {**rows.files, **others, "parts/part_locs.txt": ""})
    assert read_catalog(tmp_path / "parts").layout == read_catalog(tmp_path / "images").layout == "cub"
    assert reading(make(tmp_path / "parts", CLASSES.files)) == CLASSES.expected


def test_accents_links_and_closed_folders(tmp_path, monkeypatch):
    composed, decomposed = (unicodedata.normalize(form, "chêne") for form in ("NFC", "NFD"))
    root = make(
        tmp_path / "data",
        [f"{composed}/1.jpg", f"{decomposed}/2.jpg", "ash/3.jpg", "ash/Icon\r", "ash/closed/4.jpg", "../outside/5.jpg"],
    )
    for name, target in ("up", ".."), ("further up", "../.."), ("itself", "itself"):
        (root / "ash" / name).symlink_to(target)
    scan = os.scandir

    def refusing(path):
        if "closed" in os.path.basename(os.path.normpath(path)):
            raise PermissionError(13, "Permission denied")
        return scan(path)

    monkeypatch.setattr(os, "scandir", refusing)
    catalog = read_catalog(root)
    assert (catalog.classes, len(catalog.photos())) == (["ash", composed], 3)
    assert sorted(path for path, _ in catalog.problems) == ["ash/closed", "ash/further up", "ash/itself", "ash/up"]


def test_too_many_files_are_refused_before_any_is_opened(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "MAX_FILES", 20)
    monkeypatch.setattr(survey, "looks_like_image", None)
    with pytest.raises(PartError, match="limit of 20 files"):
        read_catalog(make(tmp_path, [f"a/{i}.dat" for i in range(30)]))


def test_classes_at_several_depths(tmp_path, cli):
    paths = ["Fruit/Apple/Gala/1.jpg", "Fruit/Apple/Fuji/2.jpg", "Fruit/Avocado/3.jpg", "Greens/Leek/4.jpg"]
    make(tmp_path, [f"{split}/{path}" for split in BOTH for path in paths])
    assert "`--class-level last`" in cli("check", tmp_path, code=1)
    assert "`--class-level last`" in cli("check", tmp_path, "--class-level", 3, code=1)
    found = json.loads(cli("check", tmp_path, "--class-level", "last", "--json", code=1))
    assert (found["classes"], found["splits"]) == (["Avocado", "Fuji", "Gala", "Leek"], dict(train=4, test=4))


def test_a_table_that_was_named_points_to_the_other_splits(tmp_path):
    rows, others = KINDS["lists with two ids, beside a table of catalogue pictures"]
    make(tmp_path, {**rows.files, **others})
    assert [path for path, _ in read_catalog(tmp_path / "train.txt").warnings] == ["test.txt", "val.txt"]
    assert reading(tmp_path, table="train.txt,val.txt,test.txt") == rows.expected


# Makes, brands, places and words of the trade, which look like ids, totals, splits, dates, comments or headings.
AWKWARD_NAMES = [
    *("Peugeot 208", "Peugeot 308", "Fiat 500", "7 Up", "3 Musketeers", "1 Series", "2012 Audi S4", "#2 pencil"),
    *("Total Care", "Total", "Sum", "Count Chocula", "Grand Total", "Label", "Species", "Name", "Image", "Score"),
    *("Test Valley", "Val d'Aran", "Train Station", "train", "Dev", "Masks", "Images", "Data", "Shoot", "Day 1"),
    *("unknown", "empty", "Unsorted", "Orange", "Orange Juice", "Juice", "Submission", "None", "Hybrid", "樹"),
]
UNUSED_COLUMNS = {
    **dict(score="0.{n}", error="", notes="day {n}", confidence="0.9", count="{k1}", index="{n}", tags="red"),
    **dict(site="north", folder="Inbox", status="valid", vehicle="train", valid="1", blurry="0", category="Plants"),
    **dict(group="Trees", set="Castle", target="{k}x", width="640", thumbnail="small/{n}.gif"),
}


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(
    kind=st.sampled_from(sorted(KINDS)),
    above=st.lists(st.sampled_from(["data", "archive (2)", "Trees 2024", "images", "My training data"]), max_size=2),
    seed=st.integers(),
)
def test_awkward_names_and_unused_columns_read_the_same_or_are_refused_by_name(kind, above, seed):
    random = Random(seed)
    rows, others = KINDS[kind]
    renames = dict(zip([*NAMES, "pics"], random.sample(AWKWARD_NAMES, 4), strict=True))
    if any(isinstance(content, bytes) for content in others.values()):
        renames = {}
    if survey.exact_split(renames.get("pics", "")):  # A folder of photographs that is called so is a split.
        del renames["pics"]
    heading, cell = random.choice(list(UNUSED_COLUMNS.items()))

    def renamed(text):
        return re.sub(r"(?<![a-z])(oak|ash|elm|pics)(?![a-z])", lambda found: renames.get(found[0], found[0]), text)

    files = {}
    for name, content in {**rows.files, **others}.items():
        if isinstance(content, list):  # The rows in another order, under the same header.
            start = int(not re.search(r"\d", content[0]))
            header, body = content[:start], random.sample(content[start:], len(content) - start)
            headings = "".join(header).split(",")
            is_unused = heading not in headings and (heading != "category" or "label" in headings)
            lists_classes = name == "categories.csv" and heading == "thumbnail"  # With pictures it is a label table.
            if header and name.endswith(".csv") and is_unused and not lists_classes:
                header = [f"{header[0]},{heading}"]
                body = [f"{line},{cell.format(n=100 + i, k=i % 2, k1=1 + i % 2)}" for i, line in enumerate(body)]
            content = header + body
        if not isinstance(content, bytes):
            content = renamed(content if isinstance(content, str) else "\n".join(content))
        files[os.path.join(*above, renamed(name))] = content
    with tempfile.TemporaryDirectory() as root:
        try:
            found = reading(make(Path(root), files))
        except PartError as refusal:
            message = str(refusal).replace(os.path.join(root, *above), "").partition(" The table gives")[0]
            is_named = any(name.lower() in message.lower() for name in renames.values())
            assert is_named or re.search(rf"'{heading}'|-column {heading}`", str(refusal)), refusal
            return
    expected = {renamed(path): (split, renamed(label)) for path, (split, label) in rows.expected.items()}
    assert found == {os.path.join(*above, path): value for path, value in expected.items()}, (renames, heading)


@pytest.mark.parametrize(
    "names", ["id,name\n0.0,wren\n1.0,jay\n", "```csv\nid,name\n0,wren\n1,jay\n```\n", "Class name\nwren\njay\n"]
)
@pytest.mark.parametrize("numbers", [("0", "1"), ("0.00E+00", "1.00E+00"), ("\uff10", "1.0")])
def test_numbers_and_their_names_as_spreadsheets_save_them(tmp_path, names, numbers):
    write_photos(tmp_path, ["a.png", "b.png"])
    (tmp_path / "labels.csv").write_text(
        f"path,label,is_train\na.png,{numbers[0]},{numbers[1]}\nb.png,{numbers[1]},{numbers[0]}\n"
    )
    (tmp_path / "classes.csv").write_text(names)
    catalog = read_catalog(tmp_path)
    found = {split: [(p.path, catalog.classes[p.label]) for p in photos] for split, photos in catalog.splits.items()}
    assert found == dict(train=[("a.png", "wren")], test=[("b.png", "jay")])
    (tmp_path / "classes.csv").write_text("0,wren\n0,jay\n")
    with pytest.raises(PartError, match="not each once"):
        read_catalog(tmp_path)


def test_a_refusal_names_a_stray_cell_and_a_broken_file(tmp_path):
    write_photos(tmp_path, [f"images/{i}.png" for i in range(12)])
    rows = [f"{i}.png,{int(i % 3 == 0)},{int(i % 3 == 1)},{'n/a' if i == 5 else int(i % 3 == 2)}\n" for i in range(12)]
    (tmp_path / "a.csv").write_text("".join(["file,wren,jay,tit\n", *rows]))
    with pytest.raises(PartError, match="line 7: 'tit' is 'n/a'"):
        read_catalog(tmp_path, reading=dict(skip_unlabelled=True))
    (tmp_path / "a.csv").rename(tmp_path / "a.json")
    with pytest.raises(PartError, match=r"a\.json is not valid JSON"):
        read_catalog(tmp_path)
