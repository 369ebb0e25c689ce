"""The whole method as one torch module, for a training loop of your own. Shapes: B images, K classes, P parts."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..compat.checkpoints import read_checkpoint, require_match, weights_of
from ..utils.errors import PartError
from ..utils.versions import MODEL_FORMAT, is_ours
from .branches import PartBranches
from .discoveries import PartDiscovery
from .global_branch import GlobalBranch
from .head import Head
from .loading import stored_pieces
from .resnet import AFTER_XG, plain_resnet, xp_weights

_OPTIONS = {
    "transformer": ("position", "ffn_channels", "dropout", "zero_init", "residual_scale", "learn_scale", "final_norm"),
    "discovery": ("num_candidates", "iou_threshold", "mu", "sigma", "max_iter"),
    "branches": ("region", "max_cells"),
}


class PART(nn.Module):
    """A backbone, a transformer over its grid of cells, and parts that guide training. The defaults are the paper's.

    `model(images)` gives logits (B,K), and `model(images, labels)` is the loss of Eq. 2. `PART.resnet` builds the
    paper's own network. The weights have the names of the registered model's: `backbone.`, `neck.` and `head.`.

    Args:
        backbone: Any module from images to a feature map (B,channels,H,W), or to a list or dict that ends with one.
        channels: The backbone's width.
        width: The transformers' width. A linear layer projects the backbone's output if that differs.
        num_layers, num_heads: Of the global transformer. Each part's has one layer and one head.
        num_parts: 0 for none. The default is the discovery's own `num_parts`, or else 4.
        discovery: Any module from X^p (B,width,H,W) to masks (B,num_parts,H,W). The default is Algorithm 1.
        part_weight: Lambda of Eq. 2.
        label_smoothing: It smooths soft labels too, so let your Mixup do none.
        extra_losses: Modules by name, as `Head.add_loss` describes them. Their results are added to the loss.
        prefix_tokens: For a vision transformer, which gives tokens (B,N,channels): how many precede the cells.
        options: Those of `RelationTransformer`, such as `position`, for every branch; those of `PartDiscovery`, such
            as `iou_threshold`; and `region` and `max_cells` of `PartBranches`.
    """

    classes: list[str]  # These two are a loaded model's.
    preprocessing: dict[str, Any] | None

    def __init__(
        self,
        backbone: nn.Module,
        channels: int,
        num_classes: int,
        *,
        width: int = 512,
        num_layers: int = 3,
        num_heads: int = 4,
        num_parts: int | None = None,
        discovery: nn.Module | None = None,
        part_weight: float = 0.1,
        label_smoothing: float = 0.1,
        extra_losses: Mapping[str, nn.Module] | None = None,
        prefix_tokens: int = 0,
        **options: Any,
    ) -> None:
        super().__init__()
        transformer, algorithm_1, branches = (
            {name: options.pop(name) for name in names if name in options} for names in _OPTIONS.values()
        )
        if options:
            raise PartError(f"PART has no option {', '.join(options)}. help(part_mm.PART) lists those that it has.")
        if num_parts is None:
            num_parts = int(getattr(discovery, "num_parts", 4))
        if num_parts == 0 and (discovery is not None or algorithm_1 or branches):
            raise PartError("With num_parts=0 the discovery would not run. Leave out one of them.")
        if discovery is not None and algorithm_1:
            raise PartError(f"Your discovery replaces the one that takes {', '.join(algorithm_1)}. Leave out one.")
        self.label_smoothing = label_smoothing
        self.backbone = backbone
        self.neck = GlobalBranch(channels, width, num_layers, num_heads, prefix_tokens, **transformer)
        self.head = Head(num_classes, width, part_weight)
        if num_parts:
            if discovery is None:
                algorithm_1.setdefault("num_candidates", min(64, width))
                discovery = PartDiscovery(width, num_classes, num_parts, **algorithm_1)
            self.head.parts = PartBranches(width, num_classes, discovery, num_parts, **branches, **transformer)
            # No pretrained weights fill X^p's convolution. At random ones, its padding draws the parts to the border.
            nn.init.dirac_(self.head.parts.embed.conv2.weight)
        for name, loss in (extra_losses or {}).items():
            self.head.add_loss(name, loss)

    @classmethod
    def resnet(
        cls, depth: int = 50, num_classes: int = 200, pretrained: bool | str | Path = True, **options: Any
    ) -> "PART":
        """The paper's network, as `configs/part_r50_cub.py` builds it. It takes images under ImageNet's normalisation.

        Args:
            pretrained: True for torchvision's V1 weights, which the paper's rate suits, or False for a random start.
                An `hf://` name or a file gives a ResNet's weights from timm or torchvision.
            options: Those of `PART`.
        """
        model = cls(plain_resnet(depth), 512, num_classes, **options)
        if pretrained:
            source = f"hf://timm/resnet{depth}.tv_in1k" if pretrained is True else pretrained
            whole = weights_of(read_checkpoint(source))
            _fill(model.backbone, {key: value for key, value in whole.items() if not key.startswith(AFTER_XG)})
            if model.head.parts is not None and isinstance(model.neck.project, nn.Identity):
                _fill(model.head.parts.embed, xp_weights(whole))
        return model

    @classmethod
    def load(cls, path: str | Path, with_parts: bool = True) -> "PART":
        """A PART on a ResNet that `train` or `convert` wrote, in eval mode, with its `classes` and `preprocessing`.

        A `model.pth` holds what finds the parts, but not their branches, so those start afresh. An `epoch_N.pth` holds
        both. The loss is Eq. 2, whatever other losses the run had, and no layer is frozen.
        """
        checkpoint = read_checkpoint(path)
        if not is_ours(checkpoint):
            raise PartError(
                f"{path} was not written by part_mm. For a state_dict, use PART.resnet(...).load_state_dict; "
                "for the PART authors' weights, run `part-mm convert` first."
            )
        MODEL_FORMAT.require_known(checkpoint["format_version"], path)
        config, stored = checkpoint["config"]["model"], weights_of(checkpoint) | checkpoint.get("part_finder", {})
        model = cls(nn.Identity(), 4, 1, width=4, num_layers=0, num_parts=0)  # The file's pieces replace these.
        try:
            model.backbone, model.neck, model.head = stored_pieces(config, with_parts)
        except PartError as error:
            raise PartError(f"Cannot load {path}. {error} part_mm.load_model opens it, with MMPretrain.") from error
        left_out = ("head.extra_losses.",) if with_parts else ("head.extra_losses.", "head.parts.")
        fresh = {key: value for key, value in model.state_dict().items() if key.startswith("head.parts.branches.")}
        _fill(model, fresh | {key: value for key, value in stored.items() if not key.startswith(left_out)})
        model.label_smoothing = (config["head"].get("loss") or {}).get("label_smooth_val", 0.0)
        model.classes, model.preprocessing = checkpoint["classes"], checkpoint["preprocessing"]
        return model.eval()

    def forward(self, images: Tensor, labels: Tensor | None = None, return_dict: bool = False) -> Any:
        """The logits (B,K) of normalised images (B,3,h,w) or, given their `labels`, the loss.

        Args:
            labels: Class indices (B,), or soft labels (B,K) such as Mixup's.
            return_dict: Give a dict of `loss`, its terms by name as `losses`, `logits`, and the parts' `masks`
                (B,P,H,W). What needs labels or parts is None without them.
        """
        features = self.neck(self.backbone(images), images.shape[-2:])
        if labels is None:
            logits = self.head(features)
            return dict(loss=None, losses=None, logits=logits, masks=None) if return_dict else logits
        if features[0].shape[2:] == (1, 1) and (self.head.parts is not None or self.neck.transformer.layers):
            raise PartError("The backbone gives a single cell. Leave out its own pooling, or use larger images.")
        indices, targets = self._read_labels(labels, len(images))

        def cross_entropy(logits: Tensor, weights: "Tensor | None") -> Tensor:  # torch 2.9 cannot compile a bare union.
            losses = F.cross_entropy(logits.float(), targets, reduction="none", label_smoothing=self.label_smoothing)
            return losses.mean() if weights is None else (losses * weights).mean()

        step = self.head.step(features, indices, cross_entropy)
        losses = {name: value.mean() for name, value in step.losses.items()}
        loss = torch.stack(list(losses.values())).sum()
        masks = None if step.parts is None else step.parts.masks
        return dict(loss=loss, losses=losses, logits=step.logits, masks=masks) if return_dict else loss

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        """`model(images, labels)`, which is the only call that `DistributedDataParallel` and `torch.compile` see."""
        return self(images, labels)

    @torch.no_grad()
    def find_parts(self, images: Tensor) -> Tensor:
        """The parts' masks (B,P,H,W) on the grid of cells. It runs in eval mode, so it changes nothing in the model."""
        if self.head.parts is None:
            raise PartError("This model has no parts. Build it with num_parts above 0.")
        modes = {module: module.training for module in self.modules()}
        try:
            self.eval()
            feature_map, _ = self.neck(self.backbone(images), images.shape[-2:])
            return self.head.parts.find(feature_map)[1].masks
        finally:
            for module, mode in modes.items():
                module.training = mode

    def _read_labels(self, labels: Tensor, batch: int) -> tuple[Tensor, Tensor]:
        """Each image's class (B,), which of a mixed image is the larger share's; and the cross-entropy's targets."""
        if labels.shape == (batch, self.head.num_classes):
            return labels.argmax(1), labels.float()
        if labels.shape != (batch,) or labels.is_floating_point():
            raise PartError(
                f"The labels must be one class index for each of {batch} images, or soft labels of "
                f"{(batch, self.head.num_classes)}, and not {labels.dtype} {tuple(labels.shape)}."
            )
        return labels.long(), labels.long()


def _fill(module: nn.Module, state: Mapping[str, Tensor]) -> None:
    require_match(module.state_dict(), state)
    module.load_state_dict(state)
