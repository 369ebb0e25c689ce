"""Checkpoints that survive a kill, a full disk and a move of the work directory.

mmengine 0.10.7 deletes the old checkpoint before writing the new one, writes in place, records the last
one by absolute path, and resumes the old schedule even when the number of epochs has changed.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from mmengine.dist import barrier, is_main_process
from mmengine.fileio import LocalBackend, register_backend
from mmengine.hooks import CheckpointHook
from mmpretrain.registry import HOOKS

from ..errors import PartError
from ..files import replacing
from .checkpoints import plain


@register_backend("part_mm_atomic", force=True)
class AtomicBackend(LocalBackend):
    def __init__(self) -> None:
        self.doomed: list[str] = []

    def put(self, obj: bytes, filepath: str | Path) -> None:
        with replacing(Path(filepath)) as partial:
            partial.write_bytes(obj)

    def remove(self, filepath: str | Path) -> None:
        self.doomed.append(str(filepath))


def latest_checkpoint(work_dir: Path) -> Path | None:
    """The checkpoint to resume from. Any that exists is whole, since each is written under another name."""
    pointer = work_dir / "last_checkpoint"
    if pointer.is_file() and (named := Path(pointer.read_text().strip())).name:
        for path in work_dir / named.name, named:
            if path.is_file():
                return path
    saved = [*work_dir.glob("epoch_*.pth"), *work_dir.glob("iter_*.pth")]
    return max(saved, key=os.path.getmtime, default=None)


@HOOKS.register_module()
class SafeCheckpointHook(CheckpointHook):
    """`CheckpointHook`, with its arguments, that saves plain types atomically and only while they are finite."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"backend_args": dict(backend="part_mm_atomic"), **kwargs})

    def before_run(self, runner: Any) -> None:
        if runner._resume and runner._load_from is None:
            if is_main_process():
                pointer, latest = (
                    Path(runner.work_dir, "last_checkpoint"),
                    latest_checkpoint(Path(runner.work_dir)),
                )
                if latest is None:
                    pointer.unlink(missing_ok=True)
                else:
                    AtomicBackend().put_text(str(latest), pointer)
            barrier()

    def before_save_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        if not all(torch.isfinite(tensor).all() for tensor in checkpoint["state_dict"].values()):
            raise PartError("The weights are no longer finite, so they were not saved. Lower the learning rate.")
        checkpoint["message_hub"]["log_scalars"] = {}
        checkpoint["meta"]["max_epochs"] = runner.max_epochs
        checkpoint.update(plain(checkpoint))

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        if not runner._resume:
            return
        if "message_hub" not in checkpoint:
            raise PartError("That file holds weights alone. Resume from an epoch_N.pth, or pass it as --pretrained.")
        meta = checkpoint["meta"]
        steps = len(runner.train_dataloader)
        if self.by_epoch and meta["iter"] != meta["epoch"] * steps:
            raise PartError(
                f"The checkpoint took {meta['iter']} steps in {meta['epoch']} epochs, but an epoch now has {steps}. "
                "Resume with the same data and global batch."
            )
        if meta.get("max_epochs", runner.max_epochs) != runner.max_epochs and isinstance(runner.param_schedulers, list):
            runner.logger.info(
                f"The run had {meta['max_epochs']} epochs; going on by the schedule for {runner.max_epochs}"
            )
            _follow_new_schedule(runner, checkpoint)

    def _save_checkpoint_with_step(self, runner: Any, step: int, meta: dict[str, Any]) -> None:
        with self._removing_afterwards():
            super()._save_checkpoint_with_step(runner, step, meta)

    def _save_best_checkpoint(self, runner: Any, metrics: dict[str, float]) -> None:
        if self.save_best:
            with self._removing_afterwards():
                super()._save_best_checkpoint(runner, metrics)

    @contextmanager
    def _removing_afterwards(self) -> Iterator[None]:
        yield
        kept = {
            self.last_ckpt,
            getattr(self, "best_ckpt_path", None),
            *getattr(self, "best_ckpt_path_dict", {}).values(),
        }
        while getattr(self.file_backend, "doomed", None):
            if (path := self.file_backend.doomed.pop()) not in kept:
                Path(path).unlink(missing_ok=True)


def _follow_new_schedule(runner: Any, checkpoint: dict[str, Any]) -> None:
    """Wind the fresh schedulers on to where the run stands, and let their rates replace the saved ones."""
    for scheduler in runner.param_schedulers:
        scheduler.optimizer._global_step = 1  # or it warns that no optimiser step came first
    for step in range(1, checkpoint["meta"]["iter"] + 1):
        for scheduler in runner.param_schedulers:
            if not scheduler.by_epoch or step % len(runner.train_dataloader) == 0:
                scheduler.step()
    checkpoint.pop("param_schedulers", None)
    saved = checkpoint["optimizer"]
    groups = [*saved["param_groups"], *filter(None, [saved.get("base_param_settings")])]
    for old, new in zip(groups, runner.optim_wrapper.param_groups, strict=True):
        old["lr"] = new["lr"]
