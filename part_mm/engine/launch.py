"""What training and testing share: the runner, and the line that ends a run."""

import io
import logging
import re
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from mmengine.config import Config
from mmengine.dist import broadcast_object_list, is_main_process
from mmengine.registry import RUNNERS
from mmengine.runner import Runner

from ..errors import PartError

T = TypeVar("T")
_CHATTER = re.compile(r"^paramwise_options|^Exp name|requires_grad=False$|FileClient|HardDiskBackend")
_STOCK_HOOKS = ("runtime_info", "timer", "sampler_seed", "logger", "param_scheduler", "checkpoint")
_runs = count()


@dataclass
class Outcome:
    checkpoint: Path
    split: str | None  # that was scored
    metrics: dict[str, Any]

    @property
    def top1(self) -> float | None:
        return self.metrics.get("accuracy/top1")

    def __str__(self) -> str:
        if self.top1 is None:
            return f"{self.checkpoint}  not scored"
        return f"{self.checkpoint}  {'hold-out' if self.split == 'val' else 'test'} top-1: {self.top1:.1f}"


def say(message: object) -> None:
    if is_main_process():
        print(message, flush=True)


def decided_once(decide: Callable[[], T]) -> T:
    """Run `decide` on the first process, and give every process its result or its error."""
    box: list[Any] = [None]
    if is_main_process():
        try:
            box = [decide()]
        except PartError as error:
            box = [error]
    broadcast_object_list(box)
    if isinstance(box[0], PartError):
        raise box[0]
    return box[0]


def build_runner(cfg: Config) -> Runner:
    """MMPretrain's runner. Its pages of environment and config go to the log file, not to the screen."""
    # Unformatted, or mmengine would run yapf over it for every checkpoint.
    cfg = Config(cfg.to_dict(), filename=cfg.filename, format_python_code=False)
    screen, hidden = sys.stdout, io.StringIO()
    # mmengine accepts None for its own default hooks only.
    cfg.default_hooks = {k: v for k, v in cfg.get("default_hooks", {}).items() if v or k in _STOCK_HOOKS}
    if earlier := next(_runs):  # Two runs of one process and second would share a logger.
        cfg.setdefault("experiment_name", f"run{earlier + 1}")
    try:
        with redirect_stdout(hidden):
            runner = RUNNERS.build(cfg) if "runner_type" in cfg else Runner.from_cfg(cfg)
    except (TypeError, KeyError) as error:
        raise PartError(f"The config has a key or type that cannot be built: {error}") from error
    for handler in runner.logger.handlers:
        if isinstance(handler, logging.StreamHandler) and handler.stream is hidden:
            handler.setStream(screen)
            handler.addFilter(lambda record: not _CHATTER.search(record.getMessage()))
    runner.logger.info(f"The full config and the log are in {runner.log_dir}")
    return runner
