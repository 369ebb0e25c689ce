"""All that only training needs: X^p, discovery, and a transformer and classifier for each part.

Shapes: B images, C channels, H x W cells, P parts, K classes.
"""

import inspect
from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor, nn

from ..utils.errors import PartError
from .cells import Cells
from .classifier import embedding_norm, linear_classifier, normalised
from .discovery import Parts, fill_boxes, hard_masks, mask_boxes, never_empty, strongest_cells
from .transformer import RelationTransformer


class PartBranch(nn.Module):
    def __init__(self, channels: int, num_classes: int, **transformer: Any) -> None:
        super().__init__()
        self.transformer = RelationTransformer(channels, **transformer)
        self.norm = embedding_norm(channels)
        self.fc = linear_classifier(channels, num_classes)

    def forward(
        self, features: Tensor, attended: Cells, pooled: Cells, weights: Tensor | None = None
    ) -> Tensor:  # -> (B,C)
        return normalised(self.norm, pooled.mean(self.transformer(attended.gather(features), attended), weights))


class PartBranches(nn.Module):
    """Finds parts, and classifies the image from each part's cells alone (Eq. 2, 9).

    Args:
        discovery: Any module that takes X^p, and gives `Parts` or their masks (B,P,H,W) alone. It also gets the labels
            if it has a second argument. Its masks may be soft, from 0 to 1: a branch then reads the cells of
            `hard_masks`, and pools them by weight, so that its gradient reaches the mask.
        num_parts: P, the number of masks that the discovery gives.
        region: "mask", or "box" for each mask's filled box.
        max_cells: Keep only this many of a part's strongest cells. It gives static shapes and no wait for
            the device, but is not the paper's method.
        embed_kernel: The side of the convolution that makes X^p. Use 1 where no pretrained weights fill it:
            at random weights, the padding of a larger one draws the parts to the border.
        transformer: `RelationTransformer`'s other arguments.
    """

    def __init__(
        self,
        channels: int,
        num_classes: int,
        discovery: nn.Module,
        num_parts: int,
        region: str = "mask",
        max_cells: int | None = None,
        embed_kernel: int = 3,
        num_layers: int = 1,
        num_heads: int = 1,
        **transformer: Any,
    ) -> None:
        super().__init__()
        if region not in ("mask", "box"):
            raise PartError(f"region={region!r} is neither 'mask' nor 'box'.")
        if max_cells is not None and max_cells < 1:
            raise PartError(f"max_cells={max_cells} must be at least 1, or None.")
        if embed_kernel < 1 or embed_kernel % 2 == 0:
            raise PartError(f"embed_kernel={embed_kernel} must be odd and positive.")
        self.region, self.max_cells = region, max_cells
        # Named as in ResNet's `layer4.1`, from which it is initialised.
        conv = nn.Conv2d(channels, channels, embed_kernel, padding=embed_kernel // 2, bias=False)
        self.embed = nn.Sequential(OrderedDict(conv2=conv, bn2=nn.BatchNorm2d(channels), relu=nn.ReLU(inplace=True)))
        self.embed.to(memory_format=torch.channels_last)
        self.discovery: Any = discovery
        self.discovery_takes_labels = len(inspect.signature(discovery.forward).parameters) > 1
        self.branches: Any = nn.ModuleList(
            PartBranch(channels, num_classes, num_layers=num_layers, num_heads=num_heads, **transformer)
            for _ in range(num_parts)
        )

    def forward(self, feature_map: Tensor, labels: Tensor | None = None) -> tuple[list[Tensor], Tensor, Parts]:
        """From X^g: the logits (B,K) of every classifier here, the parts' embeddings (B,P,C), and the parts."""
        features, parts = self.find(feature_map, labels)
        embeddings = self.relate(features, parts.masks)
        logits = [branch.fc(embeddings[:, p]) for p, branch in enumerate(self.branches)]
        if hasattr(self.discovery, "classify"):
            logits += self.discovery.classify(features)
        return logits, embeddings, parts

    def own_losses(self, parts: Parts) -> dict[str, Tensor]:
        """What the discovery's `losses(parts)` adds, if it has that method."""
        losses = self.discovery.losses(parts) if hasattr(self.discovery, "losses") else {}
        return {name if name.startswith("loss_") else f"loss_{name}": value for name, value in losses.items()}

    def find(self, feature_map: Tensor, labels: Tensor | None = None) -> tuple[Tensor, Parts]:
        """The map that the branches read, and the parts."""
        features = self.embed(feature_map)
        parts = self._discover(features, labels)
        if self.region == "box":
            if parts.masks.is_floating_point():
                raise PartError("region='box' would cut a soft mask off from its gradient. Use region='mask'.")
            parts = parts._replace(masks=fill_boxes(parts.boxes, *features.shape[2:]))
        if self.max_cells is not None:
            kept = strongest_cells(hard_masks(parts.masks), parts.maps, self.max_cells)
            parts = parts._replace(masks=parts.masks * kept, boxes=mask_boxes(kept))
        return features, parts

    def _discover(self, features: Tensor, labels: Tensor | None) -> Parts:
        found = self.discovery(features, labels) if self.discovery_takes_labels else self.discovery(features)
        masks = found.masks if isinstance(found, Parts) else found
        wanted = (len(features), len(self.branches), *features.shape[2:])
        if masks.shape != wanted:
            raise PartError(
                f"The discovery gives masks of {tuple(masks.shape)}, where {wanted} are needed: for each image, "
                "num_parts masks of the feature map's size."
            )
        if masks.is_floating_point():
            _require_from_0_to_1(masks)
        return found if isinstance(found, Parts) else Parts.of_masks(masks)

    def relate(self, features: Tensor, masks: Tensor) -> Tensor:  # (B,C,H,W), (B,P,H,W) -> (B,P,C)
        weights = masks.unbind(1) if masks.is_floating_point() else [None] * len(self.branches)
        masks = never_empty(hard_masks(masks))
        if self.max_cells is None:
            counts = masks.sum((2, 3))
            sizes = torch.stack([counts.amax(0), counts.sum(0)], 1).tolist()  # the one wait for the device
        else:
            sizes = [(self.max_cells, None)] * len(self.branches)
        cells = [Cells.of_mask(mask, *size) for mask, size in zip(masks.unbind(1), sizes, strict=True)]
        each = zip(self.branches, cells, weights, strict=True)
        return torch.stack([branch(features, own, own, weight) for branch, own, weight in each], 1)


class ReleasedPartBranches(PartBranches):
    """As in the authors' code: the branches read X^g, a mask hides keys only, and every cell is pooled."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.embed.requires_grad_(False)  # X^p feeds discovery alone, so no gradient reaches it.

    def find(self, feature_map: Tensor, labels: Tensor | None = None) -> tuple[Tensor, Parts]:
        return feature_map, super().find(feature_map.detach(), labels)[1]

    def relate(self, features: Tensor, masks: Tensor) -> Tensor:
        grid = (features.shape[2], features.shape[3], features.device)
        pairs = zip(self.branches, never_empty(hard_masks(masks)).flatten(2).unbind(1), strict=True)
        return torch.stack([branch(features, Cells.grid(*grid, keys), Cells.grid(*grid)) for branch, keys in pairs], 1)


def _require_from_0_to_1(masks: Tensor) -> None:
    message = "The discovery gives masks with values outside 0 to 1. End it with a sigmoid or a softmax."
    is_outside = ((masks < 0) | (masks > 1.01)).any()  # Rounding may pass 1.
    if masks.device.type not in ("cpu", "mps"):
        torch._assert_async(~is_outside, message)  # The GPU checks it, so the step does not wait.
    elif is_outside:
        raise PartError(message)
