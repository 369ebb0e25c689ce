"""Applies the settings that change a run's speed and memory, and not its result."""

from typing import Any

import torch
from mmengine.hooks import Hook
from mmpretrain.registry import HOOKS

from ...compat.recompute import recompute_in_training
from ...compat.runner import bare_model
from ..speed import blocks_of, compile_modules, reuse_freed_memory


@HOOKS.register_module()
class SpeedHook(Hook):
    """Keeps freed memory for the next step on the CPU, and sends batches to a GPU without waiting for it.

    Args:
        compile: Run `torch.compile` on the model's pieces.
        recompute: Compute the backbone's activations again in the backward pass, instead of storing them.
    """

    def __init__(self, compile: bool = False, recompute: bool = False) -> None:
        self.compile, self.recompute = compile, recompute
        self.device = torch.device("cpu")

    def before_train(self, runner: Any) -> None:
        model = bare_model(runner)
        self.device = next(model.parameters()).device
        if self.device.type == "cpu":
            reuse_freed_memory()
        if self.recompute:
            for block in blocks_of(model.backbone):
                recompute_in_training(block)
        if self.compile:
            compile_modules(model)

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        # MMPretrain 1.2's preprocessor would copy both, and wait for each copy.
        if self.device.type == "cuda" and torch.is_tensor(data_batch["inputs"]):
            data_batch["inputs"] = data_batch["inputs"].to(self.device, non_blocking=True)
            samples = [sample for sample in data_batch["data_samples"] if "gt_label" in sample]
            if samples:
                labels = torch.cat([sample.gt_label for sample in samples]).to(self.device, non_blocking=True)
                for sample, label in zip(samples, labels.split([len(s.gt_label) for s in samples]), strict=True):
                    sample.gt_label = label
