import itertools
import json
import os
import re
import sys
from importlib.metadata import distribution
from pathlib import Path

import mmcv
import numpy as np
import onnx
import openpyxl
import pillow_heif
import pytest
from packaging.requirements import Requirement
from PIL import Image

import part_mm
from part_mm.apis.writers import save_predictions
from part_mm.cli import make_parser
from part_mm.cli.commands import all_commands
from part_mm.formats.preprocessing import Preprocessing
from part_mm.workbench.recognizers.loading import recognizer_for
from tests import box_files
from tests.helpers import ROOT, edited, onnx_example, photo, run, write_photos
from tests.released.test_format2 import assert_holds, cells

RELEASED = ROOT / "tests/released"
RANKS = dict(
    class_rank="species",
    ranks=["genus"],
    taxa=dict(amber=["Warm"], rust=["Warm"], olive=["Cool"], teal=["Cool"]),
    other_names={"code": {"amber": "A"}},
)


@pytest.fixture
def borrowed(tmp_path):
    """A Python that sees only what install/predict requires, linked from this environment."""
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    waiting, links = ["onnxruntime", *(line.split()[0] for line in lines if line.endswith("  # predict"))], {}
    while waiting:
        requirement = Requirement(waiting.pop())
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            package = distribution(requirement.name)
            links |= {file.parts[0]: package.locate_file(file.parts[0]) for file in package.files}
            waiting += package.requires or []
    (tmp_path / "libraries").mkdir()
    for name in links.keys() - {"..", "__pycache__"}:
        (tmp_path / "libraries" / name).symlink_to(links[name])
    return [sys.executable, "-S", "-m", "part_mm"], f"{ROOT}{os.pathsep}{tmp_path / 'libraries'}"


@pytest.fixture
def installed():
    """A fresh environment, by the command of docs/shipping.md."""
    run(sys.executable, "-m", "venv", "device")
    run("device/bin/pip", "install", "--no-compile", ROOT / "install/predict", PYTHONPATH="")
    run("device/bin/pip", "check", PYTHONPATH="")
    return ["device/bin/part-mm"], ""


@pytest.mark.parametrize("device", ["borrowed", pytest.param("installed", marks=pytest.mark.slow)])
def test_an_export_takes_every_option_without_torch(device, request, fitted_on_overlapping, overlapping, cli):
    program, import_path = request.getfixturevalue(device)
    checkpoint = edited(fitted_on_overlapping.checkpoint, taxonomy=RANKS)
    cli("export", checkpoint, "model.onnx")
    assert str(ROOT).encode() not in Path("model.onnx").read_bytes()
    boxes = box_files.write_season()  # with a photograph that is stored sideways
    write_photos(Path("others"), ["a.jpg", "b.webp", "c.tif"])
    pillow_heif.from_pillow(Image.fromarray(photo())).save("others/d.heic")
    Path("others/notes.jpg").touch()
    Path("only.txt").write_text("amber\nolive\nteal\n")
    workbook = openpyxl.Workbook()
    for row in ("species", "family"), *RANKS["taxa"].items():
        workbook.active.append([row[0], "".join(row[1])])
    workbook.save("taxonomy.xlsx")

    calls = [
        f"season others {overlapping}/test --only only.txt --threshold 0.6 --precision 0.6 --top-k 2 --batch-size 3",
        f"season --boxes {box_files.yolo(boxes)} --box-categories red,green --taxonomy taxonomy.xlsx --site-level 1",
        f"season --boxes {box_files.megadetector(boxes)} --box-threshold 0.5 --encoding utf-8 --unknown-below 0.2 "
        "--summary counts.csv --copy-into sorted --device cpu --dtype float32 --import json",
    ]
    assert set(re.findall(r"--[\w-]+", " ".join(calls))) == predicts_flags() - {"--out", "--to-label", "--help"}
    tables = []
    for call in calls:
        run(*program, "predict", "model.onnx", *call.split(), "--out", "rows.csv", PYTHONPATH=import_path)
        tables.append(cli("predict", checkpoint, *call.split()))
        ours, theirs = (
            cells(text.replace(",2026-", ",in 2026-")) for text in (Path("rows.csv").read_text(), tables[-1])
        )
        assert_holds(ours, theirs)
    assert all(words in tables[0] for words in (",unknown,", ",not sure,", ",genus,Warm,", "an empty file"))

    for call, words in (
        ("model.onnx season --to-label 3", "--to-label cannot"),
        (f"{checkpoint} season", "Without torch"),
    ):
        with pytest.raises(AssertionError, match=f"^error: {words}"):
            run(*program, "predict", *call.split(), PYTHONPATH=import_path)


def predicts_flags():
    parsers = next(action for action in make_parser(all_commands())._actions if action.dest == "command").choices
    return {flag for flag in parsers["predict"]._option_string_actions if flag.startswith("--")}


