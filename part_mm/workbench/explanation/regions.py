"""Each region's share of a margin, from running the model without it. The shares sum to the margin."""

import cv2
import numpy as np

_PATCH_SIDE = 128  # px
_COMPACTNESS = 1.5  # how many steps of colour one pixel of distance is worth
_COLOURS_IN_A_PATCH = 4
_MOST_PIECES = 6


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
    names = ["top left", "top middle", "top right", "middle left", "centre", "middle right"]
    names += ["bottom left", "bottom middle", "bottom right"]
    return (1 + 3 * rows + cols).astype(np.uint8), names


def patch_regions(image: np.ndarray) -> np.ndarray:
    """Up to twelve compact patches of like colour, from 1. They are SLIC's superpixels."""
    rows, columns = np.indices((_PATCH_SIDE, _PATCH_SIDE))
    start = 4 * (rows * 3 // _PATCH_SIDE) + columns * 4 // _PATCH_SIDE
    points, labels = _colours_and_places(image).reshape(-1, 5), start.reshape(-1, 1).astype(np.int32)
    rounds = (cv2.TERM_CRITERIA_MAX_ITER, 10, 0)
    clusters = cv2.kmeans(points, 12, labels, rounds, 1, cv2.KMEANS_USE_INITIAL_LABELS)[1].reshape(start.shape)
    winners = np.argmax([_smoothed(clusters == patch, image) for patch in range(12)], 0)
    return (1 + np.unique(winners, return_inverse=True)[1].reshape(winners.shape)).astype(np.uint8)


def pieces_of(image: np.ndarray, patch: np.ndarray) -> np.ndarray:
    """The largest connected pieces of one colour in a patch (H,W), from 1: a beak, and the leaves behind it."""
    inside = cv2.resize(np.uint8(patch), (_PATCH_SIDE, _PATCH_SIDE), interpolation=cv2.INTER_NEAREST_EXACT) > 0
    colours = _colours_and_places(image)[..., :3]
    pieces = np.zeros(patch.shape, np.uint8)
    if not inside.any():
        return pieces

    # Each colour of the palette is the furthest from those before it, so a small bright mark gets its own.
    distances = np.linalg.norm(colours - np.median(colours[inside], 0), axis=2)[None]
    for _ in range(_COLOURS_IN_A_PATCH - 1):
        furthest = colours[inside][distances.min(0)[inside].argmax()]
        distances = np.concatenate([distances, np.linalg.norm(colours - furthest, axis=2)[None]])
    nearest = distances.argmin(0)
    votes = [_smoothed(inside & (nearest == colour), image) for colour in range(_COLOURS_IN_A_PATCH)]
    winners = np.argmax(votes, 0)

    components = np.zeros(patch.shape, np.int32)
    for colour in range(_COLOURS_IN_A_PATCH):
        numbered = cv2.connectedComponents(np.uint8(patch & (winners == colour)))[1]
        components = np.where(numbered > 0, components.max() + numbered, components)
    areas = np.bincount(components.ravel())[1:]
    for number, component in enumerate(np.argsort(-areas, kind="stable")[:_MOST_PIECES], 1):
        pieces[components == component + 1] = number
    return pieces


def patch_names(labels: np.ndarray) -> list[str]:
    places, place_names = grid_regions(*labels.shape)
    names = []
    for patch in range(1, labels.max() + 1):
        place = np.bincount(places[labels == patch]).argmax()
        names.append(f"patch {patch} ({place_names[place - 1]})")
    return names


def _colours_and_places(image: np.ndarray) -> np.ndarray:
    """(side,side,5): L, a, b, row and column."""
    small = cv2.resize(image, (_PATCH_SIDE, _PATCH_SIDE), interpolation=cv2.INTER_AREA)
    places = _COMPACTNESS * np.indices((_PATCH_SIDE, _PATCH_SIDE))
    return np.dstack([cv2.cvtColor(small, cv2.COLOR_BGR2LAB), *places]).astype(np.float32)


def _smoothed(mask: np.ndarray, image: np.ndarray) -> np.ndarray:
    """At the image's size: how much of each pixel's surroundings lies in the small mask."""
    return cv2.resize(cv2.GaussianBlur(np.float32(mask), (0, 0), 1.5), image.shape[1::-1])
