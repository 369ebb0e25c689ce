"""The method and the plugin each work without what lies outside them. `make lint` checks the imports as written."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.helpers import ROOT, free_port, run, write_cub, write_photos

_LIST_MODULES = (
    "\nimport json, sys; print(json.dumps({n: getattr(m, '__file__', '') for n, m in list(sys.modules.items())}))"
)


def modules_after(script, **variables):
    printed = run(sys.executable, "-c", script + _LIST_MODULES, **variables)
    return json.loads(printed[printed.rindex("{") :])


def test_the_method_trains_on_torch_alone():
    loaded = modules_after(
        "import torch, part_mm\n"
        "model = part_mm.PART(torch.nn.Conv2d(3, 8, 4, 4), 8, 3, width=8, ffn_channels=8)\n"
        "model.loss(torch.randn(4, 3, 16, 16), torch.tensor([0, 1, 2, 0])).backward()\n"
        "torch.optim.SGD(model.parameters(), 0.1).step()"
    )
    assert "part_mm.layers.branches" in loaded
    assert not loaded.keys() & {"mmengine", "mmcv", "mmpretrain", "cv2"}


@pytest.mark.parametrize("imports", ["part_mm, mmpretrain", "mmpretrain, part_mm"])
def test_a_model_from_the_zoo_loads_the_plugin_alone(imports):
    # The first model makes the registries import their own modules, which must not keep ours out.
    first = "import mmpretrain; mmpretrain.get_model('resnet18_8xb32_in1k')\n" if imports.startswith("mm") else ""
    loaded = modules_after(f"{first}import {imports}\nassert mmpretrain.get_model('part_r50_cub').head.parts")
    ours = {name: file for name, file in loaded.items() if name.startswith("part_mm.")}
    del ours["part_mm.workbench"]  # It only lists the names of its pieces.
    folders = {name.split(".")[1] for name in ours}
    assert folders <= {"layers", "models", "datasets", "photos", "compat", "utils"}
    assert sum(len(Path(file).read_text().splitlines()) for file in ours.values()) <= 4500


@pytest.fixture
def plugin(tmp_path):
    """The variables that run a copy of the project whose workbench is deleted."""
    for folder in "part_mm", "configs", "tools":
        shutil.copytree(ROOT / folder, tmp_path / "plugin" / folder, ignore=shutil.ignore_patterns("workbench"))
    return dict(PYTHONPATH=str(tmp_path / "plugin"), PORT=free_port())


def write_cars_and_aircraft():
    for first, split, source in (0, "train", "trainval"), (100, "test", "test"):
        keys = [f"{first + i:07}" for i in range(16)]
        write_photos(Path("cars", f"cars_{split}"), [f"{key}.jpg" for key in keys], first)
        rows = [f"{key}.jpg,0,0,9,9,{1 + i % 4}\n" for i, key in enumerate(keys)]
        Path(f"cars/anno_{split}.csv").write_text("".join(rows))
        write_photos(Path("aircraft/images"), [f"{key}.jpg" for key in keys], first)
        rows = [f"{key} A3{i % 4}0\n" for i, key in enumerate(keys)]
        Path(f"aircraft/images_variant_{source}.txt").write_text("".join(rows))
    Path("aircraft/variants.txt").write_text("A300\nA310\nA320\nA330\n")


RESEARCHER = """
import contextlib, io, runpy, sys
import mmpretrain, part_mm

def tool(name, *words, code=0):
    sys.argv = [name, *words]
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(out):
        try:
            runpy.run_path(f"plugin/tools/{name}", run_name="__main__")
        except SystemExit as stop:
            assert stop.code == code, out.getvalue()
    return out.getvalue()

quick = "--size", "32", "--epochs", "1"
for data in "cub", "cars", "aircraft", "folders":
    trained = tool("train.py", "demo", "--data-root", data, "--work-dir", f"runs/{data}", *quick)
    assert f"({data} layout)" in trained, trained
    tested = tool("test.py", "demo", f"runs/{data}/model.pth", "--data-root", data)
    assert trained.splitlines()[-1].split()[1:] == tested.splitlines()[-1].split()[1:], (trained, tested)
assert "parts/nmi" in tool("test.py", "demo", "runs/cub/model.pth", "--data-root", "cub", "--part-metrics")

model = mmpretrain.get_model("plugin/configs/demo.py", pretrained="runs/cars/model.pth")
assert "Acura" in " ".join(model._dataset_meta["classes"])
assert len(mmpretrain.inference_model(model, "cars/cars_test/0000100.jpg")["pred_scores"]) == 196
assert mmpretrain.get_model("part_r50_cub").head.parts

open("folders/labels.csv", "w").write("path,label")
assert "labels.csv needs the folder part_mm/workbench" in tool("train.py", "demo", "--data-root", "folders", code=1)
assert not hasattr(part_mm, "fit")
"""


def test_the_researchers_tools_work_with_the_workbench_deleted(plugin, birds):
    write_cub(Path("cub"), birds)
    write_cars_and_aircraft()
    shutil.copytree(birds / "train", "folders")
    loaded = modules_after(RESEARCHER, **plugin)
    assert Path(loaded["part_mm"]).is_relative_to(plugin["PYTHONPATH"])
    assert "part_mm.workbench" not in loaded


@pytest.mark.slow
def test_several_processes_and_tables_work_with_the_workbench_deleted(plugin, birds):
    quick = "--data-root", write_cub(Path("cub"), birds), "--size", 32, "--epochs", 1
    assert "Global batch 16 (2 x 8)" in run("bash", "plugin/tools/dist_train.sh", "demo", 2, *quick, **plugin)
    table = run(sys.executable, "plugin/tools/run_table.py", "demo", "--seeds", 0, "--part-metrics", *quick, **plugin)
    header, _, row = (line.split(" | ") for line in table.splitlines() if line.startswith("|"))
    assert 0 <= float(row[header.index("NMI")]) <= 100


def test_a_run_on_a_benchmark_loads_no_reader_or_network_of_the_workbench(birds):
    write_cub(Path("cub"), birds)
    Path("paper.py").write_text("_base_ = 'part_mm::demo'\ntrain_dataloader = dict(dataset=dict(benchmark='cub'))")
    words = ["train", "paper.py", "--data-root", "cub", "--size", "32", "--epochs", "1", "--holdout", "0"]
    loaded = modules_after(f"from part_mm.cli import main\nassert main({words}) == 0", PART_MM_SCENES="")
    assert {name.split(".")[2] for name in loaded if name.startswith("part_mm.workbench.")} <= {"hooks"}
    assert "part_mm.workbench.hooks.remembering" not in loaded
