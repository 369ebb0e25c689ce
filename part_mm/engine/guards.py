"""Stops a run that would otherwise go wrong in silence. As a hook, it guards MMPretrain's own scripts too."""

import math
import re
from typing import Any

from mmengine.hooks import CheckpointHook, Hook
from mmengine.model import is_model_wrapper
from mmpretrain.registry import HOOKS

from ..errors import PartError, some_of

PAPER_RATE = 8e-4
# timm's tag, and the hashes in torchvision's file names.
_V1_WEIGHTS = re.compile(r"\.tv_in1k|resnet(50-(0676ba61|19c8e357)|101-(63fe2227|5d3b4d8f))")


def bare_model(runner: Any) -> Any:
    """The classifier, out of any wrapper for several processes or test-time augmentation."""
    model = runner.model.module if is_model_wrapper(runner.model) else runner.model
    return getattr(model, "module", model)


def require_same_classes(theirs: Any, ours: Any) -> None:
    if theirs is not None and ours is not None and list(theirs) != list(ours):
        apart = [f"{a!r} is now {b!r}" for a, b in zip(theirs, ours, strict=False) if a != b]
        raise PartError(
            f"The checkpoint's {len(theirs)} classes are not the data's {len(ours)} "
            f"({some_of(apart) or 'the rest match'}). "
            "Use the data that it was trained on, or start a new run from it with --pretrained."
        )


@HOOKS.register_module()
class GuardHook(Hook):
    priority = "VERY_HIGH"

    def before_train(self, runner: Any) -> None:
        loader = runner.train_dataloader
        self._check_class_count(runner, loader.dataset)
        self._check_rate(runner)
        chooses_best = any(isinstance(hook, CheckpointHook) and hook.save_best for hook in runner.hooks)
        if (
            chooses_best
            and runner._val_loop is not None
            and getattr(runner.val_dataloader.dataset, "split", "") == "test"
        ):
            raise PartError(
                "save_best would choose a checkpoint on the test split. Add --holdout 0.1, or use the last epoch."
            )
        each = getattr(loader.batch_sampler, "batch_size", 1)
        total = each * runner.world_size
        runner.logger.info(
            f"Global batch {total} ({runner.world_size} x {each}), {len(loader)} steps an epoch, "
            f"{runner.max_epochs} epochs, {getattr(runner.optim_wrapper, 'dtype', 'default precision')}"
        )
        if total != runner.cfg.get("global_batch_size", total):
            runner.logger.warning(
                f"The global batch is {total}, not the recipe's {runner.cfg.global_batch_size}: "
                "this is another experiment."
            )

    def before_test(self, runner: Any) -> None:
        self._check_class_count(runner, runner.test_dataloader.dataset)

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        # A test or a resumed run must mean the same by each label; a run that starts afresh need not.
        if runner._resume or not isinstance(runner._test_loop, dict | type(None)):
            loader = runner.train_dataloader if runner._resume else runner.test_dataloader
            theirs = checkpoint.get("meta", {}).get("dataset_meta", {}).get("classes")
            if "format_version" in checkpoint:
                require_same_classes(theirs, loader.dataset.metainfo.get("classes"))

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if not math.isfinite(loss := outputs["loss"].item()):
            raise PartError(
                f"The loss became {loss} at epoch {runner.epoch + 1}, step {batch_idx + 1}. "
                "The last checkpoint is intact. Lower the learning rate, or train with --precision float32."
            )

    def _check_class_count(self, runner: Any, dataset: Any) -> None:
        classes, outputs = (
            dataset.metainfo.get("classes"),
            getattr(bare_model(runner).head, "num_classes", None),
        )
        if classes and outputs and len(classes) != outputs:
            raise PartError(
                f"The data have {len(classes)} classes, but model.head.num_classes is {outputs}. Make them equal."
            )

    def _check_rate(self, runner: Any) -> None:
        optimizer = runner.cfg.get("optim_wrapper", {}).get("optimizer", {})
        if optimizer.get("type") != "SGD" or optimizer.get("lr") != PAPER_RATE:
            return
        weights = (runner.cfg.model.get("init_cfg") or {}).get("checkpoint") or "a random start"
        if not _V1_WEIGHTS.search(str(weights)):
            runner.logger.warning(
                f"The paper's rate (SGD at {PAPER_RATE}) suits torchvision's V1 weights, such as "
                f"hf://timm/resnet50.tv_in1k. From {weights} it may learn far too slowly: "
                "see the AdamW settings of part_r50_cub_quick."
            )
