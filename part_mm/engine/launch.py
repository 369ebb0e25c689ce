"""What training and testing share: the runner, and the line that ends a run."""

import io
import logging
import re
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.registry import RUNNERS
from mmengine.runner import Runner

from ..compat.devices import usable_device
from ..compat.distributed import start_processes
from ..compat.runner import is_no_false_alarm, logging_in_utf_8
from ..formats.model_file import ModelCard
from ..utils.errors import PartError
from ..utils.extensions import extension

_CHATTER = re.compile(r"^paramwise_options|^Exp name")
_STOCK_HOOKS = ("runtime_info", "timer", "sampler_seed", "logger", "param_scheduler", "checkpoint")
_runs = count()


@dataclass
class Outcome:
    checkpoint: Path
    split: str | None  # that was scored
    metrics: dict[str, Any]
    grouped: tuple[str, float] | None = None  # the name and top-1 of the figure that leads, where this split flatters

    @property
    def top1(self) -> float | None:
        return self.metrics.get("accuracy/top1")

    def __str__(self) -> str:
        if self.top1 is None:
            return f"{self.checkpoint}  not scored"
        name = "hold-out" if self.split == "val" else "test"
        if self.grouped:
            leading = f"{self.grouped[0]} top-1: {self.grouped[1]:.1f}"
            return f"{self.checkpoint}  {leading}, though {self.top1:.1f} on the split that cuts through bursts"
        return f"{self.checkpoint}  {name} top-1: {self.top1:.1f}"


def with_grouped_figure(outcome: Outcome, card: ModelCard | None, runner: Runner) -> Outcome:
    """Says so if the scored split cuts through training's bursts, which the workbench found as the model was made."""
    find = extension("figure_that_leads") if card and card.split.in_bursts else None
    if find is None or outcome.top1 is None:
        return outcome
    return replace(outcome, grouped=find(card, runner.test_dataloader.dataset, outcome.top1))


def start_on(device: str | None, launcher: str, cfg: Config, overrides: dict[str, Any] | None) -> torch.device:
    """Choose the device, and join the other processes."""
    chosen, settings = usable_device(device, mps=launcher == "none"), Config(dict(env_cfg=cfg.get("env_cfg", {})))
    settings.merge_from_dict({key: value for key, value in (overrides or {}).items() if key.startswith("env_cfg")})
    start_processes(launcher, settings.env_cfg.get("dist_cfg", {}), chosen)
    return chosen


def build_runner(cfg: Config, verbose: bool = True) -> Runner:
    """MMPretrain's runner. Its log goes to a file and, if `verbose`, to the screen less the pages of its config."""
    # Unformatted, or mmengine would run yapf over it for every checkpoint.
    cfg = Config(cfg.to_dict(), filename=cfg.filename, format_python_code=False)
    screen, hidden = sys.stdout, io.StringIO()
    # mmengine accepts None for its own default hooks only.
    cfg.default_hooks = {k: v for k, v in cfg.get("default_hooks", {}).items() if v or k in _STOCK_HOOKS}
    if earlier := next(_runs):  # Two runs of one process and second would share a logger.
        cfg.setdefault("experiment_name", f"run{earlier + 1}")
    try:
        with redirect_stdout(hidden), logging_in_utf_8():
            runner = RUNNERS.build(cfg) if "runner_type" in cfg else Runner.from_cfg(cfg)
    except (TypeError, KeyError, AssertionError) as error:
        raise PartError(f"The config has a key or type that cannot be built: {error}") from error
    runner.logger.addFilter(is_no_false_alarm)
    for handler in runner.logger.handlers:
        if isinstance(handler, logging.StreamHandler) and handler.stream is hidden:
            handler.setStream(screen)
            handler.setLevel(max(handler.level, logging.NOTSET if verbose else logging.WARNING))
            handler.addFilter(lambda record: not _CHATTER.search(record.getMessage()))
    runner.logger.info(f"The full config and the log are in {runner.log_dir}")
    return runner
