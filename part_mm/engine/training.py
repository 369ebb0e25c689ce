"""Runs a plan, and leaves `model.pth`. This is where training first touches the disk."""

from contextlib import nullcontext
from pathlib import Path

import torch
from mmengine.config import Config
from mmengine.dist import get_world_size, is_main_process
from mmengine.runner import Runner

from ..compat.checkpoints import ignoring_logs, with_builtin_types
from ..compat.devices import describe, running_on
from ..compat.distributed import from_the_first_process, once_on_each_machine, print_once
from ..compat.runner import can_test, validates
from ..datasets.groups.splits import Split
from ..datasets.wrapping import innermost
from ..evaluation.metrics import Correctness
from ..formats.model_file import MODEL_FILE
from ..formats.results import RESULT_FILE, Result
from ..utils.errors import Interrupted, PartError
from ..utils.extensions import required_extension
from ..utils.folders import make_folder, occupying
from ..utils.nested import listed
from ..utils.versions import PLAN_FORMAT
from . import settings, work_dirs
from .hooks.checkpoint import latest_checkpoint
from .hooks.guard import scored_split
from .hooks.model_file import ModelFileHook
from .hooks.progress import ProgressHook
from .launch import Outcome, build_runner, start_on, with_grouped_figure
from .options import TrainOptions
from .plan import SPLIT_FILE, Plan, plan_training


def make_plan(options: TrainOptions) -> tuple[Plan, torch.device]:
    """The same plan on every process."""
    if options.config:
        base = settings.load_config(options.config)
    else:
        base = required_extension("default_recipe", "Training without a config")(options.pretrained)
    device = start_on(options.device, options.launcher, base, options.cfg_options)
    return from_the_first_process(lambda: plan_training(base, options, device, get_world_size())), device


def train(options: TrainOptions) -> Outcome:
    plan, device = make_plan(options)
    print_once(plan)
    folder, is_new = from_the_first_process(lambda: make_folder(plan.work_dir, plan.numbered))
    print_once(f"Folder: {folder}")
    with occupying(folder, is_new) if is_main_process() else nullcontext(), running_on(device):
        runner = build_runner(set_up(plan, folder), options.verbose)
        progress = ProgressHook(shown=not options.verbose)
        runner.register_hook(progress)
        each = Correctness()
        if validates(runner):
            runner.val_evaluator.metrics.append(each)
        try:
            with ignoring_logs():  # for a config's `load_from`
                runner.train()
        except KeyboardInterrupt:
            raise Interrupted(_how_to_go_on(folder)) from None
        except Exception as error:
            error.had_started = bool(progress.seconds)  # type: ignore[attr-defined]  # Its log is then worth keeping.
            raise
        finally:
            progress.close()
        keeper = next((hook for hook in runner.hooks if isinstance(hook, ModelFileHook)), None)
        outcome = _score(runner, each, keeper.metrics if keeper else {})
        for remark in each.remarks(outcome.top1, runner.train_dataloader.dataset.metainfo.get("classes") or ()):
            print_once(remark)
        outcome = with_grouped_figure(outcome, keeper.card if keeper else None, runner)
        if is_main_process():
            figures = with_builtin_types(outcome.metrics, tensors=True)
            speed = describe(device), progress.images_per_second(runner)
            Result(outcome.top1, outcome.split, figures, each.correct, each.scored, *speed).save(folder / RESULT_FILE)
    return outcome


def set_up(plan: Plan, folder: Path) -> Config:
    cfg = plan.config(folder)

    def write() -> None:
        if cfg.resume and not Path(cfg.load_from).is_file():
            raise PartError(f"{cfg.load_from} is not on every machine. Copy it, or share the work directory.")
        if plan.split != Split():
            plan.split.save(folder / SPLIT_FILE)
        record = dict(data_root=str(plan.data_root), lines=plan.lines)
        PLAN_FORMAT.write(folder / work_dirs.PLAN_FILE, record, shared=True)

    once_on_each_machine(write)
    return cfg


def _score(runner: Runner, each: Correctness, last_validation: dict[str, float]) -> Outcome:
    checkpoint = Path(runner.cfg.work_dir, MODEL_FILE)
    splits = getattr(getattr(innermost(runner.train_dataloader.dataset), "catalog", None), "splits", ["test"])
    if not can_test(runner) or not {"val", "test"} & set(splits):
        return Outcome(checkpoint, None, {})
    split = scored_split(runner.test_dataloader) or "test"
    if last_validation and scored_split(runner.val_dataloader) == split and _same_scoring(runner.cfg):
        return Outcome(checkpoint, split, last_validation)
    runner.test_evaluator.metrics.append(each)
    # Not `runner.test()`, which would start the hooks afresh and lose an EMA.
    return Outcome(checkpoint, split, runner.test_loop.run())


def _same_scoring(cfg: Config) -> bool:
    """Whether the last validation has given all that a test would."""
    pipelines = [innermost(loader.dataset).get("pipeline") for loader in (cfg.val_dataloader, cfg.test_dataloader)]
    return pipelines[0] == pipelines[1] and all(m in listed(cfg.val_evaluator) for m in listed(cfg.test_evaluator))


def _how_to_go_on(folder: Path) -> str:
    if latest := latest_checkpoint(folder):
        return f"Interrupted. To go on from {latest}, run the same command with --resume."
    return "Interrupted before the first checkpoint. To start again, run the same command."
