import json
import sys
from pathlib import Path

import mmcv
import numpy as np
import onnx
import pytest

import part_mm
from part_mm.apis.writers import save_predictions
from part_mm.formats.preprocessing import Preprocessing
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


def test_an_export_gives_its_models_table_without_torch(fitted_on_overlapping, overlapping, cli):
    checkpoint = edited(fitted_on_overlapping.checkpoint, taxonomy=RANKS)
    cli("export", checkpoint, "model.onnx")
    assert str(ROOT).encode() not in Path("model.onnx").read_bytes()
    box_files.write_season()  # with a photograph that is stored sideways
    Path("season/north/notes.jpg").touch()
    Path("only.txt").write_text("amber\nolive\nteal\n")
    arguments = "season", overlapping / "test", "--only", "only.txt", "--threshold", 0.6, "--precision", 0.6

    code = "import sys, runpy; sys.modules['torch'] = None; runpy.run_module('part_mm', run_name='__main__')"
    run(sys.executable, "-c", code, "predict", "model.onnx", *arguments, "--out", "rows.csv")
    expected = cli("predict", checkpoint, *arguments)
    assert all(words in expected for words in (",unknown,", ",not sure,", ",genus,Warm,", "an empty file"))
    ours, theirs = (cells(text.replace(",2026-", ",in 2026-")) for text in (Path("rows.csv").read_text(), expected))
    assert_holds(ours, theirs)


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
    assert part_mm.export(model, "model.onnx", int8=True, data_root=tinted / "test/red").photographs == 5
    with pytest.raises(part_mm.PartError, match=r"^--precision .* in int8"):
        part_mm.predict("model.onnx", tinted / "test/red", precision=0.9)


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
