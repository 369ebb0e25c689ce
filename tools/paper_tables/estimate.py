"""What a training run will cost, from its first few steps."""

import math
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from mmengine.hooks import CheckpointHook

from part_mm.compat.checkpoints import ignoring_logs
from part_mm.compat.devices import describe, running_on
from part_mm.compat.runner import bare_model, validates
from part_mm.engine.hooks.progress import ProgressHook
from part_mm.engine.launch import build_runner
from part_mm.engine.options import TrainOptions
from part_mm.engine.training import make_plan, set_up
from part_mm.formats.model_file import ModelCard, ModelFile

_TIMED_STEPS = range(3, 101)
_TIMED_SECONDS = 5.0  # after the first step, which also starts the loader and picks its kernels


@dataclass(frozen=True)
class Estimate:
    steps: int
    epochs: int
    seconds: float  # of the whole run, with its validations
    peak_bytes: int | None  # of the GPU's memory, or of the process on a CPU. None where the system does not say
    device: str
    disk_bytes: int  # of the checkpoints and the model that a finished run leaves


class _EnoughTimed(Exception):
    pass


class _StepTimer(ProgressHook):
    """Stops the run when it has timed enough steps."""

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        outputs["loss"].item()  # waits for the device
        super().after_train_iter(runner, batch_idx, data_batch, outputs)
        steps = len(self.seconds)
        is_long_enough = steps in _TIMED_STEPS and sum(self.seconds[1:]) > _TIMED_SECONDS
        if is_long_enough or steps == _TIMED_STEPS[-1]:
            raise _EnoughTimed


def estimate(options: TrainOptions) -> Estimate:
    """Start the run on one process, in a folder that is thrown away.

    The memory is this process's peak, so call it in a new one.
    """
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        plan, device = make_plan(replace(options, work_dir=scratch, resume=None))
        with running_on(device):
            cfg = set_up(plan, plan.work_dir)
            cfg.log_level = "ERROR"
            runner = build_runner(cfg, verbose=False)
            timer = _StepTimer(shown=False)
            runner.register_hook(timer)
            with suppress(_EnoughTimed), ignoring_logs():
                runner.train()
            seconds = runner.max_iters * timer.seconds_per_step(runner) + _validation_seconds(runner)
            peak_bytes = _peak_bytes(device)
            disk_bytes = _disk_bytes(runner, Path(scratch))
    return Estimate(runner.max_iters, runner.max_epochs, seconds, peak_bytes, describe(device), disk_bytes)


def _disk_bytes(runner: Any, scratch: Path) -> int:
    """From the size of a real checkpoint, which holds the optimiser and any averaged weights too."""
    weights = ModelFile.of(bare_model(runner), ModelCard([], {}, None))
    model_bytes = sum(tensor.nbytes for tensor in (weights.weights | weights.part_finder).values())
    hook = next((hook for hook in runner.hooks if isinstance(hook, CheckpointHook)), None)
    if hook is None:
        return model_bytes
    length = runner.max_epochs if hook.by_epoch else runner.max_iters
    kept = math.ceil(length / hook.interval) if hook.interval > 0 else 1
    if hook.max_keep_ckpts > 0:
        kept = min(kept, hook.max_keep_ckpts)

    def checkpoint_bytes(with_optimizer: bool) -> int:
        runner.save_checkpoint(str(scratch), "measured.pth", save_optimizer=with_optimizer)
        return (scratch / "measured.pth").stat().st_size

    best_bytes = len(hook.key_indicators) * checkpoint_bytes(False) if hook.save_best else 0
    return model_bytes + kept * checkpoint_bytes(hook.save_optimizer) + best_bytes


@torch.no_grad()
def _validation_seconds(runner: Any) -> float:
    if not validates(runner):
        return 0.0
    runner.model.eval()
    batch = next(iter(runner.val_dataloader))
    start = time.monotonic()
    runner.model.val_step(batch)[0].pred_score.cpu()
    seconds_per_batch = time.monotonic() - start

    # The interval counts epochs, or steps in a config that is not by epoch.
    length = runner.max_epochs if "max_epochs" in runner.cfg.train_cfg else runner.max_iters
    validations = -(-length // runner.val_interval)
    return validations * len(runner.val_dataloader) * seconds_per_batch


def _peak_bytes(device: torch.device) -> int | None:
    if device.type == "cuda":
        return torch.cuda.max_memory_reserved(device)
    if sys.platform == "linux":  # There, `getrusage` gives a new process its parent's peak.
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    if sys.platform != "darwin":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
