"""The options of `train` and `test`. This needs no torch, so that the command line's help is quick."""

import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, Literal

from ..utils.nested import flattened
from ..utils.options import NumberFormat


@dataclass(kw_only=True)
class RunOptions:
    """What `train` and `test` share.

    Args:
        size: The side of the model's input, in pixels.
        work_dir: Where logs and models go.
        cfg_options: Keys of the config to override.
        amp: Use mixed precision. The shipped configs train with it already.
        no_pin_memory: Do not pin the loaders' memory.
        launcher: Set by the launch scripts.
        verbose: Show mmengine's log, which otherwise goes to its file alone.
        device: Such as cpu or cuda:0. The default is a GPU if there is one.
        reading: How the data are read, such as `layout`. See docs/layouts.md.
    """

    size: int | None = None
    work_dir: str | Path | None = None
    cfg_options: dict[str, Any] | None = None
    amp: bool = False
    no_pin_memory: bool = False
    launcher: Literal["none", "pytorch", "slurm", "mpi"] = "none"
    verbose: bool = False
    device: str | None = None
    reading: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, Path):  # A config holds text.
                setattr(self, name, os.fspath(value))

    def overrides(self, key: str) -> bool:
        """Whether --cfg-options set that dotted key."""
        return key in flattened(self.cfg_options or {})


@dataclass
class TrainOptions(RunOptions):
    """The options of `train`.

    Args:
        config: A file or a shipped name. The default is the recipe for your own photographs.
        data_root: A benchmark, class folders or a label table.
        pretrained: The weights to start from: hf://REPO, a file such as an earlier model.pth, or none.
        epochs: The length of the run. The schedule stretches with it.
        batch_size: The images in a step, over all processes.
        seed: The seed of the weights, the order and the augmentation.
        holdout: The share of the training images to validate on, where there is no val split.
        tune: Score on a hold-out (the paper's 10%), and leave the test split alone.
        skip_unreadable: Train without the images that cannot be read.
        dtype: The number format. The default is the fastest that the device has.
        compile: Run torch.compile on the model. It takes minutes, so it is for long runs.
        low_memory: Compute the backbone's activations again instead of storing them.
        resume: Go on from the latest checkpoint, or from the file that is given.
        no_validate: Do not evaluate during training.
        auto_scale_lr: Scale the learning rate with the global batch.
        no_persistent_workers: Start the loaders' workers anew in each epoch.
    """

    config: str | Path | None = None
    data_root: str | Path | None = None
    _: KW_ONLY
    pretrained: str | Path | None = None
    epochs: int | None = None
    batch_size: int | None = None
    seed: int | None = None
    holdout: float | None = None
    tune: bool = False
    skip_unreadable: bool = False
    dtype: NumberFormat | None = None
    compile: bool = False
    low_memory: bool = False
    resume: bool | str | Path | None = None
    no_validate: bool = False
    auto_scale_lr: bool = False
    no_persistent_workers: bool = False


@dataclass
class EvaluateOptions(RunOptions):
    """The options of `test`.

    Args:
        checkpoint: A model.pth or an epoch_N.pth.
        data_root: A benchmark, class folders or a label table.
        config: A file or a shipped name. By default, the checkpoint describes itself.
        split: What to score. val is the checkpoint's hold-out.
        part_metrics: Also score the parts against CUB's boxes and keypoints.
        out: A file for the predictions (.pkl) or the metrics.
        out_item: What that file gets. The default is pred, the predictions.
        tta: Average over each image and its mirror.
        show_dir: A folder for pictures of the predictions.
        show: Show the predictions in a window.
        interval: Draw one image in so many.
        wait_time: How many seconds each window stays.
    """

    checkpoint: str | Path
    data_root: str | Path | None = None
    _: KW_ONLY
    config: str | Path | None = None
    split: Literal["val", "test"] | None = None
    part_metrics: bool = False
    out: str | Path | None = None
    out_item: Literal["metrics", "pred"] | None = None
    tta: bool = False
    show_dir: str | Path | None = None
    show: bool = False
    interval: int = 1
    wait_time: float = 2
