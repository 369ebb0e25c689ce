"""The backbones of `fit`: published networks from timm, side by side and never trained."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmpretrain.registry import MODELS
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ...compat.autocast import DTYPES, fastest_dtype
from ...compat.strict import StrictModule
from ...layers.attention import any_length
from ...models.families import FAMILIES, IMAGENET
from ...utils.errors import PartError
from .prototypes import PrototypeParts, pool_parts

FINE_SIZE = 448  # Parts are found at this size: at 224 px a beak is less than a cell.
_WITHOUT_HEAD_OR_WEIGHTS: dict[str, Any] = dict(num_classes=0, pretrained=False, checkpoint_path=None)


class FrozenNetwork(nn.Module):
    """One network under its own size and normalisation. It takes images under ImageNet's normalisation.

    Args:
        name: A family, or the name of a timm model.
        weights: Says which published weights these are, for the feature cache.
        options: For timm, beyond those of a family.
        architecture: timm's name for it, where `name` says where its weights came from.
        framing: The share of the width and the height, round the middle, that its embedding is of.
    """

    renormalise: Tensor

    def __init__(
        self,
        name: str,
        size: int,
        mean: Sequence[float],
        std: Sequence[float],
        channels: int,
        weights: str,
        options: dict[str, Any] | None = None,
        architecture: str | None = None,
        framing: float = 1.0,
    ) -> None:
        import timm

        super().__init__()
        frozen = FAMILIES[name].frozen if name in FAMILIES else None
        architecture = frozen.timm_name if frozen else architecture or name
        if ":" in architecture or not timm.is_model(architecture):  # A prefix would make timm fetch a config.
            raise PartError(f"This timm ({timm.__version__}) has no model {architecture!r}.")
        self.name, self.size, self.channels, self.weights = name, size, channels, weights
        self.framing = framing
        settings = {**(frozen.timm_options if frozen else options or {}), **_WITHOUT_HEAD_OR_WEIGHTS}
        network: Any = timm.create_model(architecture, **settings)
        self.network: Any = network
        theirs, ours = torch.tensor([mean, std]), torch.tensor(IMAGENET)
        scale_and_shift = torch.stack([ours[1], ours[0] - theirs[0]]) / theirs[1]
        self.register_buffer("renormalise", scale_and_shift[..., None, None], persistent=False)
        self.finds_parts = bool(frozen and frozen.finds_parts)
        if self.finds_parts:
            cells = (FINE_SIZE // network.patch_embed.patch_size[0]) ** 2
            self.fine_positions = nn.Parameter(torch.zeros(1, 1 + cells, channels))

    def forward(self, images: Tensor) -> Tensor:  # (B,3,h,w) -> (B,C)
        if self.framing < 1:
            top, left = (round(int(side) * (1 - self.framing) / 2) for side in images.shape[2:])
            images = images[:, :, top : images.shape[2] - top, left : images.shape[3] - left]
        return self.network(self._own_view(images))

    def describe(self, images: Tensor, with_tokens: bool = False, fine: bool = False) -> dict[str, Tensor]:
        """One pass of whole images: "embedding"; "scene", which holds more of the background; and what finds parts."""
        if not self.finds_parts:
            return {"embedding": self(images)}
        net, x = self.network, self._embedded(images, fine)
        before_last = net.blocks[:-1](x)
        last = net.norm(net.blocks[-1](before_last))
        found = {"embedding": last[:, 0], "scene": last[:, 1:].mean(1)}
        if with_tokens:
            attention = net.blocks[-1].attn
            qkv = attention.qkv(net.blocks[-1].norm1(before_last))
            q, k, _ = qkv.unflatten(2, (3, attention.num_heads, -1)).unbind(2)
            found["attention"] = (torch.einsum("bhd,bnhd->bhn", q[:, 0], k) * attention.scale).softmax(2).mean(1)[:, 1:]
            layers = net.norm(before_last), last
            found["tokens"] = torch.cat([F.normalize(layer[:, 1:], dim=2) for layer in layers], 2)
        return found

    def each_part_alone(self, image: Tensor, parts: Tensor, num_parts: int) -> Tensor:
        """What the network makes (K,2C) of each part of one image (1,3,h,w) when it sees nothing else.

        In a whole image, every token learns the class from the rest. `parts` (N,) numbers the fine grid's cells.
        """
        net, x, kept = self.network, self._embedded(image, fine=True), parts > 0
        x = torch.cat([x[:, :1].expand(-1, num_parts, -1), x[:, 1:][:, kept]], 1)
        owner = torch.cat([torch.arange(1, num_parts + 1, device=parts.device), parts[kept]])
        together = owner[:, None] == owner
        with any_length():
            for block in net.blocks:
                x = block(x, attn_mask=torch.zeros_like(together, dtype=x.dtype).masked_fill(~together, -torch.inf))
        x = net.norm(x)[0]
        pooled = together[:num_parts, num_parts:].to(x.dtype) @ x[num_parts:]
        return torch.cat([F.normalize(x[:num_parts], dim=1), F.normalize(pooled, dim=1)], 1)

    def _embedded(self, images: Tensor, fine: bool) -> Tensor:
        net = self.network
        cells = net.patch_embed.proj(self._own_view(images, FINE_SIZE if fine else self.size)).flatten(2).mT
        positions = self.fine_positions if fine else net.pos_embed
        return torch.cat([net.cls_token.expand(len(cells), -1, -1), cells], 1) + positions

    def _own_view(self, images: Tensor, size: int | None = None) -> Tensor:
        size = size or self.size
        if tuple(images.shape[2:]) != (size, size):
            images = F.interpolate(images, (size, size), mode="bilinear")
        return images * self.renormalise[0] + self.renormalise[1]


@MODELS.register_module()
class FrozenBackbones(StrictModule):
    """Gives each network's embedding (B,C), and then any pooled parts.

    Args:
        members: The arguments of each `FrozenNetwork`.
        used: The names of those that predict.
        finder: The name of the one that finds parts, which need not predict.
        pooling: `num_parts` and `channels` of the prototypes, if the finder alone predicts and its parts classify.
    """

    def __init__(
        self,
        members: Sequence[dict[str, Any] | FrozenNetwork],
        used: Sequence[str],
        finder: str | None = None,
        pooling: dict | None = None,
    ) -> None:
        super().__init__()
        self.members: Any = nn.ModuleList(m if isinstance(m, FrozenNetwork) else FrozenNetwork(**m) for m in members)
        self.used, self.finder = list(used), finder
        self.pooling = PrototypeParts(**pooling) if pooling else None

    @property
    def predicting(self) -> list[FrozenNetwork]:
        return [member for member in self.members if member.name in self.used]

    @property
    def part_finder(self) -> FrozenNetwork | None:
        return next((member for member in self.members if member.name == self.finder), None)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        if self.pooling is None:
            return tuple(member(images) for member in self.predicting)
        found = self.predicting[0].describe(images, with_tokens=True)
        with torch.autocast(images.device.type, enabled=False):
            pooled = pool_parts(found["tokens"].float(), found["attention"].float(), self.pooling.prototypes)
        return found["embedding"], pooled


class SkipRandomWeights(TorchFunctionMode):
    """For a model whose every parameter is about to be loaded. Drawing them takes longer than reading them."""

    _DRAWING = frozenset({"uniform_", "normal_", "kaiming_uniform_", "kaiming_normal_", "erfinv_", "clamp_"})

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        target: Tensor | None = args[0] if args else (kwargs or {}).get("tensor")
        if getattr(func, "__name__", "") in self._DRAWING and isinstance(target, nn.Parameter):
            return target
        return func(*args, **(kwargs or {}))


def default_dtype(device: torch.device, asked: str | None = None) -> torch.dtype:
    """The number format to run a model in: as `asked`, as PART_MM_DTYPE says, or the fastest."""
    name = asked or os.environ.get("PART_MM_DTYPE")
    if not name:
        return fastest_dtype(device)
    if name not in DTYPES:
        raise PartError(f"{'--dtype ' if asked else 'PART_MM_DTYPE='}{name} is not one of {', '.join(DTYPES)}.")
    return DTYPES[name]
