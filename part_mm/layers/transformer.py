"""The relation transformer (Eq. 5-10): pre-norm self-attention over cells.

Tokens are (...,C), laid out as their `Cells` say.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..utils.errors import PartError
from .attention import attend
from .cells import Cells
from .dropout import dropout
from .position import POSITIONS, LearnedPosition, RelativePosition, SinePosition


class RelationAttention(nn.Module):
    def __init__(self, channels: int, num_heads: int, relative: bool) -> None:
        super().__init__()
        self.num_heads = num_heads
        self.qkv = nn.Linear(channels, 3 * channels)
        self.proj = nn.Linear(channels, channels)
        self.relative = RelativePosition(channels, num_heads) if relative else None

    def forward(self, x: Tensor, cells: Cells, position: Tensor | None, rate: float) -> Tensor:
        if position is None:
            q, k, v = self.qkv(x).chunk(3, -1)
        else:
            weight, bias, split = self.qkv.weight, self.qkv.bias, 2 * x.shape[-1]
            q, k = F.linear(x + position, weight[:split], bias[:split]).chunk(2, -1)
            v = F.linear(x, weight[split:], bias[split:])
        q, k, v = (t.unflatten(-1, (self.num_heads, -1)) for t in (q, k, v))
        if self.relative is not None:
            q, k = self.relative(q, k, cells)
        q, k, v = (cells.pad(t).transpose(1, 2) for t in (q, k, v))
        out = attend(q, k, v, cells.keys, rate, padded=cells.slots is not None)
        return self.proj(cells.unpad(out.transpose(1, 2).flatten(2)))


class ResidualScale(nn.Module):
    """Multiplies a residual branch by a constant, or by a learned factor for each channel (LayerScale).

    Any factor but 1 is saved with the weights, which would mean something else without it.
    """

    factor: Tensor | None

    def __init__(self, channels: int, scale: float, learned: bool) -> None:
        super().__init__()
        if learned:
            self.factor = nn.Parameter(torch.full((channels,), float(scale)))
        else:
            self.register_buffer("factor", None if scale == 1 else torch.tensor(float(scale)))

    def forward(self, x: Tensor) -> Tensor:
        return x if self.factor is None else x * self.factor


class RelationLayer(nn.Module):
    def __init__(
        self, channels: int, num_heads: int, ffn_channels: int, relative: bool, residual_scale: float, learn_scale: bool
    ) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(channels)
        self.attention = RelationAttention(channels, num_heads, relative)
        self.norm2 = nn.LayerNorm(channels)
        self.fc1 = nn.Linear(channels, ffn_channels)
        self.fc2 = nn.Linear(ffn_channels, channels)
        self.scale1 = ResidualScale(channels, residual_scale, learn_scale)
        self.scale2 = ResidualScale(channels, residual_scale, learn_scale)

    def forward(self, x: Tensor, cells: Cells, position: Tensor | None, rate: float) -> Tensor:
        attended = self.attention(self.norm1(x), cells, position, rate)
        x = x + self.scale1(dropout(attended, rate))
        hidden = dropout(F.gelu(self.fc1(self.norm2(x))), rate)
        return x + self.scale2(dropout(self.fc2(hidden), rate))


class RelationTransformer(nn.Module):
    """A stack of relation layers and a final LayerNorm. With no layers, it is the identity.

    Args:
        position: One of `POSITIONS`.
        zero_init: Start each residual branch at zero, so that training begins from the backbone's features.
        residual_scale: Multiplies each residual branch. At 1, the random branches drown a ResNet's features.
        learn_scale: Learn that factor for each channel, starting from `residual_scale`.
        final_norm: End with a LayerNorm. It gives a quiet background cell the weight of one on the object.
    """

    def __init__(
        self,
        channels: int,
        num_layers: int,
        num_heads: int,
        ffn_channels: int = 2048,
        position: str = "relative",
        dropout: float = 0.1,
        zero_init: bool = False,
        residual_scale: float = 1.0,
        learn_scale: bool = False,
        final_norm: bool = True,
    ) -> None:
        super().__init__()
        if position not in POSITIONS:
            raise PartError(f"position={position!r} is not one of {', '.join(POSITIONS)}.")
        if channels % num_heads or channels % 4:
            raise PartError(f"channels={channels} must be a multiple of 4 and of num_heads={num_heads}.")
        if not 0 <= dropout < 1:
            raise PartError(f"dropout={dropout} must be at least 0 and below 1.")
        if not 0 < residual_scale <= 1:
            raise PartError(f"residual_scale={residual_scale} must be above 0 and at most 1.")
        self.dropout = dropout
        relative = position == "relative"
        layers = [
            RelationLayer(channels, num_heads, ffn_channels, relative, residual_scale, learn_scale)
            for _ in range(num_layers)
        ]
        for layer in layers:
            for linear in layer.attention.qkv, layer.attention.proj, layer.fc1, layer.fc2:
                nn.init.xavier_uniform_(linear.weight)
                nn.init.zeros_(linear.bias)
            if zero_init:
                nn.init.zeros_(layer.attention.proj.weight)
                nn.init.zeros_(layer.fc2.weight)
        self.layers = nn.ModuleList(layers)
        if layers:
            self.norm = nn.LayerNorm(channels) if final_norm else nn.Identity()
        absolute = {"sine": SinePosition, "learned": LearnedPosition}.get(position)
        self.position = absolute(channels) if absolute and layers else None

    def forward(self, x: Tensor, cells: Cells) -> Tensor:
        if not self.layers:
            return x
        x = x.to(next(self.parameters()).dtype)  # Under autocast, the residual stream stays in float32.
        position = None if self.position is None else self.position(cells).to(x.dtype)
        for layer in self.layers:
            x = layer(x, cells, position, self.dropout if self.training else 0.0)
        return self.norm(x)
