"""`fit --drop`, which withdraws a class."""

import shutil
from pathlib import Path

import pytest

import part_mm
from part_mm import PartError
from part_mm.workbench.server.session import ReviewSession
from tests.helpers import TINTS, write_tinted

FIRST, SECOND, *OTHERS = sorted(TINTS)


def classes_of(result):
    return part_mm.load_model(result.checkpoint).card.classes


def test_a_dropped_class_stays_out_of_every_split_command_and_update(tiny, tmp_path, cli):
    data = write_tinted(tmp_path / "data", dict(train=3, test=1))
    whole = part_mm.fit(data, backbone="tiny-dino", parts=0).checkpoint
    shutil.rmtree(data / "train" / FIRST)
    assert "--drop" in cli("fit", data, "--from", whole, code=1)
    mistyped = "--drop", FIRST, "--drop", f"{SECOND}x"
    assert f"The nearest is '{SECOND}'" in cli("fit", data, "--from", whole, *mistyped, code=1)

    printed = cli("fit", data, "--from", whole, "--drop", FIRST.upper(), "--work-dir", "less")
    assert f"--drop leaves out {FIRST.upper()}: 1 photograph." in printed
    assert f"Classes gone (1): {FIRST}" in printed
    assert part_mm.report("less/model.pth", data, "out")["accuracy"]["top1"] == 100
    assert part_mm.test("less/model.pth").top1 == 100

    fewer = part_mm.fit(data, from_model="less/model.pth", drop=SECOND)
    assert classes_of(fewer) == OTHERS
    shutil.rmtree(data / "test" / FIRST)
    assert classes_of(part_mm.fit(data, from_model=fewer.checkpoint, drop="none")) == [SECOND, *OTHERS]
    with pytest.raises(PartError, match="leaves no photograph"):
        part_mm.fit(data, from_model=fewer.checkpoint, drop=OTHERS)


def test_a_listed_class_goes_with_the_labels_that_decisions_gave_it(tiny, tmp_path):
    data = write_tinted(tmp_path / "data", dict(train=2))
    relabelled = next(data.glob(f"train/{FIRST}/*")).relative_to(data).as_posix()
    Path(data, "part_mm_decisions.csv").write_text(f"action,path,label\nlabel,{relabelled},plum\n")
    result = part_mm.fit(data, backbone=tiny, parts=0, classes=["plum", "pear", "fig"], drop=["plum", "pear"])
    assert (classes_of(result), result.photographs) == ([*sorted(TINTS), "fig"], 7)
    assert ReviewSession(result.checkpoint, data).state()["not_learned"] == []
