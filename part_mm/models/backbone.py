"""The ResNet of PART, which ends at X^g."""

from typing import Any

import torch
from mmpretrain.models import ResNet
from mmpretrain.registry import MODELS
from torch import Tensor

from ..compat.recompute import recomputed
from ..compat.strict import StrictModule
from ..layers.resnet import AFTER_XG, STRIDES, end_at_xg, require_depth
from ..utils.errors import PartError


@MODELS.register_module()
class PARTResNet(ResNet, StrictModule):
    """A ResNet with stage 4 at stride 1, cut after the first convolution, BatchNorm and ReLU of `layer4.1`.

    Args:
        stem_pool: "standard", or "released" for the 2 x 2 pool of the authors' code.
        with_cp: Recompute each block in the backward pass, to save memory.
        kwargs: Those of MMPretrain's `ResNet`, such as `frozen_stages`.
    """

    def __init__(
        self,
        depth: int = 50,
        stem_pool: str = "standard",
        strides: tuple[int, ...] = STRIDES,
        with_cp: bool = False,
        init_cfg: dict | None = None,
        **kwargs: Any,
    ) -> None:
        require_depth(depth)
        # Always a dict: given a list, MMPretrain 1.2 zeroes pretrained BatchNorm weights.
        init_cfg = init_cfg or dict(type="Kaiming", layer=["Conv2d"])
        if not isinstance(init_cfg, dict):
            raise PartError("The backbone's init_cfg must be one dict, not a list.")
        super().__init__(depth, strides=strides, init_cfg=init_cfg, **kwargs)
        if len(self.res_layers) != 4:
            raise PartError("PARTResNet ends within stage 4, so it needs num_stages=4.")
        self.with_cp = with_cp
        end_at_xg(self, stem_pool)
        self.feat_dim = self.layer4[1].conv1.out_channels

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """From (B,3,h,w), the stages of `out_indices`. The last stage gives X^g (B,C,h/16,w/16)."""
        x, outputs = images.contiguous(memory_format=torch.channels_last), []
        # ReLU commutes with the pool, and has a quarter of the work after it.
        x = self.maxpool(self.stem(x)) if self.deep_stem else self.relu(self.maxpool(self.norm1(self.conv1(x))))
        for name in self.res_layers:
            for block in getattr(self, name):
                x = recomputed(block, x) if self.with_cp and x.requires_grad else block(x)
            outputs.append(x)
        return tuple(outputs[i] for i in sorted(i % len(outputs) for i in self.out_indices))

    def train(self, mode: bool = True) -> "PARTResNet":
        super().train(mode)  # MMPretrain 1.2 returns None here.
        return self

    def adapt_weights(self, state: dict[str, Tensor], prefix: str) -> None:
        for key in [key for key in state if key.removeprefix(prefix).startswith(AFTER_XG)]:
            del state[key]
