"""The classifier and the loss of Eq. 2 as MMPretrain's head. `feats` is the neck's (feature map, embedding)."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from mmpretrain.evaluation import Accuracy
from mmpretrain.models import ClsHead, LabelSmoothLoss
from mmpretrain.registry import MODELS
from mmpretrain.structures import DataSample
from torch import Tensor, nn

from ..compat.strict import StrictModule
from ..layers.classifier import linear_classifier
from ..layers.discovery import Parts, hard_masks
from ..layers.global_branch import last_of
from ..layers.head import Features, Head, feature_map_of
from ..utils.errors import PartError


@MODELS.register_module()
class PARTHead(Head, ClsHead, StrictModule):
    """`Head`, with its pieces built from configs, and its labels and results on MMPretrain's samples.

    Args:
        parts: The config of `PartBranches`, or None for no parts.
        predict_parts: Also leave the parts on predictions, for a metric of your own. They change no score.
        extra_losses: Configs of registered losses, by name. Each is logged as `loss_NAME`.
        loss, topk, cal_acc: As in MMPretrain's `ClsHead`.
    """

    needs_parts = False  # at inference
    _get_predictions: Callable[..., list[DataSample]]  # ClsHead's

    def __init__(
        self,
        num_classes: int,
        in_channels: int = 512,
        parts: dict | None = None,
        part_weight: float = 0.1,
        predict_parts: bool = False,
        bias: bool = False,
        extra_losses: dict[str, dict] | None = None,
        loss: dict | nn.Module | None = None,
        topk: tuple[int, ...] = (1,),
        cal_acc: bool = False,
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(num_classes, in_channels, part_weight, bias)
        self.predict_parts, self.topk, self.cal_acc, self.init_cfg = predict_parts, topk, cal_acc, init_cfg
        if loss is not None:
            self.loss_module = loss if isinstance(loss, nn.Module) else MODELS.build(loss)
        self.weighs_images = "weight" in inspect.signature(self.loss_module.forward).parameters
        if parts is not None:
            sizes = {"channels": in_channels, "num_classes": num_classes}
            self.parts = MODELS.build({"type": "PartBranches", **parts, **sizes})
        for name, config in (extra_losses or {}).items():
            self.add_loss(name, MODELS.build(config))

    def loss(self, feats: Features, data_samples: list[DataSample], **kwargs: Any) -> dict[str, Tensor]:
        labels = _labels(data_samples)
        step = self.step(feats, labels, partial(self._criterion, data_samples, kwargs))
        for sample, logits in zip(data_samples, step.logits.detach(), strict=True):
            sample.train_logits = logits  # for hooks
        if step.parts is not None and step.part_logits is not None:
            attach_parts(data_samples, step.parts)
            for sample, logits in zip(data_samples, step.part_logits.detach(), strict=True):
                sample.part_logits = logits  # (P,K)
        if not self.cal_acc:
            return step.losses
        accuracies = Accuracy.calculate(step.logits.float(), labels, topk=self.topk)
        return step.losses | {f"accuracy_top-{k}": value for k, value in zip(self.topk, accuracies, strict=True)}

    def global_loss(self, feats: Features, data_samples: list[DataSample]) -> Tensor:
        """The global classifier's loss alone, for another view of the same images."""
        return self._criterion(data_samples, {}, self(feats), None)

    def _criterion(
        self, data_samples: list[DataSample], options: dict[str, Any], logits: Tensor, weights: Tensor | None
    ) -> Tensor:
        if "gt_score" in data_samples[0]:  # from Mixup or CutMix
            targets = torch.stack([sample.gt_score for sample in data_samples])
        elif isinstance(self.loss_module, LabelSmoothLoss):
            # Given indices, MMPretrain 1.2 checks their range, and so waits for the device.
            targets = F.one_hot(_labels(data_samples), self.num_classes)
        else:
            targets = _labels(data_samples)
        if weights is not None and self.weighs_images:
            options = {"weight": weights, **options}
        return self.loss_module(logits.float(), targets, avg_factor=len(logits), **options)

    def predict(self, feats: Features, data_samples: Any = None) -> list[DataSample]:
        samples = self._get_predictions(self(feats).float(), data_samples)
        if self.predict_parts and self.parts is not None:
            attach_parts(samples, self.parts.find(feature_map_of(feats))[1])
        return samples

    def adapt_weights(self, state: dict[str, Tensor], prefix: str) -> None:
        if not self.needs_parts:
            _make_optional(self.parts, state, prefix + "parts.")
        _make_optional(self.extra_losses or None, state, prefix + "extra_losses.")


@MODELS.register_module()
class ConcatPARTHead(PARTHead):
    """Table VI's variant, which classifies the global and part embeddings together, at test time too."""

    needs_parts = True

    def __init__(self, num_classes: int, in_channels: int = 512, **kwargs: Any) -> None:
        super().__init__(num_classes, in_channels, **kwargs)
        if self.parts is None:
            raise PartError("ConcatPARTHead needs parts. Without them, use PARTHead.")
        self.fc = linear_classifier(in_channels * (1 + len(self.parts.branches)), num_classes, self.fc.bias is not None)

    def join(self, embedding: Tensor, part_embeddings: Tensor) -> Tensor:
        return torch.cat([embedding, part_embeddings.flatten(1)], 1)

    def pre_logits(self, feats: Features) -> Tensor:
        return self.join(last_of(feats), self.parts(feature_map_of(feats))[1])


def _make_optional(module: nn.Module | None, state: dict[str, Tensor], prefix: str) -> None:
    """Inference reads none of this module's weights, so a checkpoint may have all of them or none."""
    given = [key for key in state if key.startswith(prefix)]
    if module is None:
        for key in given:
            del state[key]
    elif not given:
        state.update(module.state_dict(prefix=prefix))


def _labels(data_samples: list[DataSample]) -> Tensor:
    """Each image's class (B,); of a mixed image, the larger share's."""
    if "gt_score" in data_samples[0]:
        return torch.stack([sample.gt_score for sample in data_samples]).argmax(1)
    return torch.cat([sample.gt_label for sample in data_samples])


def attach_parts(data_samples: list[DataSample], parts: Parts) -> None:
    """Leave each image's parts on its sample, where hooks and metrics read them."""
    parts = parts._replace(masks=hard_masks(parts.masks.detach()), maps=parts.maps.detach())
    for sample, *fields in zip(data_samples, *parts, strict=True):
        sample.set_data({f"part_{name}": value for name, value in zip(parts._fields, fields, strict=True)})
