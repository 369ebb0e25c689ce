"""The parts of the training photographs, which `fit` leaves in the cache so that an explanation need not find them.

Shapes: B images, P parts, H x W cells, C channels.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...photos.content import digests
from ...photos.pixels import PIXELS_VERSION
from .batching import arithmetic
from .feature_cache import FeatureCache, address
from .frozen import FrozenNetwork
from .prototypes import Prototypes, part_scores, pool_parts, winners
from .published import weights_digest


class PartGrid(NamedTuple):
    scores: np.ndarray  # (P+1,H,W), as `part_scores` gives them
    descriptors: np.ndarray  # (P,C), of length 1: how each part looks


def find_part_grids(tokens: Tensor, attention: Tensor, prototypes: Prototypes) -> tuple[Tensor, Tensor]:
    """The fields of `PartGrid`, for a batch."""
    tokens = tokens.float()
    scores = part_scores(tokens, attention.float(), prototypes.to(tokens.device))
    in_part = F.one_hot(winners(scores).flatten(1), scores.shape[1])[..., 1:].float()  # (B,cells,P)
    return scores, F.normalize(in_part.mT @ tokens, dim=2)


class PartCache:
    """For one set of prototypes, on views of one `size`."""

    def __init__(
        self, finder: FrozenNetwork, prototypes: Prototypes, size: int, dtype: torch.dtype, banner: int = 0
    ) -> None:
        self.finder = finder
        self.prototypes = prototypes
        version = f"{PIXELS_VERSION} {banner} {finder.weights} {size} {weights_digest(prototypes._asdict())}"
        version += f" {arithmetic(finder.renormalise.device, dtype)}"
        self.keys = [f"{finder.name}/part {field} {version}" for field in PartGrid._fields]
        self.pooled_key = f"{finder.name}/pooled parts {version}"

    def entries(self, tokens: Tensor, attention: Tensor) -> dict[str, Tensor]:
        """What to cache for a batch, by key."""
        grids = find_part_grids(tokens, attention, self.prototypes)
        pooled = pool_parts(tokens.float(), attention.float(), self.prototypes.to(tokens.device))
        return {key: rows.half() for key, rows in zip([*self.keys, self.pooled_key], [*grids, pooled], strict=True)}

    def put(self, paths: Sequence[Path], contents: Sequence[str], tokens: Tensor, attention: Tensor) -> None:
        """For photographs that were embedded before the parts were known. `contents` are their digests."""
        with FeatureCache() as cache:
            for row, (path, digest) in enumerate(zip(paths, contents, strict=True)):
                entries = self.entries(tokens[row, None], attention[row, None])
                cache.put(address(path, digest), {key: rows[0].numpy() for key, rows in entries.items()})

    def get(self, paths: Sequence[Path]) -> dict[int, PartGrid]:
        """By index, those that are cached."""
        grids = {}
        with FeatureCache() as cache:
            for index, digest in enumerate(digests(paths)):
                cached = cache.get(address(paths[index], digest), self.keys)
                if len(cached) == len(self.keys):
                    grids[index] = PartGrid(*(cached[key].astype(np.float32) for key in self.keys))
        return grids
