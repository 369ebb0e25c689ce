"""Which cells of the grid a transformer works on, and how they are laid out in memory.

Shapes: B images, N = H x W cells, L the most cells that one image has, T the cells of all images.
"""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Cells:
    """Tokens are (B,L,C), or (T,C) when packed. Only attention needs them padded to (B,L,C)."""

    height: int
    width: int
    index: Tensor  # each token's cell: (N,) for the whole grid, (B,L), or (T,) when packed
    keys: Tensor | None = None  # (B,L) bool: the slots that may be attended to
    slots: Tensor | None = None  # (T,) each packed token's place among the B x L slots

    @classmethod
    def grid(cls, height: int, width: int, device: torch.device, keys: Tensor | None = None) -> "Cells":
        return cls(height, width, torch.arange(height * width, device=device), keys)

    @classmethod
    def of_mask(cls, masks: Tensor, longest: int, total: int | None = None) -> "Cells":
        """The cells of masks (B,H,W), of which no image has more than `longest`. Packed if T is given."""
        keys, index = masks.flatten(1).byte().sort(dim=1, descending=True, stable=True)
        keys, index, slots = keys[:, :longest], index[:, :longest], None
        if total is not None:
            slots = keys.flatten().argsort(descending=True, stable=True)[:total]
            index = index.flatten()[slots]
        return cls(masks.shape[1], masks.shape[2], index, keys.bool(), slots)

    @property
    def rows(self) -> Tensor:
        return self.index // self.width

    @property
    def cols(self) -> Tensor:
        return self.index % self.width

    def gather(self, feature_map: Tensor) -> Tensor:
        """The tokens of a feature map (B,C,H,W)."""
        tokens = feature_map.permute(0, 2, 3, 1).flatten(1, 2)  # a view when channels-last
        if self.slots is not None and self.keys is not None:
            image = self.slots // self.keys.shape[1]
            return tokens.flatten(0, 1).index_select(0, image * tokens.shape[1] + self.index)
        return tokens if self.index.ndim == 1 else tokens.take_along_dim(self.index[..., None], 1)

    def pad(self, tokens: Tensor) -> Tensor:
        if self.slots is None or self.keys is None:
            return tokens
        padded = tokens.new_zeros(self.keys.numel(), *tokens.shape[1:])
        return padded.index_copy_(0, self.slots, tokens).unflatten(0, self.keys.shape)

    def unpad(self, padded: Tensor) -> Tensor:
        return padded if self.slots is None else padded.flatten(0, 1).index_select(0, self.slots)

    def mean(self, tokens: Tensor, weights: Tensor | None = None) -> Tensor:
        """The mean (B,C) of each image's cells, by `weights` (B,H,W) if they are given."""
        wide = torch.promote_types(tokens.dtype, torch.float32)
        if weights is not None:
            own = self.gather(weights[:, None]).to(wide) + 1e-6
            return self.mean(tokens * own) / self.mean(own)
        if self.keys is None:
            return tokens.to(wide).mean(1)  # Not every onnxscript can export mean's own dtype.
        keys = self.keys[..., None]
        return (self.pad(tokens) * keys).sum(1, dtype=wide) / keys.sum(1)
