"""The published protocol for parts on CUB (as in PDiscoFormer, Aniraj et al., 2024), with the background included.

Shapes: N photographs, K parts, H x W cells. Positions run from 0 to 1 over the model's view.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from ..layers.discovery import hard_masks
from .part_quality import agreement

_FINE = 4  # the centres are measured on a grid this many times finer


class FoundParts(NamedTuple):
    masks: np.ndarray  # (K,H,W) bool. They may overlap
    maps: np.ndarray  # (K,H,W)
    scores: np.ndarray  # (K+1,H,W), the background's first. The highest at a cell wins it


class Located(NamedTuple):
    """One photograph's parts against its visible keypoints."""

    kinds: np.ndarray  # (n,)
    points: np.ndarray  # (n,2) as x, y
    winners: np.ndarray  # (n,) 0 for the background
    centres: np.ndarray  # (K,2); NaN for a part that is absent


@torch.no_grad()
def find_trained_parts(model: Any, image: np.ndarray, label: int | None = None) -> FoundParts:
    """In a PART from `train`. `label` is for a discovery that the class guides."""
    view = torch.from_numpy(model.card.preprocessing.view(image)).permute(2, 0, 1)
    images = model.data_preprocessor({"inputs": view[None]})["inputs"]
    labels = None if label is None else torch.tensor([label], device=images.device)
    _, parts = model.head.parts.find(model.extract_feat(images)[0], labels)
    masks, maps = hard_masks(parts.masks)[0].cpu().numpy(), parts.maps[0].float().cpu().numpy()
    # Within its mask a part scores from 1 to 2, and outside it 0. The background scores 0.5 everywhere.
    scores = np.concatenate([np.full_like(maps[:1], 0.5), masks * (1 + maps)])
    return FoundParts(masks, maps, scores)


def locate(scores: np.ndarray, keypoints: np.ndarray) -> Located:
    """Upsample `scores` (K+1,H,W) bilinearly, and read the winner at each of `keypoints` (n,3): x, y and kind."""
    maps, points = torch.from_numpy(scores).float()[None], keypoints[:, :2]
    grid = torch.from_numpy(2 * points - 1).float()[None, None]
    at = F.grid_sample(maps, grid, align_corners=False, padding_mode="border")
    in_view = ((points >= 0) & (points <= 1)).all(1)  # What the crop cuts off is in no part.
    labels = F.interpolate(maps, scale_factor=_FINE, mode="bilinear")[0].argmax(0).numpy()
    places = (np.argwhere(labels == k)[:, ::-1] for k in range(1, len(scores)))
    centres = [(cells.mean(0) + 0.5) / labels.shape[::-1] if len(cells) else (np.nan, np.nan) for cells in places]
    return Located(keypoints[:, 2].astype(int), points, at[0, :, 0].argmax(0).numpy() * in_view, np.array(centres))


def keypoint_error(fitted_on: Sequence[Located], scored: Sequence[Located]) -> float:
    """The mean distance, as a share of the view's side, when each keypoint is regressed linearly from the centres."""
    from sklearn.linear_model import LinearRegression

    def inputs(photos: Sequence[Located]) -> np.ndarray:
        """An absent part stands at the mean of the others."""
        centres = np.array([photo.centres for photo in photos])
        means = np.nansum(centres, 1, keepdims=True) / (~np.isnan(centres)).sum(1, keepdims=True).clip(min=1)
        return np.where(np.isnan(centres), means, centres).reshape(len(photos), -1)

    def points(photos: Sequence[Located], kind: int) -> np.ndarray:
        return np.array([photo.points[photo.kinds == kind][0] for photo in photos])

    distances = []
    for kind in np.unique(np.concatenate([photo.kinds for photo in scored])):
        train, test = ([photo for photo in each if kind in photo.kinds] for each in (fitted_on, scored))
        if train:
            predicted = LinearRegression().fit(inputs(train), points(train, kind)).predict(inputs(test))
            distances += list(np.linalg.norm(predicted - points(test, kind), axis=1))
    return float(np.mean(distances))


def protocol_scores(fitted_on: Sequence[Located], scored: Sequence[Located]) -> dict[str, float]:
    """Percentages."""
    pairs = [pair for photo in scored for pair in zip(photo.kinds.tolist(), photo.winners.tolist(), strict=True)]
    nmi, ari = agreement(pairs)
    background = float(np.mean([winner == 0 for _, winner in pairs]))
    error = keypoint_error(fitted_on, scored)
    figures = dict(nmi=nmi, ari=ari, keypoint_error=error, keypoints_on_background=background)
    return {name: 100 * value for name, value in figures.items()}
