"""What a person sees of a run: a bar with the time left, and one line an epoch."""

import statistics
import time
from typing import Any

import torch
from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from tqdm import tqdm

from .guard import scored_split


class ProgressHook(Hook):
    """Also times the steps. With `shown` off, it does nothing else."""

    priority = "LOWEST"

    def __init__(self, shown: bool) -> None:
        self.shown = shown and is_main_process()
        self.bar: Any = None
        self.line = ""  # the last epoch's, until its validation has had a chance to add to it
        self.losses: list[torch.Tensor] = []
        self.seconds: list[float] = []
        self.epoch_start = self.step_start = 0.0

    def seconds_per_step(self, runner: Any) -> float:
        """The mean, with every wait for the loader. A median would skip those, since workers deliver in bursts."""
        loader = runner.train_dataloader
        # The first step is slow, and the workers meanwhile fill their queues for the next ones.
        warm_up = 1 + loader.num_workers * (loader.prefetch_factor or 0)
        return statistics.fmean(self.seconds[min(warm_up, len(self.seconds) // 2) :])

    def images_per_second(self, runner: Any) -> float | None:
        images = (runner.train_dataloader.batch_size or 0) * runner.world_size
        return images / self.seconds_per_step(runner) if self.seconds else None

    def before_train(self, runner: Any) -> None:
        hidden = None if self.shown else True  # None: hidden unless in a terminal
        self.bar = tqdm(
            None, "Training", runner.max_iters, False, unit="step", disable=hidden, initial=runner.iter, smoothing=0.05
        )

    def before_train_epoch(self, runner: Any) -> None:
        self._write_line()
        self.epoch_start = self.step_start = time.monotonic()

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        self.seconds.append(time.monotonic() - self.step_start)
        self.step_start += self.seconds[-1]
        self.losses.append(outputs["loss"].detach())
        self.bar.update()

    def after_train_epoch(self, runner: Any) -> None:
        if self.losses:
            loss = torch.stack(self.losses).mean().item()
            elapsed = tqdm.format_interval(time.monotonic() - self.epoch_start)
            self.line = f"Epoch {runner.epoch + 1}/{runner.max_epochs}  {elapsed}  loss {loss:.3f}"
        self.losses.clear()

    def after_val_epoch(self, runner: Any, metrics: Any = None) -> None:
        if self.line and "accuracy/top1" in (metrics or {}):
            name = {"val": "hold-out", "test": "test"}.get(scored_split(runner.val_dataloader) or "", "validation")
            self.line += f"  {name} top-1 {metrics['accuracy/top1']:.1f}"
        self._write_line()

    def close(self) -> None:
        self._write_line()
        if self.bar is not None:
            self.bar.close()

    def _write_line(self) -> None:
        if self.line and self.shown:
            with tqdm.external_write_mode():
                print(self.line, flush=True)
        self.line = ""
