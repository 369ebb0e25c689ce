"""Area resampling that every device has."""

import torch
from torch import Tensor


def area_resize(maps: Tensor, size: tuple[int, ...]) -> Tensor:
    """`F.interpolate(maps, size, mode="area")` for (...,H,W), as two products of matrices.

    torch does that by adaptive pooling, which Apple's MPS refuses unless one size divides the other.
    """
    rows, columns = (_averaging(old, new).to(maps) for old, new in zip(maps.shape[-2:], size, strict=True))
    with torch.autocast(maps.device.type, enabled=False):
        return rows @ maps @ columns.T


def _averaging(old: int, new: int) -> Tensor:
    """(new,old): each row averages the cells that its share of the length touches."""
    targets, cells = torch.arange(new)[:, None], torch.arange(old)
    touched = (cells >= targets * old // new) & (cells * new < (targets + 1) * old)
    return touched / touched.sum(1, keepdim=True)
