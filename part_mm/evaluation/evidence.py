"""Each region's share of a margin, from running the model without it. The shares sum to the margin."""

import cv2
import numpy as np

_PATCH_SIDE = 128  # px
_COMPACTNESS = 1.5  # how many steps of colour one pixel of distance is worth


def share_out(margin: float, without: np.ndarray) -> np.ndarray:
    """Shares (R,) from the margins (R,) that are left when each region is taken away.

    Regions act together, so what the margin loses without each does not add up to it. Losses are scaled by c and gains
    by 1 / c, with the one c that makes them add up: each share keeps the sign and the rank that were measured. Where
    no region speaks for the margin's side, what is missing is split evenly.
    """
    lost = margin - np.asarray(without, float)
    pro, con = lost.clip(min=0), (-lost).clip(min=0)
    if (margin > 0 and not pro.any()) or (margin < 0 and not con.any()):
        return lost + (margin - lost.sum()) / len(lost)
    both = np.sqrt(margin**2 + 4 * pro.sum() * con.sum())  # c x pro + con / c
    return pro * (both + margin) / (2 * pro.sum() or 1) - con * (both - margin) / (2 * con.sum() or 1)


def grid_regions(height: int, width: int) -> tuple[np.ndarray, list[str]]:
    """For a model without parts: nine regions from 1, and their names."""
    rows, cols = np.arange(height)[:, None] * 3 // height, np.arange(width) * 3 // width
    names = [
        f"{row} {col}".replace("middle middle", "centre")
        for row in ("top", "middle", "bottom")
        for col in ("left", "middle", "right")
    ]
    return (1 + 3 * rows + cols).astype(np.uint8), names


def patch_regions(image: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Up to twelve compact patches of like colour, from 1, and their names. They are SLIC's superpixels."""
    small = cv2.resize(image, (_PATCH_SIDE, _PATCH_SIDE), interpolation=cv2.INTER_AREA)
    rows, columns = np.indices((_PATCH_SIDE, _PATCH_SIDE)).reshape(2, -1)
    colours = cv2.cvtColor(small, cv2.COLOR_BGR2LAB).reshape(-1, 3)
    points = np.column_stack([colours, _COMPACTNESS * rows, _COMPACTNESS * columns]).astype(np.float32)
    start = (4 * (rows * 3 // _PATCH_SIDE) + columns * 4 // _PATCH_SIDE).astype(np.int32)[:, None]
    rounds = (cv2.TERM_CRITERIA_MAX_ITER, 10, 0)
    clusters = cv2.kmeans(points, 12, start, rounds, 1, cv2.KMEANS_USE_INITIAL_LABELS)[1]

    # Each pixel takes the patch that holds most of its surroundings, which smooths the outlines.
    grid = clusters.reshape(_PATCH_SIDE, _PATCH_SIDE)
    votes = [cv2.GaussianBlur(np.float32(grid == patch), (0, 0), 1.5) for patch in range(12)]
    winners = np.argmax([cv2.resize(vote, image.shape[1::-1]) for vote in votes], 0)
    labels = (1 + np.unique(winners, return_inverse=True)[1].reshape(winners.shape)).astype(np.uint8)

    places, place_names = grid_regions(*labels.shape)
    names = []
    for patch in range(1, labels.max() + 1):
        place = np.bincount(places[labels == patch]).argmax()
        names.append(f"patch {patch} ({place_names[place - 1]})")
    return labels, names
