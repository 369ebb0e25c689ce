"""The global branch (Eq. 5-10): relate all cells, pool, normalise. Shapes: B images, C channels, H x W cells."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..utils.errors import PartError
from .cells import Cells
from .classifier import embedding_norm, normalised
from .transformer import RelationTransformer


class GlobalBranch(nn.Module):
    """Turns a backbone's output into the feature map X^g (B,C,H,W) and the embedding (B,C).

    Args:
        in_channels: The backbone's width. A linear layer projects it when `channels` differs.
        num_layers: 0 leaves plain pooling, which is the paper's baseline.
        prefix_tokens: For a backbone that gives (B,tokens,C): how many tokens precede the cells.
            The first is its class token, which joins the embedding.
        transformer: `RelationTransformer`'s other arguments.
    """

    def __init__(
        self,
        in_channels: int = 512,
        channels: int = 512,
        num_layers: int = 3,
        num_heads: int = 4,
        prefix_tokens: int = 0,
        **transformer: Any,
    ) -> None:
        super().__init__()
        self.in_channels, self.prefix_tokens = in_channels, prefix_tokens
        self.project = nn.Linear(in_channels, channels) if in_channels != channels else nn.Identity()
        self.transformer = RelationTransformer(channels, num_layers, num_heads, **transformer)
        # The pooled cells start as a small correction, so training begins from what the class token knows.
        self.gate = nn.Parameter(torch.full((channels,), 0.1)) if prefix_tokens else None
        self.norm = embedding_norm(channels)

    def forward(self, inputs: Tensor | Sequence[Tensor], image_size: Sequence[int] = (1, 1)) -> tuple[Tensor, Tensor]:
        """Of a backbone that gives several stages, it reads the last. Tokens lie on a grid of the image's shape."""
        tokens, height, width = self._tokens(last_of(inputs), *image_size)
        if self.norm.training and type(self.norm) is nn.BatchNorm1d and len(tokens) == 1:
            raise PartError(
                "BatchNorm cannot train on a batch of one image. Give the DataLoader drop_last=True or, to predict, "
                "call model.eval()."
            )
        tokens = self.project(tokens)
        grid = tokens[:, self.prefix_tokens :]
        cells = Cells.grid(height, width, grid.device)
        pooled = cells.mean(self.transformer(grid, cells))
        if self.gate is not None:
            pooled = tokens[:, 0] + self.gate * pooled
        return grid.unflatten(1, (height, width)).permute(0, 3, 1, 2), normalised(self.norm, pooled)

    def _tokens(self, output: Tensor, height: int, width: int) -> tuple[Tensor, int, int]:
        if output.ndim == 4 and output.shape[1] == self.in_channels and not self.prefix_tokens:
            return output.permute(0, 2, 3, 1).flatten(1, 2), output.shape[2], output.shape[3]
        if output.ndim == 4 and output.shape[3] == self.in_channels and not self.prefix_tokens:  # as timm's Swin
            return output.flatten(1, 2), output.shape[1], output.shape[2]
        if output.ndim == 3 and output.shape[2] == self.in_channels:
            count = int(output.shape[1]) - self.prefix_tokens
            for rows in range(1, count + 1):
                # Square patches give the image's shape, to within a row or a column that is cropped or padded.
                if count % rows == 0 and abs(rows * width - count // rows * height) < max(height, width):
                    return output, rows, count // rows
        raise PartError(
            f"The backbone gives {tuple(output.shape)}. With {self.in_channels} input channels and prefix_tokens="
            f"{self.prefix_tokens}, it must give a feature map (B,C,H,W) or (B,H,W,C), or tokens "
            "(B,prefix_tokens + H x W,C) on a grid of the image's shape. Check its width, and leave out its own "
            "pooling and classifier."
        )


def last_of(features: Tensor | Sequence[Tensor] | Mapping[str, Tensor]) -> Tensor:
    """A bare tensor is the features themselves. Indexing it would take the batch's last image."""
    if isinstance(features, Mapping):
        return list(features.values())[-1]
    return features if isinstance(features, Tensor) else features[-1]
