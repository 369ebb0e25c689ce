import subprocess
import sys

import pytest
import torch

from tests.helpers import ROOT, environment, free_port, run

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


def test_two_processes_agree_with_each_other_and_with_one(birds, flags, variables, cli):
    printed = run("bash", ROOT / "tools/dist_train.sh", "spied.py", 2, *flags, **variables)
    assert "Global batch 16 (2 x 8)" in printed
    assert_ranks_agree()
    scored = "demo", "work_dirs/spied/model.pth"
    on_two = run("bash", ROOT / "tools/dist_test.sh", *scored, 2, "--data-root", birds, **variables)
    on_one = cli("test", *scored, "--data-root", birds)
    assert printed.splitlines()[-1] == on_two.splitlines()[-1] == on_one.splitlines()[-1]


def test_two_nodes_on_loopback(flags, variables):
    command = ["bash", str(ROOT / "tools/dist_train.sh"), "spied.py", "1", *flags]
    variables.update(NNODES="2", MASTER_ADDR="127.0.0.1")
    with subprocess.Popen(command, env=environment(NODE_RANK="1", **variables)) as second:
        try:
            assert "Global batch 16 (2 x 8)" in run(*command, NODE_RANK="0", **variables)
            assert second.wait(60) == 0
        finally:
            second.terminate()
    assert_ranks_agree()


def test_the_job_ends_when_a_process_dies(flags, variables):
    command = ["bash", str(ROOT / "tools/dist_train.sh"), "spied.py", "2", *flags]
    done = subprocess.run(command, env=environment(DIE="1", **variables), capture_output=True, text=True, timeout=200)
    assert done.returncode != 0
    assert "SIGKILL" in done.stderr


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


def test_a_table_skips_finished_runs_and_keeps_the_papers_figures_apart(monkeypatch, capsys, birds):
    from tools import run_table

    monkeypatch.setitem(run_table.PAPER, "V", {"demo": (88.8,)})
    command = ["run_table.py", "V", "--data-root", str(birds), "--size", "32", "--epochs", "1", "--seeds", "0"]

    def row(*more):
        monkeypatch.setattr(sys, "argv", [*command, *more])
        run_table.main()
        printed = capsys.readouterr()
        return printed.out.splitlines()[-1], printed.err

    assert row("--print-only") == ("| demo | 88.8 | not run | 0 |", "")
    first, log = row()
    assert first == f"| demo | 88.8 | {log.split()[-1]} | 1 |"
    assert row() == (first, "")
