"""Parts with identity in training: branch k always sees the cells that are like prototype k.

Shapes: B images, C channels, H x W cells, P parts. Of P + 1 maps, the first is the background's.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..utils.errors import PartError
from .discovery import Parts
from .resampling import area_resize


class PrototypeDiscovery(nn.Module):
    """Soft masks from each cell's cosine to learned prototypes, on X^p less the image's mean, which holds its class.

    Alone, the prototypes learn from the branches' gradients and three priors. With `PartTeacherHook`, the branches
    read the teacher's parts, and the prototypes learn to copy them, so that the model finds parts without it.

    Args:
        temperature: Of the softmax over the prototypes.
        prior_weight: Of the discovery's own losses.
    """

    def __init__(
        self, channels: int, num_classes: int, num_parts: int = 4, temperature: float = 0.1, prior_weight: float = 0.3
    ) -> None:
        super().__init__()
        if num_parts < 1 or temperature <= 0 or prior_weight < 0:
            raise PartError("PrototypeDiscovery needs num_parts >= 1, temperature > 0 and prior_weight >= 0.")
        self.num_parts, self.temperature, self.prior_weight = num_parts, temperature, prior_weight
        # Short, since only their direction counts: a step of the paper's SGD then turns them noticeably.
        self.prototypes = nn.Parameter(0.05 * F.normalize(torch.randn(1 + num_parts, channels), dim=1))
        self.taught: Tensor | None = None  # (B,P+1,h,w) summing to 1 at each cell, for the next forward pass
        self._losses: dict[str, Tensor] = {}

    def forward(self, features: Tensor, labels: Tensor | None = None) -> Parts:
        taught, self.taught = self.taught, None
        cells = F.normalize(features.float() - features.mean((2, 3), keepdim=True, dtype=torch.float32), dim=1)
        cosines = torch.einsum("bchw,pc->bphw", cells, F.normalize(self.prototypes.float(), dim=1)).float()
        logs = (cosines / self.temperature).log_softmax(1)
        if taught is None:
            maps, self._losses = logs.exp(), priors(logs) if self.training else {}
        else:
            maps = area_resize(taught, features.shape[2:])
            self._losses = {"teacher": -(maps * logs).sum(1).mean()}
            maps = maps * (maps.amax((2, 3), keepdim=True) > 0.25)  # A part that wins nowhere is absent.
        return Parts.of_masks(maps[:, 1:])

    def losses(self, parts: Parts) -> dict[str, Tensor]:
        """Of the last forward pass."""
        losses, self._losses = self._losses, {}
        return {name: self.prior_weight * value for name, value in losses.items()}


def priors(logs: Tensor) -> dict[str, Tensor]:
    """From log maps (B,P+1,H,W): the border is background, every part is in every image, and parts are in one piece."""
    maps = logs.exp()
    border = torch.cat([logs[:, 0, 0], logs[:, 0, -1], logs[:, 0, :, 0], logs[:, 0, :, -1]], 1)
    blurred = F.avg_pool2d(maps[:, 1:], 2, 1, ceil_mode=True) if min(maps.shape[2:]) > 1 else maps[:, 1:]
    peaks = blurred.amax((2, 3))
    steps = [maps.diff(dim=axis).abs().sum(1).sum() / maps[:, 0].numel() for axis in (2, 3)]
    return {"border": -border.mean(), "presence": -(peaks + 1e-3).log().mean(), "smoothness": steps[0] + steps[1]}
