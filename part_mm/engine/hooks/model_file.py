"""Leaves `model.pth` at the end of a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from mmengine.dist import is_main_process
from mmengine.hooks import EMAHook, Hook
from mmpretrain.registry import HOOKS

from ...compat.distributed import from_the_first_process
from ...compat.runner import bare_model, validates
from ...datasets.groups.splits import Split
from ...datasets.wrapping import innermost, labelled_paths
from ...formats.model_file import MODEL_FILE, ModelCard, ModelFile
from ...photos.content import digests
from ...utils.extensions import extension
from ...utils.versions import is_ours
from .guard import scored_split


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
    """Keeps the run's curves, temperature and photographs, describes every checkpoint, and writes `model.pth`."""

    priority = "NORMAL"

    def __init__(self) -> None:
        self.history: list[dict[str, float]] = []
        self.losses: list[torch.Tensor] = []
        self.metrics: dict[str, float] = {}
        self.validated_at = -1
        self.card: ModelCard | None = None  # once the run has ended
        self.seen: set[str] = set()
        self.training_files: list[tuple[str, int, str]] = []  # name, label and digest, to hold a resumed run to

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        if is_ours(checkpoint):
            loaded = ModelFile.read_from(checkpoint, "The checkpoint")
            self.history, self.seen = loaded.card.history, set(loaded.card.seen or ())
            checkpoint["state_dict"] = {**loaded.state_for(bare_model(runner)), **checkpoint["state_dict"]}

    def before_train(self, runner: Any) -> None:
        self.history = self.history if runner.iter else []  # `load_from` takes the weights alone
        photos = labelled_paths(runner.train_dataloader.dataset)
        found = from_the_first_process(lambda: digests(path for path, _ in photos))
        self.training_files = [(Path(path).name, label, d) for (path, label), d in zip(photos, found, strict=True)]
        self.seen |= {*filter(None, found), *(getattr(bare_model(runner), "seen", None) or ())}

    def before_train_epoch(self, runner: Any) -> None:
        loop = runner.train_loop
        if runner.epoch >= max(1, loop.val_begin) and runner.epoch % loop.val_interval == 0:
            self._catch_up(runner)

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        self.losses.append(outputs["loss"].detach())

    def after_train_epoch(self, runner: Any) -> None:
        if self.losses:
            self.history.append({"epoch": runner.epoch + 1, "loss": torch.stack(self.losses).mean().item()})
        self.losses.clear()

    def after_val_epoch(self, runner: Any, metrics: Any = None) -> None:
        self.metrics = dict(metrics or {})
        if self.history:
            self.validated_at = runner.epoch
            if "accuracy/top1" in self.metrics:
                self.history[-1]["top1"] = self.metrics["accuracy/top1"]

    def before_save_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        self._card(runner, None).write_into(checkpoint, Path(runner.work_dir))
        checkpoint["training_files"] = self.training_files

    def after_train(self, runner: Any) -> None:
        self._catch_up(runner)
        held_out = validates(runner) and scored_split(runner.val_dataloader) == "val"
        self.card = card = self._card(runner, self.metrics.get("calibration/temperature") if held_out else None)
        for hook in runner.hooks:
            if hasattr(hook, "add_to_card") and is_main_process():
                hook.add_to_card(runner, card)
        is_for_use = held_out or not innermost(runner.cfg.train_dataloader.dataset).get("benchmark")
        add_memory = extension("add_memory") if is_for_use else None
        with averaged_weights(runner):
            self._save(runner, card)  # first, so that a run which is stopped in the next pass has its model
            if add_memory:
                add_memory(runner, card)
                self._save(runner, card)

    def _save(self, runner: Any, card: ModelCard) -> None:
        if is_main_process():
            ModelFile.of(bare_model(runner), card).save(Path(runner.work_dir, MODEL_FILE))

    def _catch_up(self, runner: Any) -> None:
        # A checkpoint is saved before its epoch's validation, so a resumed run has still to do it.
        if validates(runner) and self.validated_at != runner.epoch:
            runner.val_loop.run()

    def _card(self, runner: Any, temperature: float | None) -> ModelCard:
        dataset = runner.train_dataloader.dataset
        head = runner.cfg.model.get("head") or runner.cfg.model
        classes = dataset.metainfo.get("classes") or map(str, range(head.num_classes))
        split = getattr(innermost(dataset), "saved_split", Split())
        known = dict(temperature=temperature, history=self.history, split=split, seen=sorted(self.seen))
        return ModelCard.of(runner.cfg, classes, **known)
