"""Shares the photographs among the processes, embeds them through the cache, and gathers the features."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from mmengine.dist import get_rank, get_world_size
from torch import Tensor

from ...compat.distributed import from_every_process
from ...datasets.catalog import Photo, Problem
from ...datasets.groups.audit import refuse_unreadable
from ...photos.images import UnreadableImage
from ..recognizers.batching import DIGEST
from ..recognizers.frozen import FrozenNetwork
from ..recognizers.frozen_features import POOLED, network_features
from ..recognizers.part_cache import PartCache
from ..recognizers.prototypes import Prototypes
from .options import Progress
from .plan import FitPlan


@dataclass
class Embedded:
    photos: list[Photo]  # those that can be read
    features: dict[str, np.ndarray]  # by name, a row for each of the photographs
    unreadable: list[Problem]
    dtype: torch.dtype | None = None  # that the networks ran in

    @property
    def digests(self) -> list[str]:
        """Of the bytes that were embedded."""
        return self.features[DIGEST].tolist() if self.photos else []

    def embeddings(self, networks: Sequence[FrozenNetwork]) -> dict[str, Tensor]:
        return {network.name: torch.from_numpy(self.features[f"{network.name}/embedding"]) for network in networks}

    @property
    def pooled(self) -> Tensor | None:
        return torch.from_numpy(self.features[POOLED]) if POOLED in self.features else None


@dataclass
class _Share:
    """What one process made of its photographs. Each feature is allocated whole, so that no second copy is held."""

    features: dict[str, np.ndarray] = field(default_factory=dict)  # a row for each of its photographs
    unreadable: dict[int, str] = field(default_factory=dict)  # the reason, by index
    computed: list[int] = field(default_factory=list)  # the indices of those uncached that could be read


class Embedder:
    def __init__(self, plan: FitPlan, networks: Sequence[FrozenNetwork], progress: Progress) -> None:
        self.plan = plan
        self.networks = networks
        self.progress = progress
        self.size = max(network.size for network in networks if network.name in plan.backbones)
        self.part_cache: PartCache | None = None  # once the parts are known
        self.computed: set[str] = set()  # the paths of the photographs that were not in the cache

    def cache_of(self, prototypes: Prototypes) -> PartCache:
        finder = next(network for network in self.networks if network.name == self.plan.parts.finder)
        return PartCache(finder, prototypes, self.size, self.plan.dtype, self.plan.catalog.banner)

    def embed(self, photos: list[Photo], wanted: Collection[str], stage: str, is_sample: bool = False) -> Embedded:
        """Every process must call it, and gets the whole result. A sample's unreadable files are named later."""
        shares = from_every_process(lambda: self._embed_local_share(photos, wanted, stage))
        reasons = {index: reason for share in shares for index, reason in share.unreadable.items()}
        unreadable = [Problem(photos[index].path, reasons[index]) for index in sorted(reasons)]
        if not (self.plan.skip_unreadable or is_sample):
            refuse_unreadable(unreadable, self.plan.catalog.root, "fit")

        features = shares[0].features
        if len(shares) > 1:
            features = {}
            for rank, share in enumerate(shares):
                for name, rows in share.features.items():
                    gathered = features.setdefault(name, np.zeros((len(photos), *rows.shape[1:]), rows.dtype))
                    gathered[rank :: len(shares)] = rows
        if reasons:
            features = {name: np.delete(rows, list(reasons), 0) for name, rows in features.items()}
        self.computed.update(photos[index].path for share in shares for index in share.computed)
        readable = [photo for index, photo in enumerate(photos) if index not in reasons]
        return Embedded(readable, features, unreadable, self.plan.dtype)

    def _embed_local_share(self, photos: list[Photo], wanted: Collection[str], stage: str) -> _Share:
        catalog, dtype = self.plan.catalog, self.plan.dtype
        local_indices = range(get_rank(), len(photos), get_world_size())
        paths = [catalog.root / photos[index].path for index in local_indices]
        share = _Share()
        uncached: list[int] = []  # how many, once that is known
        results = network_features(
            self.networks, self.size, paths, wanted, catalog.banner, uncached.append, self.part_cache, dtype
        )
        for done, (position, features) in enumerate(results, 1):
            index = local_indices[position]
            if isinstance(features, UnreadableImage):
                share.unreadable[index] = features.reason
            else:
                for name, value in features.items():
                    if name not in share.features:
                        share.features[name] = np.zeros((len(paths), *value.shape), value.dtype)
                    share.features[name][position] = value
            if any(uncached):  # Cached photographs come first, so progress counts only the rest.
                self.progress(stage, done - (len(paths) - uncached[-1]), uncached[-1])
                if index not in share.unreadable:
                    share.computed.append(index)
        return share
