"""Parts with identity: prototypes of a frozen vision transformer's tokens, found without labels or gradients.

Shapes: B images, N = H x W cells, C channels, K parts. `tokens` joins the last two layers' outputs, each of length 1,
and `attention` is the class token's, in the last layer.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

# Cells weigh as their attention to this power. It gives the head of a bird, which is small, its share of the parts.
ATTENTION_POWER = 0.75
STEADY = 0.65  # the least `steadiness` of parts that are worth showing
SOFTNESS = 0.1  # of a cell's share in a part. With hard shares, a rounding error would move whole cells
_KINDS, _STREWN = 12, 0.6  # Of so many kinds of cell, one that is less steady than this is clutter.
_TRIES, _TRIED_ON, _OBJECT_IMAGES = 6, 12_000, 160


class Prototypes(NamedTuple):
    objectness: Tensor  # (C+1,) a linear discriminant and its bias: +1 on the object, -1 off it
    centres: Tensor  # (K,C) of length 1

    def to(self, device: torch.device) -> "Prototypes":
        return Prototypes(self.objectness.to(device), self.centres.to(device))


class PrototypeParts(nn.Module):
    objectness: Tensor
    centres: Tensor

    def __init__(self, num_parts: int, channels: int) -> None:
        super().__init__()
        self.register_buffer("objectness", torch.zeros(channels + 1))
        self.register_buffer("centres", torch.zeros(num_parts, channels))

    @property
    def prototypes(self) -> Prototypes:
        return Prototypes(self.objectness, self.centres)


def object_scores(tokens: Tensor, objectness: Tensor) -> Tensor:  # (B,N,C) -> (B,N)
    return tokens @ objectness[:-1] + objectness[-1]


def part_scores(tokens: Tensor, attention: Tensor, prototypes: Prototypes) -> Tensor:
    """(B,K+1,H,W): the object's score, then each cell's cosine to each prototype."""
    objects = object_scores(tokens, prototypes.objectness)
    cosines = _centred(tokens, attention, objects > 0)[0] @ prototypes.centres.T
    side = math.isqrt(tokens.shape[1])
    return torch.cat([objects[..., None], cosines], 2).mT.unflatten(2, (side, side))


def winners(scores: Tensor) -> Tensor:
    """(B,H,W): 0 for the background, or a part from 1."""
    return (1 + scores[:, 1:].argmax(1)) * (scores[:, 0] > 0)


def pool_parts(tokens: Tensor, attention: Tensor, prototypes: Prototypes) -> Tensor:
    """(B,KC/2), of length 1: the last layer's cells, summed within each part. An absent part gets the mean cell."""
    scores = part_scores(tokens, attention, prototypes).flatten(2) / SOFTNESS
    shares = scores[:, :1].sigmoid() * scores[:, 1:].softmax(1)  # (B,K,N)
    parts = (shares + 0.5 / tokens.shape[1]) @ tokens[..., tokens.shape[2] // 2 :]
    return F.normalize(F.normalize(parts, dim=2).flatten(1), dim=1)


def grid_labels(tokens: Tensor, attention: Tensor, prototypes: Prototypes) -> np.ndarray:
    """`winners`, for any number of images."""
    batches = zip(tokens.split(32), attention.split(32), strict=True)
    return torch.cat([winners(part_scores(*each, prototypes)) for each in batches]).numpy()


def _centred(tokens: Tensor, attention: Tensor, on_object: Tensor) -> tuple[Tensor, Tensor]:
    """Less the object's own mean, which holds its class. Also the cells' weights, which sum to 1 in each image."""
    weights = attention**ATTENTION_POWER * on_object
    weights = weights / weights.sum(1, keepdim=True).clamp(min=1e-12)
    return F.normalize(tokens - weights[:, None] @ tokens, dim=2), weights


def fit_prototypes(tokens: Tensor, attention: Tensor, num_parts: int) -> Prototypes | None:
    """None if the images have too few cells on an object. Parts are numbered from the top of the image down."""
    some = slice(None, None, 1 + len(tokens) // _OBJECT_IMAGES)
    objectness, clutter = _fit_objectness(tokens[some], attention[some]), torch.zeros_like(attention, dtype=torch.bool)
    for _ in range(2):
        if (strewn := _strewn(tokens, attention * ~clutter, objectness, some)) is None:
            break
        clutter |= strewn
        on_object = (object_scores(tokens[some], objectness) > 0) & ~clutter[some]
        if on_object.any():
            objectness = _discriminant(tokens[some][on_object], tokens[some][~on_object])
    return _cluster(tokens, attention * ~clutter, objectness, num_parts, _TRIES)


def _cluster(tokens: Tensor, attention: Tensor, objectness: Tensor, num_parts: int, tries: int) -> Prototypes | None:
    from sklearn.cluster import kmeans_plusplus

    on_object = object_scores(tokens, objectness) > 0
    cells, weights = _object_cells(tokens, attention, on_object)
    if (weights > 0).sum() < 4 * num_parts:
        return None

    # Several starts are tried on a sample, and the best is refined on every cell.
    sample = torch.randperm(len(cells), generator=torch.Generator().manual_seed(0))[:_TRIED_ON]
    tried, their_weights = cells[sample], weights[sample]
    results = []
    for seed in range(tries):
        start, _ = kmeans_plusplus(tried.numpy(), num_parts, sample_weight=their_weights.numpy(), random_state=seed)
        results.append(spherical_k_means(tried, their_weights, torch.from_numpy(start), 20))
    best_start, _ = max(results, key=lambda result: result[1])
    centres, _ = spherical_k_means(cells, weights, best_start, 5)

    members = F.one_hot((cells @ centres.T).argmax(1), num_parts).float()
    mean_position = on_object.nonzero()[:, 1].float() @ members / members.sum(0).clamp(min=1)
    return Prototypes(objectness, centres[mean_position.argsort(stable=True)])


def _object_cells(tokens: Tensor, attention: Tensor, on_object: Tensor) -> tuple[Tensor, Tensor]:
    """The centred tokens (n,C) of all images' objects, and their weights (n,)."""
    cells, weights = [], []
    for images in torch.arange(len(tokens)).split(32):
        centred, image_weights = _centred(tokens[images], attention[images], on_object[images])
        cells.append(centred[on_object[images]])
        weights.append(image_weights[on_object[images]])
    return torch.cat(cells), torch.cat(weights)


def _strewn(tokens: Tensor, attention: Tensor, objectness: Tensor, some: slice) -> Tensor | None:
    """(B,N): twigs and leaves draw attention too, but lie in many pieces. None if no kind of cell does, or most do."""
    kinds = _cluster(tokens[some], attention[some], objectness, _KINDS, 1)
    if kinds is None:
        return None
    labels = grid_labels(tokens, attention, kinds)
    strewn = []
    for kind in range(1, _KINDS + 1):
        masks = labels[some] == kind
        where_present = masks[masks.any((1, 2))]
        if len(where_present) and steadiness(where_present) < _STREWN:
            strewn.append(kind)
    if not 0 < len(strewn) <= _KINDS // 2:
        return None
    return torch.from_numpy(np.isin(labels, strewn)).flatten(1)


def spherical_k_means(cells: Tensor, weights: Tensor, centres: Tensor, steps: int) -> tuple[Tensor, float]:
    """The centres, and the cells' weighted cosine to them. scikit-learn's k-means is Euclidean only."""
    for _ in range(steps):
        cosines, nearest = (cells @ centres.T).max(1)
        sums = (F.one_hot(nearest, len(centres)) * weights[:, None]).T @ cells
        centres = F.normalize(torch.where(sums.any(1, keepdim=True), sums, centres), dim=1)
    return centres, float(cosines @ weights)


def _fit_objectness(tokens: Tensor, attention: Tensor) -> Tensor:
    """Between the most attended cells and the border's least attended, and then again on its own answer."""
    side, rank = math.isqrt(tokens.shape[1]), attention.argsort(1).argsort(1) / attention.shape[1]
    border = F.pad(torch.zeros(side - 2, side - 2), (1, 1, 1, 1), value=1).flatten().bool()
    first = _discriminant(tokens[rank >= 0.9], tokens[border & (rank < 0.5)])
    on_object = object_scores(tokens, first) > 0
    return _discriminant(tokens[on_object], tokens[~on_object]) if 0 < on_object.float().mean() < 1 else first


def _discriminant(inside: Tensor, outside: Tensor) -> Tensor:
    covariance = sum(each.T.cov(correction=0) for each in (inside, outside)) / 2
    covariance.diagonal().add_(0.1 * covariance.diagonal().mean() + 1e-9)  # type: ignore[union-attr]
    a, b = inside.mean(0), outside.mean(0)
    weight = torch.linalg.solve(covariance, a - b)
    return torch.cat([2 * weight, -(weight @ (a + b))[None]]) / (weight @ (a - b)).clamp(min=1e-9)


def steadiness(labels: np.ndarray) -> float:
    """The mean share of an object's cells (B,H,W) that lie in their part's largest piece, and in the object's.

    It is about 0.9 on birds and cars. On a shelf, the "object" is several things, and it is 0.5. In a heap of apples,
    each "part" is strewn over the image.
    """
    from scipy.ndimage import label

    def largest_piece(mask: np.ndarray) -> np.ndarray:
        pieces = label(mask, np.ones((3, 3)))[0]
        return pieces == np.bincount(pieces[mask]).argmax()

    def share(image: np.ndarray) -> float:
        if not image.any():
            return 0.0
        of_parts = np.any([largest_piece(image == part) for part in np.unique(image[image > 0])], 0)
        return (of_parts & largest_piece(image > 0)).sum() / (image > 0).sum()

    return float(np.mean([share(image) for image in labels]))
