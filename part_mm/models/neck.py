"""The global branch: relate all cells, pool, normalise."""

import math

import torch
from mmpretrain.registry import MODELS
from torch import Tensor, nn

from ..compat.strict import StrictModule
from ..errors import PartError
from ..layers.cells import Cells
from ..layers.classifier import embedding_norm
from ..layers.transformer import RelationTransformer


@MODELS.register_module()
class RelationNeck(StrictModule):
    """Turns a backbone's last output into (feature map (B,C,H,W), embedding (B,C)).

    Args:
        in_channels: The backbone's width. A linear layer projects it when `channels` differs.
        num_layers: 0 leaves plain pooling, which is the paper's baseline.
        prefix_tokens: For a backbone that gives (B,tokens,C) on a square grid: how many tokens precede the
            cells. The first is its class token, which joins the embedding.

    The other arguments are `RelationTransformer`'s.
    """

    def __init__(
        self,
        in_channels: int = 512,
        channels: int = 512,
        num_layers: int = 3,
        num_heads: int = 4,
        ffn_channels: int = 2048,
        position: str = "relative",
        dropout: float = 0.1,
        zero_init: bool = False,
        prefix_tokens: int = 0,
        init_cfg: dict | None = None,
        residual_scale: float = 1.0,
        learn_scale: bool = False,
        final_norm: bool = True,
    ) -> None:
        super().__init__(init_cfg)
        self.in_channels, self.prefix_tokens = in_channels, prefix_tokens
        self.project = nn.Linear(in_channels, channels) if in_channels != channels else nn.Identity()
        self.transformer = RelationTransformer(
            channels,
            num_layers,
            num_heads,
            ffn_channels,
            position,
            dropout,
            zero_init,
            residual_scale=residual_scale,
            learn_scale=learn_scale,
            final_norm=final_norm,
        )
        # The pooled cells start as a small correction, so training begins from what the class token knows.
        self.gate = nn.Parameter(torch.full((channels,), 0.1)) if prefix_tokens else None
        self.norm = embedding_norm(channels)

    def forward(self, inputs: tuple[Tensor, ...]) -> tuple[Tensor, Tensor]:
        tokens, height, width = self._tokens(inputs[-1])
        tokens = self.project(tokens)
        grid = tokens[:, self.prefix_tokens :]
        cells = Cells.grid(height, width, grid.device)
        pooled = cells.mean(self.transformer(grid, cells))
        if self.gate is not None:
            pooled = tokens[:, 0] + self.gate * pooled
        return grid.unflatten(1, (height, width)).permute(0, 3, 1, 2), self.norm(pooled)

    def _tokens(self, output: Tensor) -> tuple[Tensor, int, int]:
        if output.ndim == 4 and output.shape[1] == self.in_channels and not self.prefix_tokens:
            return output.permute(0, 2, 3, 1).flatten(1, 2), output.shape[2], output.shape[3]
        if output.ndim == 4 and output.shape[3] == self.in_channels and not self.prefix_tokens:  # as timm's Swin
            return output.flatten(1, 2), output.shape[1], output.shape[2]
        if output.ndim == 3 and output.shape[2] == self.in_channels:
            side = math.isqrt(output.shape[1] - self.prefix_tokens)
            if self.prefix_tokens + side**2 == output.shape[1]:
                return output, side, side
        raise PartError(
            f"The backbone gives {tuple(output.shape)}, but RelationNeck(in_channels={self.in_channels}, "
            f"prefix_tokens={self.prefix_tokens}) takes a map (B,in_channels,H,W) or (B,H,W,in_channels), or tokens "
            "(B,prefix_tokens + side x side,in_channels)."
        )
