import subprocess
import sys

import pytest
import torch

from part_mm import load_model
from tests.helpers import ROOT, environment, free_port, quick_train, run

# Each process saves its own weights, or the second one dies.
SPY = """
import os, signal, torch
from mmengine.hooks import Hook
from mmpretrain.registry import HOOKS

@HOOKS.register_module()
class Spy(Hook):
    def after_train_iter(self, runner, **_):
        if os.environ.get("DIE") and runner.rank == 1 and runner.iter == 1:
            os.kill(os.getpid(), signal.SIGKILL)

    def after_train(self, runner):
        torch.save(runner.model.module.state_dict(), f"rank{runner.rank}.pt")
"""
SYNC_NORM = """
import torch
from part_mm.compat.sync_norm import CpuSyncBatchNorm

torch.distributed.init_process_group("gloo")
torch.manual_seed(0)
own = slice(0, 2) if torch.distributed.get_rank() == 0 else slice(2, 5)
for whole, shape in (torch.nn.BatchNorm2d(3), (5, 3, 4, 2)), (torch.nn.BatchNorm1d(3), (5, 3)):
    x, target, ours = (3 + 2 * torch.randn(shape)).requires_grad_(), torch.randn(shape), CpuSyncBatchNorm(3)
    torch.nn.init.normal_(whole.weight)
    ours.load_state_dict(whole.state_dict())
    expected, found = whole(x), ours(x[own])
    gradients = [torch.autograd.grad((y * t).sum(), (x, m.weight, m.bias))
                 for y, t, m in ((expected, target, whole), (found, target[own], ours))]
    for gradient in gradients[1]:
        torch.distributed.all_reduce(gradient)
    torch.testing.assert_close((found, gradients[1]), (expected[own], gradients[0]))
    torch.testing.assert_close(ours.state_dict(), whole.state_dict())
"""
# Starts the command after its options once for each task, as Slurm would.
SRUN = """#!/usr/bin/env bash
while [[ $1 == --* ]]; do echo "$1" >> srun.txt; shift; done
export SLURM_NTASKS=2 MASTER_ADDR=127.0.0.1
SLURM_PROCID=1 SLURM_LOCALID=1 "$@" &
SLURM_PROCID=0 SLURM_LOCALID=0 "$@" && wait $!
"""


@pytest.fixture
def flags(birds, tmp_path):
    (tmp_path / "spy.py").write_text(SPY)
    (tmp_path / "spied.py").write_text(
        f"_base_ = {str(ROOT / 'configs/demo.py')!r}\n"
        "custom_imports = dict(imports=['part_mm', 'spy'])\ncustom_hooks = [dict(type='Spy')]\n"
    )
    return ["--data-root", str(birds), "--size", "32", "--epochs", "2"]


@pytest.fixture
def variables(tmp_path):
    return dict(PORT=free_port(), PYTHONPATH=f"{ROOT}:{tmp_path}", CUDA_VISIBLE_DEVICES="")


def assert_ranks_agree():
    torch.testing.assert_close(*(torch.load(f"rank{rank}.pt", weights_only=True) for rank in (0, 1)), rtol=0, atol=0)


@pytest.mark.slow
def test_a_batch_of_one_group_a_process_learns_as_on_one_process(tinted, variables, tmp_path):
    flags = dict(epochs=5, batch_size=8, holdout=0, size=32, dtype="float32")
    options = {"train_dataloader.batch_sampler.images_per_class": 4, "optim_wrapper.optimizer.eps": 1e-3}
    words = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
    words += ["--data-root", tinted, "--cfg-options", *(f"{key}={value}" for key, value in options.items())]
    printed = run("bash", ROOT / "tools/dist_train.sh", "demo", 2, *words, **variables)
    assert float(printed.split()[-1]) >= 90
    alone = quick_train(tinted, tmp_path / "alone", cfg_options=options, **flags)
    first_losses = [load_model(path).card.history[0]["loss"] for path in ("work_dirs/demo/model.pth", alone.checkpoint)]
    assert first_losses[0] == pytest.approx(first_losses[1], rel=0.1)  # Each process logs its own share's.


def test_batch_norm_over_two_processes_equals_one_batch(variables, tmp_path):
    (tmp_path / "norm.py").write_text(SYNC_NORM)
    run(sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2", f"--master_port={free_port()}", "norm.py")


def test_two_processes_agree_with_each_other_and_with_one(birds, flags, variables, cli):
    printed = run("bash", ROOT / "tools/dist_train.sh", "spied.py", 2, *flags, without_warnings=True, **variables)
    assert "Global batch 16 (2 x 8)" in printed
    assert_ranks_agree()
    scored = "demo", "work_dirs/spied/model.pth"
    on_two = run(
        "bash", ROOT / "tools/dist_test.sh", *scored, 2, "--data-root", birds, without_warnings=True, **variables
    )
    on_one = cli("test", *scored, "--data-root", birds)
    assert printed.splitlines()[-1] == on_two.splitlines()[-1] == on_one.splitlines()[-1]


@pytest.mark.slow
def test_two_nodes_on_loopback(flags, variables, tmp_path):
    """Which share no folder."""
    command = ["bash", str(ROOT / "tools/dist_train.sh"), str(tmp_path / "spied.py"), "1", *flags]
    (tmp_path / "other").mkdir()
    variables.update(NNODES="2", MASTER_ADDR="127.0.0.1")
    with subprocess.Popen(command, cwd="other", env=environment(NODE_RANK="1", **variables)) as second:
        try:
            assert "Global batch 16 (2 x 8)" in run(*command, NODE_RANK="0", **variables)
            assert second.wait(60) == 0
        finally:
            second.terminate()
    (tmp_path / "other/rank1.pt").rename("rank1.pt")
    assert_ranks_agree()


@pytest.mark.slow
def test_the_job_ends_when_a_process_dies(flags, variables):
    command = ["bash", str(ROOT / "tools/dist_train.sh"), "spied.py", "2", *flags]
    done = subprocess.run(command, env=environment(DIE="1", **variables), capture_output=True, text=True, timeout=200)
    assert done.returncode != 0
    assert "SIGKILL" in done.stderr


@pytest.mark.slow
def test_slurm_with_a_mock_srun(flags, variables, tmp_path):
    (tmp_path / "srun").write_text(SRUN)
    (tmp_path / "srun").chmod(0o755)
    path = f"{tmp_path}:{environment()['PATH']}"
    printed = run(
        "bash", ROOT / "tools/slurm_train.sh", "main", "job", "spied.py", "out", *flags, PATH=path, **variables
    )
    assert printed.splitlines()[-1].startswith("out/model.pth")
    assert {"--partition=main", "--ntasks=2", "--gres=gpu:2"} <= set((tmp_path / "srun.txt").read_text().split())
    assert_ranks_agree()
