"""Shared memory and GPUs that a run cannot use."""

from types import SimpleNamespace

import pytest
import torch

from part_mm.compat.devices import gpu_fault
from part_mm.engine import settings


@pytest.mark.parametrize(("megabytes", "workers"), [(64, 2), (8, 0), (8000, 12)])
def test_the_workers_fit_into_shared_memory(megabytes, workers, monkeypatch):
    monkeypatch.setattr(settings, "usable_cores", lambda: 16)
    monkeypatch.setattr(settings, "_SHARED_MEMORY", ".")
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=megabytes * 2**20))
    cfg = settings.load_config("part_r50_cub")
    notes = settings.fit_loaders(cfg, gpu=True)
    assert cfg.train_dataloader.num_workers == workers
    assert ("--shm-size" in "".join(notes)) == (workers < 12)


@pytest.mark.parametrize(
    ("gpu", "built_for", "runs"),
    [
        (61, "sm_75 sm_80 sm_90", False),
        (89, "sm_75 sm_86 sm_90", True),
        (120, "sm_75 sm_86 sm_90", False),
        (120, "sm_75 sm_90 compute_90", True),
        (103, "sm_100a", False),
        (90, "sm_90a", True),
    ],
)
def test_a_gpu_that_the_build_has_no_kernels_for_is_named(gpu, built_for, runs, monkeypatch):
    facts = dict(
        is_available=True, device_count=1, get_device_capability=divmod(gpu, 10), get_arch_list=built_for.split()
    )
    for name, value in facts.items():
        monkeypatch.setattr(torch.cuda, name, lambda *arguments, value=value: value)
    assert (gpu_fault() is None) == runs
