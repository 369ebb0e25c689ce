"""Leaves `model.pth` at the end of a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmengine.dist import is_main_process
from mmengine.hooks import EMAHook, Hook
from mmpretrain.registry import HOOKS

from ..compat.checkpoints import weights_of, write_checkpoint
from ..datasets.splits import Split
from .card import ModelCard
from .guards import bare_model
from .margins import MarginHook

MODEL_FILE = "model.pth"
_FINDER = ("head.parts.embed.", "head.parts.discovery.")


def write_model_file(model: Any, card: ModelCard, path: Path) -> None:
    """Save the inference weights and, apart from them, the few that `explain` needs to find parts."""
    state = {key: value.cpu() for key, value in model.state_dict().items()}
    checkpoint = {"state_dict": state, "part_finder": {}}
    if not getattr(model.head, "needs_parts", False):
        checkpoint["state_dict"] = {key: value for key, value in state.items() if not key.startswith("head.parts.")}
        checkpoint["part_finder"] = {key: value for key, value in state.items() if key.startswith(_FINDER)}
    card.write_into(checkpoint)
    write_checkpoint(checkpoint, path)


def load_weights(model: Any, checkpoint: dict[str, Any]) -> None:
    """Load a checkpoint whole, with what finds parts where the model has a place for it."""
    model.load_state_dict(weights_of(checkpoint))
    if checkpoint.get("part_finder") and getattr(model.head, "parts", None) is not None:
        model.load_state_dict({**model.state_dict(), **checkpoint["part_finder"]})


@contextmanager
def averaged_weights(runner: Any) -> Iterator[None]:
    """Swap in the weights of the run's `EMAHook`, if it has one."""
    averages = [hook for hook in runner.hooks if isinstance(hook, EMAHook)]
    for hook in averages:
        hook.before_val_epoch(runner)
    yield
    for hook in averages:
        hook.after_val_epoch(runner)


@HOOKS.register_module()
class ModelFileHook(Hook):
    """Keeps the run's curves and temperature, describes every checkpoint, and writes `model.pth`."""

    priority = "NORMAL"

    def __init__(self) -> None:
        self.history: list[dict[str, float]] = []
        self.losses: list[float] = []
        self.metrics: dict[str, float] = {}
        self.validated_at = -1

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        if runner._resume:
            self.history = checkpoint.get("history", [])

    def before_train_epoch(self, runner: Any) -> None:
        loop = runner.train_loop
        if runner.epoch >= max(1, loop.val_begin) and runner.epoch % loop.val_interval == 0:
            self._catch_up(runner)

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        self.losses.append(outputs["loss"].item())

    def after_train_epoch(self, runner: Any) -> None:
        self.history.append({"epoch": runner.epoch + 1, "loss": sum(self.losses) / len(self.losses)})
        self.losses.clear()

    def after_val_epoch(self, runner: Any, metrics: Any = None) -> None:
        self.metrics = dict(metrics or {})
        if self.history:
            self.validated_at = runner.epoch
            if "accuracy/top1" in self.metrics:
                self.history[-1]["top1"] = self.metrics["accuracy/top1"]

    def before_save_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        self._card(runner, None).write_into(checkpoint)

    def after_train(self, runner: Any) -> None:
        self._catch_up(runner)
        if not is_main_process():
            return
        held_out = runner._val_loop is not None and getattr(runner.val_dataloader.dataset, "split", "") == "val"
        card = self._card(runner, self.metrics.get("calibration/temperature") if held_out else None)
        for hook in runner.hooks:
            if isinstance(hook, MarginHook):
                card.doubts = hook.doubts(runner.train_dataloader.dataset)
        with averaged_weights(runner):
            write_model_file(bare_model(runner), card, Path(runner.work_dir, MODEL_FILE))

    def _catch_up(self, runner: Any) -> None:
        # A checkpoint is saved before its epoch's validation, so a resumed run has still to do it.
        if runner._val_loop is not None and self.validated_at != runner.epoch:
            runner.val_loop.run()

    def _card(self, runner: Any, temperature: float | None) -> ModelCard:
        dataset = runner.train_dataloader.dataset
        classes = dataset.metainfo.get("classes") or [str(i) for i in range(bare_model(runner).head.num_classes)]
        split = getattr(dataset, "saved_split", Split())
        return ModelCard.of(runner.cfg, classes, temperature=temperature, history=self.history, split=split)
