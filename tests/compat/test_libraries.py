"""Faults of the libraries beneath us. What needs a real GPU is in benchmarks/gpu.sh."""

import multiprocessing
import os
import subprocess
import sys
import warnings

import pytest
import torch
from mmengine.optim import build_optim_wrapper
from mmengine.utils.dl_utils import set_multi_processing

from part_mm import PartError
from part_mm.compat import devices, distributed
from part_mm.compat.autocast import AutocastOptimWrapper
from part_mm.compat.recompute import recompute_in_training
from part_mm.engine.hooks.speed import blocks_of, compile_modules
from part_mm.engine.settings import load_config
from tests.helpers import DEVICES, ROOT, environment, samples, small_model


@pytest.mark.parametrize("device", DEVICES)
def test_fused_sgd_survives_an_overflow_at_its_first_step(device, monkeypatch):
    monkeypatch.setattr(torch, "empty_like", lambda x, **_: torch.full_like(x, torch.nan))  # as fresh memory may be
    weight = torch.nn.Parameter(torch.ones(3, device=device))
    wrapper = AutocastOptimWrapper("float16", optimizer=torch.optim.SGD([weight], 0.1, 0.9, fused=True))
    for factor in torch.inf, 1.0:
        wrapper.update_params((weight * factor).sum())
    assert weight.tolist() == pytest.approx([0.9] * 3)


def test_equal_groups_are_merged_and_every_tensor_keeps_its_settings():
    model, settings = small_model(), load_config("demo").optim_wrapper
    ours, theirs = (
        build_optim_wrapper(model, {**settings, "type": kind}).optimizer for kind in (settings.type, "OptimWrapper")
    )
    each = [{id(p): (g["lr"], g["weight_decay"]) for g in o.param_groups for p in g["params"]} for o in (ours, theirs)]
    assert each[0] == each[1]
    assert (len(ours.param_groups), len(theirs.param_groups) > 50) == (3, True)


@pytest.fixture
def gpu(monkeypatch):
    """A machine with an NVIDIA GPU, which torch cannot use unless a test says so."""
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices, "_has_nvidia_gpu", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    return monkeypatch


def test_a_gpu_that_torch_cannot_see_is_named(gpu, capsys):
    assert devices.usable_device(None).type == "cpu"
    assert "the GPU is not used" in capsys.readouterr().err
    gpu.setenv("CUDA_VISIBLE_DEVICES", "")
    assert (devices.usable_device(None).type, capsys.readouterr().err) == ("cpu", "")


@pytest.mark.parametrize(("capability", "kind"), [((6, 1), "cpu"), ((8, 6), "cuda")])
def test_a_gpu_without_kernels_is_named(gpu, capability, kind):
    for name, value in dict(
        is_available=True, device_count=1, get_arch_list=["sm_75", "sm_80", "sm_90a"], get_device_capability=capability
    ).items():
        gpu.setattr(torch.cuda, name, lambda *_, value=value: value)
    assert devices.usable_device(None).type == kind
    if kind == "cpu":
        with pytest.raises(PartError, match=r"no kernels for sm_61.*Install a torch"):
            devices.usable_device("cuda")


def test_apples_gpu_is_not_called_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert "MPS" in devices.describe(devices.usable_device(None, mps=True))


def test_train_runs_on_the_device_that_was_asked_for(birds, cli, monkeypatch):
    monkeypatch.setattr("mmengine.device.utils.DEVICE", "cuda")
    assert "on the CPU" in cli("train", "demo", "--data-root", birds, "--size", 32, "--epochs", 1, "--device", "cpu")
    assert "not available" in cli("train", "demo", "--data-root", birds, "--device", "cuda:7", code=1)


def test_processes_wait_for_the_first_on_gloo_without_nccls_limit(monkeypatch):
    made = []
    monkeypatch.setattr(distributed, "get_world_size", lambda: 2)
    monkeypatch.setattr(torch.distributed, "new_group", lambda **settings: settings)
    monkeypatch.setattr(
        torch.distributed, "all_gather_object", lambda out, own, group: (made.append(group), out.insert(0, own))
    )
    monkeypatch.setattr(distributed, "_patient_group", distributed._patient_group.__wrapped__)
    assert distributed.from_the_first_process(lambda: 7) == 7
    assert (made[0]["backend"], made[0]["timeout"].days) == ("gloo", 7)


def test_an_nccl_launch_does_not_warn_of_the_start_method(monkeypatch):
    joined = []
    monkeypatch.setattr(multiprocessing.context._default_context, "_actual_context", None)  # as in a new process
    monkeypatch.setattr("mmengine.dist.utils._init_dist_pytorch", lambda backend, **_: joined.append(backend))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setenv("RANK", "0")
    distributed.start_processes("pytorch", dict(backend="nccl"), torch.device("cuda"))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        set_multi_processing()  # as the runner does next
    assert joined == ["nccl"]


@pytest.mark.skipif(bool(os.environ.get("PART_MM_TEST_GPU")), reason="the GPU was asked for")
def test_the_cpu_tests_see_no_gpu():
    assert os.environ["CUDA_VISIBLE_DEVICES"] == ""


@pytest.mark.parametrize("route", ["with_cp", "any block"])
def test_compiling_goes_with_recomputing(route):
    model = small_model(
        {"model.backbone.with_cp": route == "with_cp", "model.head.parts": None, "model.neck.num_layers": 0}
    )
    for block in blocks_of(model.backbone) if route == "any block" else ():
        recompute_in_training(block)
    compile_modules(model, backend="aot_eager")
    model.loss(torch.randn(4, 3, 32, 32), samples([0, 1, 2, 3]))["loss_global"].backward()
    assert model.backbone.layer1[0].conv1.weight.grad.any()
    assert model.backbone.layer1[0].bn1.num_batches_tracked == 1


def test_tta_draws_its_pictures(birds, trained, cli, tmp_path):
    cli("test", trained.checkpoint, "--data-root", birds, "--tta", "--show-dir", "shown")
    assert len(list(tmp_path.glob("shown/*.png"))) == 18


def test_the_python_limit_stands_while_mmengine_needs_it():
    import inspect

    from mmengine.utils.dl_utils import misc

    assert ("find_loader" in inspect.getsource(misc)) == ("<3.14" in (ROOT / "pyproject.toml").read_text())


@pytest.mark.slow
def test_a_config_is_utf_8_in_any_locale(birds, tmp_path):
    (tmp_path / "mine.py").write_text("_base_ = 'part_mm::demo'\nnote = 'mésange 鳥'  # Škoda\n", encoding="utf-8")
    flags = "--data-root", birds, "--size", 32, "--epochs"
    commands = [("train", "mine.py", *flags, 1), ("train", "work_dirs/mine/mine.py", *flags, 2, "--resume")]
    code = (
        f"from part_mm.cli import main\nfor words in {[list(map(str, c)) for c in commands]}: assert main(words) == 0"
    )
    ascii_only = environment(LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    done = subprocess.run([sys.executable, "-c", code], env=ascii_only, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "mésange 鳥" in (tmp_path / "work_dirs/mine/mine.py").read_text(encoding="utf-8")
