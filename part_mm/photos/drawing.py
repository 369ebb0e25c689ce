"""Overlays and contact sheets. Images are (H,W,3) uint8 in BGR order; maps cover the whole image."""

from collections.abc import Sequence

import cv2
import numpy as np

# Okabe and Ito's colours, which stay apart under colour blindness.
_PALETTE = "e69f00", "56b4e9", "009e73", "cc79a7", "f0e442", "0072b2", "d55e00", "825ac8"
PART_COLOURS = [tuple(bytes.fromhex(colour)[::-1]) for colour in _PALETTE]


def draw_parts(image: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """Tint and outline each of `masks` (P,h,w), and dim what none of them holds."""
    size = image.shape[1::-1]
    full = [cv2.resize(mask.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT) for mask in masks]
    out = np.where(np.any(full, 0)[..., None], image, image * 0.55)
    colours = [PART_COLOURS[p % len(PART_COLOURS)] for p in range(len(full))]
    for mask, colour in zip(full, colours, strict=True):
        out[mask > 0] = 0.85 * out[mask > 0] + 0.15 * np.array(colour)
    out = np.ascontiguousarray(out, dtype=np.uint8)
    thickness = max(1, round(max(size) / 200))
    for p, (mask, colour) in enumerate(zip(full, colours, strict=True)):
        # Each outline is inset a little more, so that shared edges all show, but never out of a single cell.
        depth = min(p * thickness, min(size) // max(masks.shape[1:]) // 3)
        inset = cv2.erode(mask, np.ones((3, 3), np.uint8), iterations=depth, borderValue=0)
        cv2.drawContours(out, cv2.findContours(inset, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0], -1, colour, thickness)
    return out


def contact_sheet(images: Sequence[np.ndarray], columns: int, gap: int = 4) -> np.ndarray:
    """Images of one size in rows, on white."""
    height, width = (side + gap for side in images[0].shape[:2])
    columns = min(columns, len(images))
    sheet = np.full((-(-len(images) // columns) * height - gap, columns * width - gap, 3), 255, np.uint8)
    for i, image in enumerate(images):
        top, left = i // columns * height, i % columns * width
        sheet[top : top + height - gap, left : left + width - gap] = image
    return sheet
