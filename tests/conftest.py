import gc
import os
import shutil

# Many tests ask for exact equality, which a GPU does not give. benchmarks/gpu.sh runs those that are meant for one.
if not os.environ.get("PART_MM_TEST_GPU"):
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    os.environ["PART_MM_DTYPE"] = "float32"  # Nor does a CPU with bfloat16.
os.environ.setdefault("PART_MM_SCENES", "none")  # No test downloads the network that tells bursts by their likeness.

import numpy as np
import pytest
import torch

import part_mm
from part_mm.cli import main
from part_mm.workbench.demo_birds import write_demo_set
from tests.helpers import quick_train, write_overlapping, write_tinted, write_week
from tests.tiny_families import tiny_families

gc.set_threshold(50_000)  # Imports and tracing make objects by the million.


@pytest.fixture(autouse=True)
def _cheap_collections():
    """mmengine collects garbage for each data set, which is slow with every library's objects in the way."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    os.environ["PART_MM_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _seeded_and_elsewhere(tmp_path, monkeypatch):
    torch.manual_seed(0)
    np.random.seed(0)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def birds(tmp_path_factory):
    """Six species of synthetic birds: 9 each to train on, 3 to test."""
    root = tmp_path_factory.mktemp("birds")
    write_demo_set(root, train=9, test=3)
    return root


@pytest.fixture(scope="session")
def tinted(tmp_path_factory):
    """Four synthetic classes that a few steps can learn: 16 each to train on, 5 to test."""
    return write_tinted(tmp_path_factory.mktemp("tinted"), dict(train=16, test=5))


@pytest.fixture(scope="session")
def trained(birds, tmp_path_factory):
    """The outcome of a very short run on `birds`."""
    return quick_train(birds, tmp_path_factory.mktemp("run"), epochs=4)


@pytest.fixture
def cli(capsys):
    """Runs `part-mm`, checks its exit code, and returns what it printed: to standard error if it failed."""

    def call(*arguments, code=0):
        capsys.readouterr()
        result = main(list(map(str, arguments)))
        printed = capsys.readouterr()
        assert result == code, printed.err
        assert "Traceback" not in printed.err
        return printed.out if code == 0 or not printed.err else printed.err

    return call


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The name of two small backbones with random weights, stored and loaded as DINOv2's and SigLIP 2's are."""
    with tiny_families(tmp_path_factory.mktemp("hub")):
        yield "tiny-dino+tiny-siglip"


@pytest.fixture(scope="session")
def fitted(tiny, tinted, tmp_path_factory):
    return part_mm.fit(tinted, tmp_path_factory.mktemp("fit"), backbone=tiny, parts=0)


@pytest.fixture(scope="session")
def overlapping(tmp_path_factory):
    """Four synthetic classes of uneven sizes that overlap, so that a wrong score shows."""
    return write_overlapping(tmp_path_factory.mktemp("overlapping"), dict(train=[30, 22, 14, 8], test=[9, 12, 10, 9]))


@pytest.fixture(scope="session")
def fitted_on_overlapping(tiny, overlapping, tmp_path_factory):
    return part_mm.fit(overlapping, tmp_path_factory.mktemp("fit"), backbone="tiny-dino", parts=0, unknown_below=0.1)


@pytest.fixture(scope="session")
def trained_on_overlapping(overlapping, tmp_path_factory):
    return quick_train(overlapping, tmp_path_factory.mktemp("run"), epochs=6, holdout=0.3)


@pytest.fixture(scope="session")
def _first_week(tiny, tmp_path_factory):
    root = tmp_path_factory.mktemp("week")
    write_week(root)
    part_mm.fit(root / "photos", root / "work_dirs/photos", backbone="tiny-dino", parts=0, reading=dict(no_groups=True))
    return root


@pytest.fixture
def week(_first_week, tmp_path):
    """The folders of `write_week` in the working directory, and the path of a model that was fitted on them."""
    shutil.copytree(_first_week, tmp_path, dirs_exist_ok=True)
    return tmp_path / "work_dirs/photos/model.pth"


@pytest.fixture
def browser():
    from tests.browser import start_browser

    with start_browser() as started:
        started.set_width(1280)
        yield started
