"""Second views of a batch, made from one part of each image. Nothing here waits for the device.

Shapes: B images of h x w pixels, H x W cells.
"""

import torch
import torch.nn.functional as F
from torch import Tensor


def crop_to_boxes(images: Tensor, boxes: Tensor, grid: tuple[int, int], min_side: float) -> Tensor:
    """Enlarge the region round each box to the whole image (B,3,h,w).

    Boxes (B,4) are x0, y0, x1, y1 in cells of the `grid` (H,W), the last cell included. The region has the image's
    shape, holds the box, covers at least `min_side` of each side, and is moved to lie inside the image.
    """
    height, width = grid
    x0, y0, x1, y1 = boxes.float().unbind(1)
    side = torch.maximum((x1 + 1 - x0) / width, (y1 + 1 - y0) / height).clamp(min=min_side)

    # grid_sample measures from -1 at one edge of the image to 1 at the other.
    centre_x = ((x0 + x1 + 1) / width - 1).clamp(side - 1, 1 - side)
    centre_y = ((y0 + y1 + 1) / height - 1).clamp(side - 1, 1 - side)
    xs = centre_x[:, None] + side[:, None] * _pixel_centres(images.shape[3], images.device)  # (B,w)
    ys = centre_y[:, None] + side[:, None] * _pixel_centres(images.shape[2], images.device)  # (B,h)

    # Not affine_grid, which autocast would run in half precision: too coarse to tell 448 pixels apart.
    points = torch.stack(torch.broadcast_tensors(xs[:, None, :], ys[:, :, None]), -1)
    return F.grid_sample(images, points.to(images.dtype), padding_mode="border", align_corners=False)


def _pixel_centres(count: int, device: torch.device) -> Tensor:
    return (2 * torch.arange(count, device=device) + 1) / count - 1


def hide_masks(images: Tensor, masks: Tensor) -> Tensor:
    """Paint the cells of masks (B,H,W) with 0, which in normalised images (B,3,h,w) is the mean colour."""
    hidden = F.interpolate(masks[:, None].to(images.dtype), images.shape[2:], mode="nearest-exact")
    return images * (1 - hidden)
