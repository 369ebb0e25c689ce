"""Part maps and heat maps over a photograph. Images are (H,W,3) uint8 in BGR order; maps cover the whole image."""

import cv2
import numpy as np

from ..photos.drawing import PART_COLOURS


def part_colour(part: int) -> tuple[int, ...]:
    """Of a part from 1. Past the eighth, the colours come again, darker and then lighter."""
    turn, index = divmod(part - 1, len(PART_COLOURS))
    shades = [(value, 0.55 * value, 128 + value / 2, 64 + value / 3) for value in PART_COLOURS[index]]
    return tuple(round(shade[turn % 4]) for shade in shades)


def outline(image: np.ndarray, mask: np.ndarray, scale: float = 1) -> np.ndarray:
    """A copy with a white line round `mask`. It has a dark rim, so that it shows on any colour."""
    out = np.array(image, np.uint8, order="C")
    contours = cv2.findContours(np.uint8(mask), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    cv2.drawContours(out, contours, -1, (20, 20, 20), max(2, round(3 * scale)), cv2.LINE_AA)
    cv2.drawContours(out, contours, -1, (255, 255, 255), max(1, round(1.4 * scale)), cv2.LINE_AA)
    return out


def draw_part_map(
    image: np.ndarray, labels: np.ndarray, numbered: bool = False, filled: bool = True, deciding: int | None = None
) -> np.ndarray:
    """Tint and outline each part of `labels`, which has the image's size, and dim the background.

    A `deciding` part is left as it is, inside a bold outline. Its number sits on that, so as not to hide it.
    """
    out, scale = np.where(labels[..., None] > 0, image, image * 0.6), max(labels.shape) / 640
    parts = [int(part) for part in np.unique(labels) if part]
    for part in (part for part in parts if part != deciding):
        if filled:
            out[labels == part] = 0.6 * out[labels == part] + 0.4 * np.array(part_colour(part))
        elif deciding:
            out[labels == part] *= 0.7
    out = np.ascontiguousarray(out, dtype=np.uint8)
    for part in parts:
        outlines = cv2.findContours(np.uint8(labels == part), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
        colour, width = (part_colour(part), 1.5) if filled else ((200, 200, 200), 1)
        cv2.drawContours(out, outlines, -1, colour, max(1, round(width * scale)), cv2.LINE_AA)
    if deciding:
        out = outline(out, labels == deciding, 3 * scale)
    for part in parts if numbered else []:
        mask = (labels == part).astype(np.uint8)
        x, y = cv2.minMaxLoc(cv2.distanceTransform(np.pad(mask, 1), cv2.DIST_L2, 3))[3]  # its deepest point
        if part == deciding:
            _draw_number(out, part, _on_the_outline(mask, x, y), 1.3 * scale, paper=255, ink=20)
        else:
            _draw_number(out, part, (x, y), scale, paper=30, ink=255)
    return out


def _on_the_outline(mask: np.ndarray, x: int, y: int) -> tuple[int, int]:
    """Just above the part, straight up from a point within it."""
    outside = np.flatnonzero(mask[:y, min(x, mask.shape[1] - 1)] == 0)
    return x, (int(outside[-1]) if len(outside) else 0) - max(mask.shape) // 80


def _draw_number(image: np.ndarray, number: int, at: tuple[int, int], scale: float, paper: int, ink: int) -> None:
    """In a disc, which is kept within the image."""
    radius, font = round(11 * scale), cv2.FONT_HERSHEY_SIMPLEX
    x, y = np.clip(at, radius, np.array(image.shape[1::-1]) - radius).tolist()
    cv2.circle(image, (x, y), radius, (paper,) * 3, cv2.FILLED, cv2.LINE_AA)
    cv2.circle(image, (x, y), radius, (30,) * 3, 1, cv2.LINE_AA)
    (width, height), _ = cv2.getTextSize(str(number), font, 0.55 * scale, 1)
    cv2.putText(image, str(number), (x - width // 2, y + height // 2), font, 0.55 * scale, (ink,) * 3, 1, cv2.LINE_AA)


def draw_heat(image: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """Lay the positive side of `heat` (h,w), scaled by its peak, over `image`."""
    heat = np.maximum(cv2.resize(heat.astype(np.float32), image.shape[1::-1], interpolation=cv2.INTER_LINEAR), 0)
    colours = cv2.applyColorMap((255 * heat / (heat.max() or 1)).astype(np.uint8), cv2.COLORMAP_INFERNO)
    return cv2.addWeighted(image, 0.45, colours, 0.55, 0)


def draw_contrast(image: np.ndarray, signed: np.ndarray) -> np.ndarray:
    """Tint a grey copy of `image` orange where `signed` (h,w) is positive and blue where it is negative."""
    signed = cv2.resize(signed.astype(np.float32), image.shape[1::-1], interpolation=cv2.INTER_LINEAR)[..., None]
    strength = 0.85 * np.abs(signed) / (np.abs(signed).max() or 1)
    colours = np.where(signed > 0, (0, 130, 255), (255, 130, 0))
    return ((1 - strength) * image.mean(2, keepdims=True) + strength * colours).astype(np.uint8)
