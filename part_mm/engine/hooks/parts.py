"""Hooks that watch part discovery. They read what the loss left on the batch's samples, and change nothing."""

import math
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmpretrain.registry import HOOKS
from torch import Tensor

from ...compat.runner import bare_model
from ...layers.discoveries import PartDiscovery, ReleasedDiscovery
from ...layers.discovery import mask_overlap
from ...models.building import parts_of
from ...photos.drawing import contact_sheet, draw_parts
from ...photos.images import fit_within
from .logged_values import is_logging_step

_CLEARLY_ABOVE_CHANCE = 0.2  # as a `share_learned`


def samples_with_parts(data_batch: Any) -> list[Any]:
    return [sample for sample in data_batch["data_samples"] if "part_masks" in sample]


def share_learned(logits: Tensor, labels: Tensor) -> Tensor:
    """How much of chance's cross-entropy the logits (B,P,K) have shed: 0 at chance, and 1 when sure and right."""
    _, num_parts, num_classes = logits.shape
    loss = F.cross_entropy(logits.float().mT, labels[:, None].expand(-1, num_parts))
    return 1 - loss / math.log(num_classes)


class PartStatistics(NamedTuple):
    area: float  # a part's share of the grid
    overlap: float  # the mean IoU of two parts
    fallback: float  # the share of images for which no walk kept enough parts
    learned: float  # `share_learned` of the parts' classifiers
    global_learned: float  # and of the global one


@HOOKS.register_module()
class PartStatisticsHook(Hook):
    """Logs `PartStatistics`, and warns about an epoch of bad parts and about part classifiers that do not learn.

    Args:
        min_learned: From the middle of the run on, the parts' classifiers should have learned this share of what
            the global one has. Below it, they send the backbone almost no gradient.
    """

    def __init__(
        self, interval: int = 5, max_overlap: float = 0.8, max_area: float = 0.9, min_learned: float = 0.2
    ) -> None:
        self.interval, self.max_overlap, self.max_area = interval, max_overlap, max_area
        self.min_learned = min_learned
        self.seen: list[PartStatistics] = []
        self.pending: list[Tensor] = []  # still on the device
        self.warned_of_classifiers = False

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if batch_idx % self.interval == 0 and (samples := samples_with_parts(data_batch)):
            self.pending.append(_measure(samples))
        if self.pending and is_logging_step(runner, batch_idx):
            for values in torch.stack(self.pending).tolist():
                statistics = PartStatistics(*values)
                self.seen.append(statistics)
                for name in "area", "overlap", "fallback", "learned":
                    runner.message_hub.update_scalar(f"train/part_{name}", getattr(statistics, name))
            self.pending.clear()

    def after_train_epoch(self, runner: Any) -> None:
        if not self.seen:
            return
        epoch_means = PartStatistics(*torch.tensor(self.seen).mean(0).tolist())
        self.seen.clear()
        self._check_masks(runner, epoch_means)
        self._check_classifiers(runner, epoch_means)

    def _check_masks(self, runner: Any, means: PartStatistics) -> None:
        # Only Algorithm 1 has the settings that the advice names.
        discovery = getattr(parts_of(bare_model(runner)), "discovery", None)
        runs_algorithm_1 = isinstance(discovery, PartDiscovery) and not isinstance(discovery, ReleasedDiscovery)
        if means.area > self.max_area:
            advice = "Raise discovery's mu." if runs_algorithm_1 else "Make the discovery select fewer cells."
            runner.logger.warning(f"The parts fill the image ({means.area:.0%} of the cells each). {advice}")
        elif means.overlap > self.max_overlap:
            advice = "Use fewer parts."
            if runs_algorithm_1:
                advice = "Raise discovery's num_candidates or max_iter, or use fewer parts."
            runner.logger.warning(f"The parts have collapsed onto one region (IoU {means.overlap:.2f}). {advice}")

    def _check_classifiers(self, runner: Any, means: PartStatistics) -> None:
        is_second_half = 2 * (runner.epoch + 1) > runner.max_epochs
        model_learns = means.global_learned >= _CLEARLY_ABOVE_CHANCE
        parts_lag = means.learned < self.min_learned * means.global_learned
        if is_second_half and model_learns and parts_lag and not self.warned_of_classifiers:
            self.warned_of_classifiers = True
            runner.logger.warning(
                f"The part classifiers are not learning, so the parts teach the backbone almost nothing: their loss is "
                f"{1 - means.learned:.0%} of chance's, and the global classifier's is {1 - means.global_learned:.0%}. "
                "Give them a higher rate, as configs/short/ does, or train for longer."
            )


def _measure(samples: list[Any]) -> Tensor:
    """The fields of `PartStatistics` for one batch, on its device."""
    masks = torch.stack([sample.part_masks for sample in samples])
    fallback = torch.stack([sample.part_fallback for sample in samples])
    figures = [values.float().mean() for values in (masks, mask_overlap(masks), fallback)]
    if "part_logits" not in samples[0]:  # A head of the user's own may leave the masks alone.
        return F.pad(torch.stack(figures), (0, 2), value=math.nan)
    labels = torch.cat([sample.gt_label for sample in samples])
    figures.append(share_learned(torch.stack([sample.part_logits for sample in samples]), labels))
    figures.append(share_learned(torch.stack([sample.train_logits for sample in samples])[:, None], labels))
    return torch.stack(figures)


@HOOKS.register_module()
class PartPictureHook(Hook):
    """Draws the parts on the last batch of every `interval` epochs, through the runner's visualizer."""

    def __init__(self, interval: int = 1, max_images: int = 16) -> None:
        self.interval, self.max_images = interval, max_images

    @master_only
    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        due = runner.epoch == 0 or self.every_n_epochs(runner, self.interval) or self.is_last_train_epoch(runner)
        is_last_batch = self.end_of_epoch(runner.train_dataloader, batch_idx)
        if due and is_last_batch and (samples := samples_with_parts(data_batch)):
            pictures = [
                draw_parts(fit_within(image.permute(1, 2, 0).cpu().numpy(), 256), sample.part_masks.cpu().numpy())
                for image, sample in zip(data_batch["inputs"], samples[: self.max_images], strict=False)
            ]
            runner.visualizer.add_image("parts", contact_sheet(pictures, 4)[..., ::-1].copy(), step=runner.epoch + 1)
