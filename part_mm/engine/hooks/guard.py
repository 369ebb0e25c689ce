"""Stops a run that would otherwise go wrong in silence. As a hook, it guards MMPretrain's own scripts too."""

import math
from typing import Any

import torch
from mmengine.hooks import CheckpointHook, Hook
from mmpretrain.registry import HOOKS
from torch.nn.modules.batchnorm import _BatchNorm

from ...compat.runner import (
    asked_to_resume,
    bare_model,
    declare_batch_size,
    gather_without_files,
    is_no_false_alarm,
    is_testing,
    validates,
)
from ...compat.sync_norm import is_synchronised
from ...datasets.catalog import require_same_classes
from ...datasets.sampler import CLASSES_IN_A_BATCH
from ...datasets.wrapping import innermost
from ...evaluation.metrics import Calibration
from ...formats.agreement import require_same_model
from ...formats.model_file import ModelFile
from ...formats.preprocessing import Preprocessing
from ...models.configs import has_normalisation, starting_weights, timm_normalisation
from ...models.families import PAPER_RATE, suits_the_papers_rate
from ...utils.errors import PartError
from ...utils.versions import is_ours
from .logged_values import is_logging_step


@HOOKS.register_module()
class GuardHook(Hook):
    priority = "VERY_HIGH"

    def __init__(self) -> None:
        self.unchecked: list[torch.Tensor] = []  # the last steps' losses

    def before_run(self, runner: Any) -> None:
        runner.logger.addFilter(is_no_false_alarm)

    def before_train(self, runner: Any) -> None:
        loader = runner.train_dataloader
        declare_batch_size(loader)
        self._check_class_count(runner, loader.dataset)
        self._check_batch(runner)
        self._check_rate(runner)
        self._check_normalisation(runner)
        chooses_best = any(isinstance(hook, CheckpointHook) and hook.save_best for hook in runner.hooks)
        if chooses_best and validates(runner) and scored_split(runner.val_dataloader) == "test":
            raise PartError(
                "save_best would choose a checkpoint on the test split. Add --holdout 0.1, or use the last epoch."
            )
        total = (loader.batch_size or 1) * runner.world_size
        runner.logger.info(
            f"Global batch {total} ({runner.world_size} x {loader.batch_size}), steps an epoch {len(loader)}, "
            f"epochs {runner.max_epochs}, {getattr(runner.optim_wrapper, 'dtype', 'default precision')}"
        )
        if total != runner.cfg.get("global_batch_size", total):
            runner.logger.info(
                f"The global batch is {total}, not the recipe's {runner.cfg.global_batch_size}: "
                "this is another experiment."
            )

    def before_test(self, runner: Any) -> None:
        self._check_class_count(runner, runner.test_dataloader.dataset)

    def before_val_epoch(self, runner: Any) -> None:
        _prepare_evaluator(runner.val_evaluator, runner.val_dataloader)

    def before_test_epoch(self, runner: Any) -> None:
        _prepare_evaluator(runner.test_evaluator, runner.test_dataloader)

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        # A test or a resumed run must mean the same by each label; a run that starts afresh need not.
        if is_ours(checkpoint) and (asked_to_resume(runner) or is_testing(runner)):
            loader = runner.train_dataloader if asked_to_resume(runner) else runner.test_dataloader
            theirs = checkpoint.get("meta", {}).get("dataset_meta", {}).get("classes")
            require_same_classes(theirs, loader.dataset.metainfo.get("classes"))
        if is_ours(checkpoint) and is_testing(runner):
            _require_tested_as_trained(runner.cfg, ModelFile.read_from(checkpoint, "The checkpoint"))

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        self.unchecked.append(outputs["loss"].detach())
        if self.unchecked[0].is_cpu or is_logging_step(runner, batch_idx):  # Reading a value waits for a GPU.
            losses, self.unchecked = torch.stack(self.unchecked).tolist(), []
            for step, loss in enumerate(losses, batch_idx + 2 - len(losses)):
                if not math.isfinite(loss):
                    raise PartError(
                        f"The loss became {loss} at epoch {runner.epoch + 1}, step {step}. "
                        "The last checkpoint is intact. Lower the learning rate, or train with --dtype float32."
                    )

    def _check_class_count(self, runner: Any, dataset: Any) -> None:
        classes = dataset.metainfo.get("classes")
        outputs = getattr(getattr(bare_model(runner), "head", None), "num_classes", runner.cfg.model.get("num_classes"))
        if classes and outputs and len(classes) != outputs:
            raise PartError(
                f"The data have {len(classes)} classes, but the model's num_classes is {outputs}. Make them equal."
            )

    def _check_batch(self, runner: Any) -> None:
        """BatchNorm takes away what the images of its batch share, which in a batch of one group is the class."""
        norms = [module for module in bare_model(runner).modules() if isinstance(module, _BatchNorm)]
        together = runner.world_size if all(map(is_synchronised, norms)) else 1
        group = getattr(runner.train_dataloader.batch_sampler, "images_per_class", None)
        images = (runner.train_dataloader.batch_size or 0) * together
        if norms and group and images == group:
            fits = CLASSES_IN_A_BATCH * group * runner.world_size // together
            raise PartError(
                f"BatchNorm would see {images} images of one class at a time, and the model would learn nothing. "
                f"Use a global batch of {fits}, or train_dataloader.batch_sampler.images_per_class=None."
            )

    def _check_rate(self, runner: Any) -> None:
        optimizer = runner.cfg.get("optim_wrapper", {}).get("optimizer", {})
        if optimizer.get("type") != "SGD" or optimizer.get("lr") != PAPER_RATE:
            return
        weights = starting_weights({"model": runner.cfg.model}) or runner.cfg.get("load_from") or "a random start"
        if not suits_the_papers_rate(weights):
            runner.logger.warning(
                f"The paper's rate (SGD at {PAPER_RATE}) suits torchvision's V1 weights, such as "
                f"hf://timm/resnet50.tv_in1k. From {weights} it may learn far too slowly: "
                "see the AdamW settings in configs/modern/."
            )

    def _check_normalisation(self, runner: Any) -> None:
        expected = None if runner.iter else timm_normalisation(runner.cfg)
        if expected and not has_normalisation(runner.cfg, *expected):
            raise PartError(
                f"The weights {starting_weights(runner.cfg)} expect another normalisation. Set data_preprocessor to "
                f"mean={expected[0]}, std={expected[1]} and to_rgb=True."
            )


def _prepare_evaluator(evaluator: Any, loader: Any) -> None:
    gather_without_files(evaluator)
    if scored_split(loader) == "test":  # as in validation without a hold-out. A test split calibrates nothing.
        evaluator.metrics = [metric for metric in evaluator.metrics if not isinstance(metric, Calibration)]


def _require_tested_as_trained(cfg: Any, stored: ModelFile) -> None:
    """For MMPretrain's own script. Ours takes the size from the checkpoint."""
    config = cfg.to_dict()
    trained, tested = stored.card.preprocessing, Preprocessing.of(config)
    if trained and tested and trained.crop != tested.crop:
        raise PartError(
            f"The checkpoint was trained at {trained.crop} px, and this config tests at {tested.crop}. Use the config "
            "that is saved beside it, or `part-mm test`, whose --size asks for another size on purpose."
        )
    require_same_model(stored, config, cfg.get("load_from") or "The checkpoint")


def scored_split(loader: Any) -> str | None:
    """ "val" for a hold-out or a val split, "test" for a test split, and None where the data set does not say."""
    return getattr(innermost(loader.dataset), "split", None)
