"""The classifier and the loss of Eq. 2. `feats` is the neck's (feature map, embedding)."""

import inspect
from typing import Any

import torch
import torch.nn.functional as F
from mmpretrain.models import ClsHead, LabelSmoothLoss
from mmpretrain.registry import MODELS
from mmpretrain.structures import DataSample
from torch import Tensor, nn

from ..compat.strict import StrictModule
from ..errors import PartError
from ..layers.classifier import linear_classifier
from ..layers.discovery import Parts, hard_masks


@MODELS.register_module()
class PARTHead(ClsHead, StrictModule):
    """Predicts from the embedding alone, and adds the part branches' loss in training.

    Args:
        parts: The config of `PartBranches`, or None for no parts.
        part_weight: Lambda of Eq. 2.
        predict_parts: Also leave the parts on predictions, for `PartQuality`. They change no score.
        bias: Give the global classifier a bias, which `RefitHook` needs. The paper's has none.
        extra_losses: Configs of registered losses, by name. Each is called with the embeddings (B,C) and the labels
            (B,), and also with `part_embeddings` (B,P,C) if it has that argument. It is logged as `loss_NAME`.
        kwargs: Those of MMPretrain's `ClsHead`, such as `loss`.
    """

    needs_parts = False  # at inference

    def __init__(
        self,
        num_classes: int,
        in_channels: int = 512,
        parts: dict | None = None,
        part_weight: float = 0.1,
        predict_parts: bool = False,
        bias: bool = False,
        extra_losses: dict[str, dict] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.num_classes, self.part_weight, self.predict_parts = num_classes, part_weight, predict_parts
        self.fc = linear_classifier(in_channels, num_classes, bias)
        self.weighs_images = "weight" in inspect.signature(self.loss_module.forward).parameters
        self.parts: Any = None
        if parts is not None:
            self.parts = MODELS.build(
                {"type": "PartBranches", **parts, "channels": in_channels, "num_classes": num_classes}
            )
        self.extra_losses = nn.ModuleDict({name: MODELS.build(loss) for name, loss in (extra_losses or {}).items()})
        for name, loss in self.extra_losses.items():
            if name in ("global", "parts", "views"):
                raise PartError(f"loss_{name} is one of PART's own losses. Give yours another name in extra_losses.")
            if _reads_parts(loss) and self.parts is None:
                raise PartError(f"The loss {name!r} takes part_embeddings, but the model has no parts.")

    def forward(self, feats: tuple[Tensor, ...]) -> Tensor:  # (B,K)
        return self.fc(self.pre_logits(feats))

    def loss(self, feats: tuple[Tensor, ...], data_samples: list[DataSample], **kwargs: Any) -> dict[str, Tensor]:
        embedding = feats[-1]
        part_embeddings = None
        part_losses: dict[str, Tensor] = {}
        if self.parts is not None:
            part_losses, part_embeddings = self._part_losses(feats[0], data_samples, **kwargs)
            embedding = self.join(embedding, part_embeddings)

        global_logits = self.fc(embedding)
        for sample, row in zip(data_samples, global_logits.detach(), strict=True):
            sample.train_logits = row  # for hooks
        scores = self._score(global_logits, data_samples, **kwargs)
        losses = {"loss_global": scores.pop("loss"), **part_losses, **scores}

        for name, loss in self.extra_losses.items():
            if f"loss_{name}" in losses:
                raise PartError(f"The discovery has a loss_{name} too. Give yours another name in extra_losses.")
            optional = {"part_embeddings": part_embeddings} if _reads_parts(loss) else {}
            losses[f"loss_{name}"] = loss(feats[-1], _labels(data_samples), **optional)
        return losses

    def _part_losses(
        self, feature_map: Tensor, data_samples: list[DataSample], **kwargs: Any
    ) -> tuple[dict[str, Tensor], Tensor]:
        """The losses of the branches and the discovery, and the parts' embeddings (B,P,C)."""
        logits, embeddings, parts = self.parts(feature_map, _labels(data_samples))
        present = hard_masks(parts.masks.detach()).flatten(2).any(2).float()  # (B,P)
        num_parts = present.shape[1]

        attach_parts(data_samples, parts)
        for sample, rows in zip(data_samples, torch.stack(logits[:num_parts], 1).detach(), strict=True):
            sample.part_logits = rows  # (P,K), for PartStatisticsHook

        classifier_losses = []
        for p, part_logits in enumerate(logits):
            options = dict(kwargs)
            if p < num_parts and self.weighs_images:  # A discovery's own classifier comes last, and sees every image.
                options.setdefault("weight", present[:, p])
            classifier_losses.append(self._score(part_logits, data_samples, **options)["loss"])
        loss = self.part_weight * torch.stack(classifier_losses).sum()
        return {"loss_parts": loss, **self.parts.own_losses(parts)}, embeddings

    def global_loss(self, feats: tuple[Tensor, ...], data_samples: list[DataSample]) -> Tensor:
        """The global classifier's loss alone, for another view of the same images."""
        return self._score(self(feats), data_samples)["loss"]

    def predict(self, feats: tuple[Tensor, ...], data_samples: Any = None) -> list[DataSample]:
        samples = self._get_predictions(self(feats).float(), data_samples)
        if self.predict_parts and self.parts is not None:
            attach_parts(samples, self.parts.find(feats[0])[1])
        return samples

    def join(self, embedding: Tensor, part_embeddings: Tensor) -> Tensor:
        """What the global classifier reads."""
        return embedding

    def _score(self, logits: Tensor, data_samples: list[DataSample], **kwargs: Any) -> dict[str, Tensor]:
        if isinstance(self.loss_module, LabelSmoothLoss) and "gt_score" not in data_samples[0] and not self.cal_acc:
            # Given indices, MMPretrain 1.2 checks their range, and so waits for the device.
            targets = F.one_hot(_labels(data_samples), self.num_classes)
            return {"loss": self.loss_module(logits.float(), targets, avg_factor=len(logits), **kwargs)}
        return self._get_loss(logits.float(), data_samples, **kwargs)

    def adapt_weights(self, state: dict[str, Tensor], prefix: str) -> None:
        if self.fc.bias is not None:  # A classifier that was trained without a bias has one of zero.
            state.setdefault(prefix + "fc.bias", torch.zeros_like(self.fc.bias))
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

    def pre_logits(self, feats: tuple[Tensor, ...]) -> Tensor:
        return self.join(feats[-1], self.parts(feats[0])[1])


def _make_optional(module: nn.Module | None, state: dict[str, Tensor], prefix: str) -> None:
    """Inference reads none of this module's weights, so a checkpoint may have all of them or none."""
    given = [key for key in state if key.startswith(prefix)]
    if module is None:
        for key in given:
            del state[key]
    elif not given:
        state.update(module.state_dict(prefix=prefix))


def _reads_parts(loss: nn.Module) -> bool:
    return "part_embeddings" in inspect.signature(loss.forward).parameters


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
