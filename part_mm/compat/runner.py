"""What mmengine 0.10's `Runner` knows but keeps private, and what it gets wrong about a run."""

import logging
import re
from contextlib import AbstractContextManager
from typing import Any

from mmengine.model import is_model_wrapper

from .patching import replaced

# Said as warnings on every healthy run: two deprecations within mmengine itself, and a line for each frozen tensor.
_FALSE_ALARM = re.compile(r'^"(FileClient|HardDiskBackend)"|requires_grad=False$')


def bare_model(runner: Any) -> Any:
    """The classifier, out of any wrapper for several processes or test-time augmentation."""
    model = runner.model.module if is_model_wrapper(runner.model) else runner.model
    return getattr(model, "module", model)


def asked_to_resume(runner: Any) -> bool:
    """By the config. A program may also call `Runner.resume`: then only `runner.iter` shows it, afterwards."""
    return bool(runner._resume)


def resumes_from_latest(runner: Any) -> bool:
    return asked_to_resume(runner) and runner._load_from is None


def validates(runner: Any) -> bool:
    return runner._val_loop is not None


def can_test(runner: Any) -> bool:
    return runner._test_loop is not None


def is_testing(runner: Any) -> bool:
    return not isinstance(runner._test_loop, dict | None)


def ranks_share_a_seed(runner: Any) -> bool:
    return not runner._randomness_cfg.get("diff_rank_seed")


def keep_loaded_weights(runner: Any) -> None:
    """`Runner.train` initialises the model even after `Runner.resume`, which would undo the loading."""
    model = bare_model(runner)
    if not getattr(model, "is_init", True):
        model.init_cfg = None
        for module in model.children():
            module.is_init = True


def declare_batch_size(loader: Any) -> None:
    """torch leaves it None beside a batch sampler, and MMPretrain 1.2's `PreciseBNHook` multiplies by it."""
    if loader.batch_size is None:
        vars(loader)["batch_size"] = getattr(loader.batch_sampler, "batch_size", None)


def is_no_false_alarm(record: logging.LogRecord) -> bool:
    """A filter for the run's logger."""
    return not _FALSE_ALARM.search(record.getMessage())


class _Utf8FileHandler(logging.FileHandler):
    def __init__(self, filename: str, mode: str = "a", **_: Any) -> None:
        super().__init__(filename, mode, "utf-8", errors="backslashreplace")


def logging_in_utf_8() -> AbstractContextManager:
    """Build a runner within this. Its log file would take the locale's encoding, which may lack a name's letters."""
    return replaced(logging, "FileHandler", _Utf8FileHandler)


def gather_without_files(evaluator: Any) -> None:
    """By default, metrics pass between processes through a folder, which machines may not share."""
    for metric in getattr(evaluator, "metrics", ()):
        if metric.collect_dir is None:
            metric.collect_device = "gpu"  # its name for the process group, of any backend