def test_the_docs_script_matches_predict(birds, trained, tmp_path):
    model = part_mm.load_model(part_mm.export(trained, "model.onnx").path)
    assert model.session.get_inputs()[0].shape == ["batch", 3, 32, 32]
    paths = [*map(str, birds.glob("test/*/000.png")), str(write_photos(tmp_path, ["wide.jpg"]) / "wide.jpg")]
    rows = [line.split("\t") for line in run(sys.executable, "-c", onnx_example(), *paths).splitlines()]
    for expected in part_mm.predict(trained, paths), part_mm.predict(model, paths):
        assert [label for _, label, _ in rows] == [p.label for p in expected]
        assert [float(score) for *_, score in rows] == pytest.approx([p.score for p in expected], abs=1e-3)


def test_a_model_from_names_is_checked_in_int8_on_unlabelled_photographs(tiny, tinted):
    Path("names.txt").write_text("red\nblue\n")
    model = part_mm.fit(classes="names.txt", backbone="tiny-siglip")
    exported = part_mm.export(model, "model.onnx", int8=True, data_root=tinted / "test/red")
    assert exported.photographs == 5
    assert "takes no --precision. The model has no held-out answers." in str(exported)
    with pytest.raises(part_mm.PartError, match=r"^--precision .* in int8"):
        part_mm.predict("model.onnx", tinted / "test/red", precision=0.9)


def test_int8_takes_a_precision_from_its_own_answers(fitted_on_overlapping, overlapping, monkeypatch):
    cpu_clock = itertools.count(step=0.2)  # Four photographs are timed between two readings.
    monkeypatch.setattr("time.process_time", lambda: next(cpu_clock))
    assert "50 ms of CPU time an image" in str(part_mm.export(fitted_on_overlapping, "model.onnx", int8=True))
    model = part_mm.load_model("model.onnx")
    assert model.output_names == ["logits", "familiarity"]
    answers, in_float32 = model.held_out_answers, recognizer_for(fitted_on_overlapping).held_out_answers
    assert 0 < np.abs(answers.scores - in_float32.scores).mean() < 0.05

    found = part_mm.predict(model, overlapping / "test", precision=0.6)
    assert sorted(each.score for each in found) == pytest.approx(sorted(answers.test_scores), abs=1e-5)
    assert any(each.accepted for each in found)
    learned = part_mm.predict(model, overlapping / "train")
    assert answers.right.mean() < np.mean([each.best_guess == Path(each.path).parent.name for each in learned])


def test_earlier_exports_give_their_models_answers(monkeypatch):
    monkeypatch.chdir(RELEASED / "format1")
    found = {each.path: dict(each.top) for each in part_mm.predict("resnet.onnx", "birds/test")}
    assert_holds(found, json.loads(Path("scores.json").read_text())["model.pth"])
    for folder in "format2", "format3":
        monkeypatch.chdir(RELEASED / folder)
        stored = json.loads(Path("answers.json").read_text())["predictions"]
        found = part_mm.predict("model.onnx", [each["path"] for each in stored])
        expected = [[each["label"], each["score"], each["familiarity"]] for each in stored]
        assert_holds([[each.label, each.score, each.familiarity] for each in found], expected)


@pytest.mark.parametrize(
    "option",
    [dict(precision=0.9), dict(to_label=3), dict(unknown_below=0.1), dict(dtype="bfloat16"), dict(device="cuda")],
)
def test_an_option_that_an_export_cannot_serve_is_refused_by_name(option):
    (name,) = option
    with pytest.raises(part_mm.PartError, match=rf"^--{name.replace('_', '-')} .*pass the model\.pth"):
        save_predictions(RELEASED / "format1/resnet.onnx", RELEASED / "format1/birds/test", **option)


def test_a_file_that_is_no_export_of_ours_is_refused(cli):
    graph = onnx.load(RELEASED / "format1/resnet.onnx")
    Path("cut.onnx").write_bytes(graph.SerializeToString()[:999])
    for name, metadata in ("foreign.onnx", {}), ("newer.onnx", {"format_version": "99"}):
        onnx.helper.set_model_props(graph, metadata)
        onnx.save(graph, name)
    for name, words in dict(cut="Cannot read", foreign="does not describe", newer="Upgrade", absent="no file").items():
        assert words in cli("predict", f"{name}.onnx", "a.jpg", code=1)


@pytest.mark.parametrize("backend", ["cv2", "pillow"])
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic", "lanczos"])
def test_a_stock_pipeline_resizes_as_mmcv_does(interpolation, backend):
    steps = Preprocessing.from_export(Preprocessing(21, 21, [], [], False, interpolation, backend).for_export())
    expected = mmcv.imresize(photo(), (21, 21), interpolation=interpolation, backend=backend)
    assert np.array_equal(steps.view(photo()), expected)


def test_a_missing_extra_names_its_install_command(trained, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    for command in lambda: part_mm.export(trained, "model.onnx"), lambda: part_mm.predict("model.onnx", "a.jpg"):
        with pytest.raises(part_mm.PartError, match=r"pip install '.\[export\]'"):
            command()
