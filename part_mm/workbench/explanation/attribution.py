"""What a model's logits rest on, for one image: Grad-CAM and guided backpropagation.

Written here because CAM libraries need a layer's name, and guide ReLUs only.
Shapes: C channels, H x W cells, h x w pixels.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

_VIT_BLOCKS = 3


class Attribution:
    """One forward pass of a normalised image (1,3,h,w), which can then be asked about any sum of logits."""

    def __init__(self, model: Any, image: Tensor) -> None:
        self.image = image.clone().requires_grad_()
        self.watched: list[Tensor] = []
        self.guiding = False
        with torch.enable_grad(), self._hooks(model):
            feats = model.extract_feat(self.image)
            self.logits: Tensor = model.head(feats)[0]
        self.feature_map: Tensor = feats[0].detach()  # (1,C,H,W)

    @contextmanager
    def _hooks(self, model: Any) -> Iterator[None]:
        def watch(module: nn.Module, inputs: Any, output: Any) -> None:
            self.watched.append(output[-1] if isinstance(output, tuple) else output)

        def guide(module: nn.Module, inputs: Any, output: Tensor) -> None:
            if output.requires_grad:
                output.register_hook(lambda grad: grad.clamp(min=0) if self.guiding else grad)

        # A class token has gathered its evidence before the backbone's output, so look where it reads the cells.
        blocks = getattr(model.backbone, "layers", []) if getattr(model.neck, "prefix_tokens", 0) else []
        layers = [block.ln1 for block in blocks[-_VIT_BLOCKS:]] or [model.backbone]
        with ExitStack() as stack:
            for layer in layers:
                stack.enter_context(layer.register_forward_hook(watch))
            for layer in model.backbone.modules():
                if isinstance(layer, nn.ReLU | nn.GELU):
                    stack.enter_context(layer.register_forward_hook(guide))
            yield

    def _as_map(self, values: Tensor) -> Tensor:  # (1,C,H,W) or (1,tokens,C) -> (C,H,W)
        grid = self.feature_map.shape[2:]
        if values.ndim == 4 and values.shape[1:3] == grid and values.shape[2:] != grid:  # channels last
            return values[0].permute(2, 0, 1)
        return values[0] if values.ndim == 4 else values[0, -grid.numel() :].T.unflatten(1, grid)

    def channel_maps(self, weights: Tensor) -> Tensor:
        """Each channel's signed share (C,H,W) of `weights` . logits. Their sum is the activation map."""
        gradients = torch.autograd.grad(self.logits, self.watched, weights, retain_graph=True)
        maps = []
        for values, gradient in zip(self.watched, gradients, strict=True):
            gradient = self._as_map(gradient)
            # Grad-CAM averages the gradient over the cells. Attention picks cells, so there it is kept as it is.
            weight = gradient.mean((1, 2), keepdim=True) if values.ndim == 4 else gradient
            maps.append(self._as_map(values.detach()) * weight)
        return torch.stack(maps).sum(0)

    def guided_gradient(self, weights: Tensor) -> Tensor:
        """The gradient (3,h,w) at the pixels, with only positive gradients let back through the activations."""
        self.guiding = True
        try:
            return torch.autograd.grad(self.logits, self.image, weights, retain_graph=True)[0][0]
        finally:
            self.guiding = False
