"""Every table has the same separators, and the same idea of an empty cell."""

from pathlib import Path

import pytest

from part_mm import PartError
from part_mm.datasets.layouts import read_catalog
from part_mm.workbench.prediction.checklist import Checklist
from part_mm.workbench.tables.decision_table import read_decisions
from part_mm.workbench.tables.rows import SEPARATORS
from part_mm.workbench.tables.spellings import KnownNames
from tests.helpers import write_photos


@pytest.mark.parametrize("separator", SEPARATORS)
def test_every_table_takes_every_separator(separator, tmp_path):
    write_photos(tmp_path / "data", ["0.png", "1.png", "2.png"])
    tables = {
        "data/labels.csv": "path,label\n0.png,0\n1.png,1\n2.png,1\n",
        "names.csv": "id,name\n0,wren\n1,crow\n",
        "data/part_mm_decisions.csv": "action,path,label\nlabel,2.png,wren\n",
        "checklist.csv": "site,species\nnorth,wren\nsouth,crow\n",
    }
    for name, text in tables.items():
        Path(name).write_text(text.replace(",", separator))
    catalog = read_catalog("data", reading=dict(names=str(tmp_path / "names.csv")))
    assert [catalog.classes[photo.label] for photo in catalog.photos()] == ["wren", "crow", "wren"]
    assert Checklist.of("checklist.csv", KnownNames(catalog.classes)).classes_at("south") == ["crow"]


def test_na_is_no_class_and_no_group(tmp_path):
    write_photos(tmp_path / "data", ["0.png", "1.png", "2.png"])
    Path("data/labels.csv").write_text("path,label,group\n0.png,wren,NA\n1.png,NA,a\n2.png,crow,NA\n")
    with pytest.raises(PartError, match=r"line 3: the label of 1\.png is empty, or says NA"):
        read_catalog("data")
    catalog = read_catalog("data", reading=dict(skip_unlabelled=True))
    assert (catalog.classes, catalog.groups) == (["crow", "wren"], {})


@pytest.mark.parametrize("rows", [",Wren\n,Mallard\n", "Wren,\nMallard,\n"])
def test_one_sites_list_is_not_taken_for_everywhere_when_anothers_is_empty(rows):
    Path("checklist.csv").write_text(f"north,south\n{rows}")
    with pytest.raises(PartError, match=r"site '(north|south)'"):
        Checklist.of("checklist.csv", KnownNames(["Wren", "Mallard", "Jay"]))


def test_a_class_that_is_called_na_is_not_lost():
    Path("checklist.csv").write_text("NA\nEU\n")
    assert Checklist.of("checklist.csv", KnownNames(["NA", "EU", "AS"])).classes_at(None) == ["EU", "NA"]
    Path("decisions.csv").write_text("action,path,label\nlabel,1.png,NA\n")
    assert read_decisions(Path("decisions.csv"))[0].label == "NA"


@pytest.mark.parametrize(("yes", "no"), [("yes", "no"), ("x", ""), ("3", "0"), ("present", "absent")])
def test_a_checklists_row_that_may_say_no_allows_nothing(yes, no):
    known = KnownNames(["Total", "Jay"])
    Path("checklist.csv").write_text(f"site,species,present\nnorth,Total,{yes}\n")
    assert Checklist.of("checklist.csv", known).classes_at("north") == ["Total"]
    Path("checklist.csv").write_text(f"site,species,present\nnorth,Total,{yes}\nnorth,Jay,{no}\n")
    with pytest.raises(PartError, match=f"line 3: 'present' is '{no}'"):
        Checklist.of("checklist.csv", known)
