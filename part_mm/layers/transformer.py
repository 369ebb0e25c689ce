"""The relation transformer (Eq. 5-10): pre-norm self-attention over cells.

Tokens are (...,C), laid out as their `Cells` say.
"""

import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import PartError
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


class RelationLayer(nn.Module):
    def __init__(self, channels: int, num_heads: int, ffn_channels: int, relative: bool) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(channels)
        self.attention = RelationAttention(channels, num_heads, relative)
        self.norm2 = nn.LayerNorm(channels)
        self.fc1 = nn.Linear(channels, ffn_channels)
        self.fc2 = nn.Linear(ffn_channels, channels)

    def forward(self, x: Tensor, cells: Cells, position: Tensor | None, rate: float) -> Tensor:
        x = x + dropout(self.attention(self.norm1(x), cells, position, rate), rate)
        return x + dropout(self.fc2(dropout(F.gelu(self.fc1(self.norm2(x))), rate)), rate)


class RelationTransformer(nn.Module):
    """A stack of relation layers and a final LayerNorm. With no layers, it is the identity.

    Args:
        position: One of `POSITIONS`.
        zero_init: Start each residual branch at zero, so that training begins from the backbone's features.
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
    ) -> None:
        super().__init__()
        if position not in POSITIONS:
            raise PartError(f"position={position!r} is not one of {', '.join(POSITIONS)}.")
        if channels % num_heads or channels % 4:
            raise PartError(f"channels={channels} must be a multiple of 4 and of num_heads={num_heads}.")
        if not 0 <= dropout < 1:
            raise PartError(f"dropout={dropout} must be at least 0 and below 1.")
        self.dropout = dropout
        layers = [RelationLayer(channels, num_heads, ffn_channels, position == "relative") for _ in range(num_layers)]
        for layer in layers:
            for linear in layer.attention.qkv, layer.attention.proj, layer.fc1, layer.fc2:
                nn.init.xavier_uniform_(linear.weight)
                nn.init.zeros_(linear.bias)
            if zero_init:
                nn.init.zeros_(layer.attention.proj.weight)
                nn.init.zeros_(layer.fc2.weight)
        self.layers = nn.ModuleList(layers)
        if layers:
            self.norm = nn.LayerNorm(channels)
        absolute = {"sine": SinePosition, "learned": LearnedPosition}.get(position)
        self.position = absolute(channels) if absolute and layers else None

    def forward(self, x: Tensor, cells: Cells) -> Tensor:
        if not self.layers:
            return x
        x = x.to(self.norm.weight.dtype)  # Under autocast, the residual stream stays in float32.
        position = None if self.position is None else self.position(cells).to(x.dtype)
        for layer in self.layers:
            x = layer(x, cells, position, self.dropout if self.training else 0.0)
        return self.norm(x)
