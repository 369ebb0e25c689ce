"""How well parts lie on the object, by CUB's boxes and keypoints, beside parts that ignore the image.

Shapes: P parts, H x W cells. Positions are in cells, so the model's view runs from (0, 0) to (W, H).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch

from ..datasets.readers.benchmarks.cub import read_landmarks
from ..layers.discovery import mask_overlap
from ..utils.errors import PartError


@dataclass
class Tally:
    inside: int  # part cells whose centre is in the box
    cells: int
    overlap: float
    pairs: list[tuple[int, int]]  # for each keypoint in view: its kind, and the part that wins there


def tally(masks: np.ndarray, maps: np.ndarray, box: np.ndarray, keypoints: np.ndarray) -> Tally:
    """Score one image's masks and maps (P,H,W) against its box x0, y0, x1, y1 and keypoints (n,3) x, y, kind."""
    height, width = masks.shape[1:]
    y, x = np.mgrid[:height, :width] + 0.5
    in_box = (x >= box[0]) & (x <= box[2]) & (y >= box[1]) & (y <= box[3])
    # A tie has no winner: giving it to the first part would make the score depend on the parts' order.
    winners = np.where((maps == maps.max(0)).sum(0) == 1, maps.argmax(0), -1)
    in_view = [(u, v, kind) for u, v, kind in keypoints if 0 <= u < width and 0 <= v < height]
    pairs = [(int(kind), int(winners[int(v), int(u)])) for u, v, kind in in_view]
    return Tally(int((masks & in_box).sum()), int(masks.sum()), mask_overlap(torch.tensor(masks)[None]).item(), pairs)


def agreement(pairs: Sequence[tuple[int, int]]) -> tuple[float, float]:
    """NMI (over the mean entropy) and ARI between the two labellings, from 0 to 1."""
    from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

    if len(pairs) < 2:
        return math.nan, math.nan
    kinds, parts = zip(*pairs, strict=True)
    return float(normalized_mutual_info_score(kinds, parts)), float(adjusted_rand_score(kinds, parts))


def summarise(tallies: Sequence[Tally]) -> dict[str, float]:
    """Percentages, pooled over the images."""
    nmi, ari = agreement([pair for t in tallies for pair in t.pairs])
    inside = sum(t.inside for t in tallies) / max(1, sum(t.cells for t in tallies))
    scores = dict(inside=inside, overlap=fmean(t.overlap for t in tallies), nmi=nmi, ari=ari)
    return {name: 100 * value for name, value in scores.items()}


def blind_parts(masks: np.ndarray, random: np.random.Generator) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """(masks, maps) of three kinds of parts that never see the image.

    Random cells and discs round the centre have the sizes of `masks`. The fixed grid tiles the whole view.
    """
    count, height, width = masks.shape
    y, x = (np.mgrid[:height, :width] + 0.5) / np.array([height, width])[:, None, None]
    part = np.arange(count)[:, None, None]
    angle, columns = 2 * np.pi * part / count + 0.7, math.ceil(math.sqrt(count))
    centre = -np.hypot(x - 0.5 - 0.1 * np.cos(angle), y - 0.5 - 0.1 * np.sin(angle))
    row, column = (y * math.ceil(count / columns)).astype(int), (x * columns).astype(int)
    tiles = np.minimum(row * columns + column, count - 1) == part

    def sized(maps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ranks = (-maps).reshape(count, -1).argsort(1).argsort(1).reshape(masks.shape)
        return ranks < masks.sum((1, 2), keepdims=True), maps

    return {"random": sized(random.random(masks.shape)), "centre": sized(centre), "grid": (tiles, tiles.astype(float))}


def tally_with_baselines(
    masks: np.ndarray, maps: np.ndarray, box: np.ndarray, keypoints: np.ndarray, view: Any, seed: int
) -> dict[str, Tally]:
    """Ours and the blind kinds. The box, the keypoints and the view's two corners are in the photograph's pixels."""
    origin, end = view
    scale = masks.shape[:0:-1] / (end - origin)
    box = ((box.reshape(2, 2) - origin) * scale).ravel()
    keypoints = np.column_stack([(keypoints[:, :2] - origin) * scale, keypoints[:, 2]])
    kinds = {"ours": (masks, maps), **blind_parts(masks, np.random.default_rng(seed))}
    return {kind: tally(*parts, box, keypoints) for kind, parts in kinds.items()}


def require_landmarks(root: Path) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    if not (root / "parts" / "part_locs.txt").is_file():
        raise PartError(f"Part metrics need CUB's bounding_boxes.txt and parts/part_locs.txt, which {root} lacks.")
    return read_landmarks(root)
