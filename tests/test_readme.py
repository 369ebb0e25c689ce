"""The code blocks of the manual run, on small synthetic data. Those of docs/extending.md run in test_docs.py."""

import csv
import os
import re
import runpy
import shlex
import shutil
import sys
from importlib.metadata import metadata
from pathlib import Path

import pytest

import part_mm
from part_mm.cli import main
from tests import box_files
from tests.helpers import ROOT, free_port, run, write_cub, write_tinted

SMALL = ["--size", "32", "--epochs", "1", "--pretrained", "none"]  # in place of 250 epochs at 448 px


@pytest.fixture
def run_blocks(monkeypatch):
    """Runs the blocks of a page, or of one of its sections, in order."""
    monkeypatch.setattr("uvicorn.Server.run", lambda server, sockets: None)  # The server starts, and stops at once.

    def run_line(line, variables):
        for name, value in variables.items():
            line = line.replace(f"${name}", value)
        program, *arguments = shlex.split(line, comments=True)
        if "=" in program:
            variables.update([program.split("=")])
        elif program == "pip" and "[" not in line:  # A slow test of the export installs it for real.
            assert (ROOT / arguments[1] / "pyproject.toml").is_file()
        elif program == "pip":  # .ci/run installs the package for real.
            extras = re.fullmatch(r"\.\[(.*)\]", arguments[1])[1].split(",")
            assert set(extras) <= set(metadata("part_mm").get_all("Provides-Extra"))
        elif program == "part-mm":
            assert main([*arguments, *(["--port", free_port()] if arguments[0] == "serve" else [])]) == 0, line
        elif program == "python":
            monkeypatch.setattr(sys, "argv", [*arguments, *(SMALL if "train" in arguments[0] else [])])
            with pytest.raises(SystemExit) as stopped:
                runpy.run_path(arguments[0], run_name="__main__")
            assert stopped.value.code == 0, line
        else:
            run(program, *arguments, *SMALL, PORT=free_port())

    def call(text):
        blocks = re.findall(r"```(\w*)\n(.*?)```", text, re.DOTALL)
        for language, block in blocks:
            if language == "bash":
                variables = {}
                for line in block.replace("\\\n", "").splitlines():
                    run_line(line, variables)
            elif language == "python":
                monkeypatch.setattr(sys, "argv", ["example.py", "a.jpg"])
                exec(block.replace("pretrained=True", "pretrained=False"), {})  # It downloads nothing.
            else:
                assert language == "bibtex"

    return call


def readme_sections():
    """The researcher's half, and the rest."""
    return (ROOT / "README.md").read_text().split("## Your own photographs")


@pytest.mark.slow
def test_the_readmes_commands_for_the_paper(birds, run_blocks, capsys):
    for folder in "tools", "configs":
        os.symlink(ROOT / folder, folder)
    data = write_cub(Path("data/CUB_200_2011"), birds)  # Since it is there, `download` fetches nothing.
    with (data / "classes.txt").open("a") as classes:
        classes.writelines(f"{k} {k:03}.Absent_{k}\n" for k in range(7, 201))
    shutil.copy(next(birds.glob("test/*/*")), "bird.jpg")
    shutil.copytree(birds, "photos")

    run_blocks(readme_sections()[0])
    assert Path("work_dirs/two/model.pth").is_file()
    scores = re.findall(r"test top-1: ([\d.]+)", capsys.readouterr().out)
    assert len(scores) == 2
    assert scores[0] == scores[1]
    shutil.rmtree("work_dirs")  # 1 GB


def test_the_readmes_commands_for_fit(birds, tiny, run_blocks, monkeypatch):
    monkeypatch.setattr("part_mm.workbench.fitting.plan.DEFAULT_BACKBONES", tuple(tiny.split("+")))
    monkeypatch.setattr("part_mm.workbench.fitting.finding_parts.STEADY", 0)  # Random weights find no steady parts.
    shutil.copytree(birds, "photos")
    Path("new").mkdir()
    shutil.copy(next(birds.glob("test/*/*")), "new/1.jpg")
    Path("names.txt").write_text("\n".join(folder.name for folder in birds.glob("train/*")))

    run_blocks(readme_sections()[1])
    for made in "guide/index.html", "report/report.html", "labels.csv", "work_dirs/photos_2/model.pth", "model.onnx":
        assert Path(made).is_file(), made
    assert list(Path("why").glob("*.png"))


def test_the_examples_of_shipping(fitted, tinted, run_blocks, capsys):
    shutil.copy(fitted.checkpoint, "model.pth")
    shutil.copy(next(tinted.glob("test/red/*")), "a.jpg")
    shutil.copytree(tinted / "test/blue", "more_photos")
    page = (ROOT / "docs/shipping.md").read_text().split("## Without a network")[0]

    run_blocks(page.replace("--int8  ", f"--int8 --data-root {tinted} "))  # The copy has left its data behind.
    assert re.search(r"^a\.jpg red .*^a\.jpg\tred\t", capsys.readouterr().out, re.DOTALL | re.MULTILINE)
    with open("labels.csv", newline="") as file:
        assert [row["best_guess"] for row in csv.DictReader(file)] == ["blue"] * 5


def test_the_seasons_page_goes_from_a_folder_to_the_summary(tiny, run_blocks):
    photos = write_tinted(Path("photos"), dict(train=20))
    fitted = part_mm.fit(photos, backbone=tiny, parts=0, unknown_below=0, reading=dict(no_groups=True))
    shutil.copy(fitted.checkpoint, "model.pth")
    box_files.megadetector(box_files.write_season(), "detections.json")
    Path("checklist.csv").write_text("site,species\nnorth,red\nnorth,yellow\nsouth,green\nsouth,blue\n")
    Path("taxonomy.csv").write_text("species,genus\nred,Warm\nyellow,Warm\ngreen,Cool\nblue,Cool\n")

    run_blocks((ROOT / "docs/season.md").read_text())
    rows = box_files.rows_of(Path("rows.csv").read_text())
    assert [(row["excluded_label"], row["accepted"]) for row in rows] == [
        ("", "yes"),
        ("blue", "no"),
        ("", ""),
        ("", "yes"),
    ]
    summary = box_files.rows_of(Path("summary.csv").read_text())
    accepted = [(row["site"], row["day"], row["label"]) for row in summary if row["accepted"] == "1"]
    assert accepted == [("north", "2026-05-01", "red"), ("south", "2026-05-01", "green")]
    assert sum(int(row["count"]) for row in summary) == len(rows)


def test_the_examples_of_your_own_photographs_and_of_serve(birds, tiny, run_blocks, monkeypatch):
    monkeypatch.setattr("part_mm.workbench.fitting.finding_parts.STEADY", 0)  # Random weights find no steady parts.
    shutil.copytree(birds / "train", "photos")
    shutil.copytree(birds / "test", "unlabelled")
    shutil.copy(part_mm.fit("photos", backbone="tiny-dino").checkpoint, "model.pth")

    run_blocks((ROOT / "docs/own-photographs.md").read_text())
    assert part_mm.load_model("work_dirs/photos_2/model.pth").card.part_names[:2] == ["crown", "beak"]
    run_blocks(
        (ROOT / "docs/serve.md").read_text().split("## For programs")[0]
    )  # tests/workbench/server posts to /predict.
    assert len(list(Path("sorted").glob("*/*"))) == len(list(Path("unlabelled").glob("*/*")))
