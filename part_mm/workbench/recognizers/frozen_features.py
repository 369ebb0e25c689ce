"""Photographs as the features of `fit`'s frozen backbones, through the cache."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...compat.autocast import autocast
from ...datasets.groups.copies import thumbnail
from ...models.families import IMAGENET
from ...photos.images import UnreadableImage, capture_time, read_photo, resize
from ...photos.pixels import PIXELS_VERSION
from .batching import DIGEST, Features, arithmetic, iter_cached_features
from .frozen import FrozenNetwork, default_dtype
from .likeness import Scenes
from .part_cache import PartCache
from .published import frozen_family

THUMBNAIL = "thumbnail"
TIME = "time"  # of capture. It is quick to read, so it is not cached
POOLED = "pooled parts"  # It needs a `PartCache`.
_KINDS = "embedding", "scene", "tokens", "attention"
BATCH = {"cpu": 8, "cuda": 128}


class _Decoded(NamedTuple):
    view: np.ndarray
    thumbnail: np.ndarray | None  # if it is wanted


def normalised(views: Sequence[np.ndarray], device: torch.device) -> Tensor:
    """BGR views as a batch under ImageNet's normalisation."""
    mean, std = torch.tensor(IMAGENET, device=device)[..., None, None]
    rgb = torch.from_numpy(np.stack(views)).to(device).permute(0, 3, 1, 2).flip(1)
    return (rgb.float() - mean) / std


def scene_feature(network: FrozenNetwork) -> str:
    """The name of the feature that tells a photograph's scene best."""
    return f"{network.name}/{'scene' if network.finds_parts else 'embedding'}"


def scenes_of(networks: Sequence[FrozenNetwork], features: Mapping[str, np.ndarray]) -> list[Scenes]:
    """From each network's `scene_feature` (N,C). Val and test photographs have only an embedding, which then serves."""
    scenes = []
    for network in networks:
        family = frozen_family(network.name)
        if family and scene_feature(network) in features:
            scenes.append(Scenes(features[scene_feature(network)], family.burst_cosine))
        else:
            scenes.append(Scenes(features[f"{network.name}/embedding"]))
    return scenes


def network_features(
    networks: Sequence[FrozenNetwork],
    size: int,
    paths: Sequence[Path],
    wanted: Collection[str],
    banner: int = 0,
    announce: Callable[[int], None] = lambda count: None,
    part_cache: PartCache | None = None,
    dtype: torch.dtype | None = None,
) -> Iterator[tuple[int, Features | UnreadableImage]]:
    """Each photograph's index with its `wanted` features: THUMBNAIL, TIME, POOLED, or "NAME/KIND" of a `describe`.

    They come with their DIGEST. One decode serves them all, and one pass serves all of a network's at one framing.
    Whenever the finder of `part_cache` sees a whole photograph, its parts are cached as well.
    """
    device = networks[0].renormalise.device
    dtype = dtype or default_dtype(device)
    cropped = {f"{network.name}/embedding": network.framing for network in networks if network.framing < 1}
    versions = {network.name: f"{network.weights} {size} {arithmetic(device, dtype)}" for network in networks}

    def cache_key(name: str) -> str:
        """It holds all that the feature depends on, but for the photograph's content."""
        if part_cache and name == POOLED:
            return part_cache.pooled_key
        network_name = name.rpartition("/")[0]
        key = f"{name} {PIXELS_VERSION} {banner} {versions.get(network_name, '')}"
        return f"{key} middle {cropped[name]}" if name in cropped else key

    def decode(path: Path) -> _Decoded:
        image = read_photo(path, banner)
        return _Decoded(resize(image, size, size), thumbnail(image) if THUMBNAIL in wanted else None)

    def forward(keys: Sequence[str], batch: list[_Decoded]) -> dict[str, Tensor]:
        features = {}
        if cache_key(THUMBNAIL) in keys:
            features[THUMBNAIL] = torch.from_numpy(np.array([photo.thumbnail for photo in batch]))
        images = normalised([photo.view for photo in batch], device)
        parts = {}
        for network in networks:
            kinds = [kind for kind in _KINDS if cache_key(f"{network.name}/{kind}") in keys]
            caches_parts = part_cache is not None and part_cache.finder is network
            if not kinds and not (caches_parts and cache_key(POOLED) in keys):
                continue
            features |= _describe(network, images, kinds, dtype, with_tokens=caches_parts)
            if part_cache and caches_parts and f"{network.name}/tokens" in features:
                parts = part_cache.entries(features[f"{network.name}/tokens"], features[f"{network.name}/attention"])
        return parts | {cache_key(name): rows for name, rows in features.items() if cache_key(name) in keys}

    key_of = {name: cache_key(name) for name in wanted if name != TIME}
    batch_size = BATCH.get(device.type, 16)
    for index, cached in iter_cached_features(paths, list(key_of.values()), decode, forward, batch_size, announce):
        if isinstance(cached, UnreadableImage):
            yield index, cached
            continue
        features = {name: cached[key] for name, key in key_of.items()} | {DIGEST: cached[DIGEST]}
        if TIME in wanted:
            features[TIME] = np.array(capture_time(paths[index]), np.float64)
        yield index, features


def _describe(
    network: FrozenNetwork, images: Tensor, kinds: list[str], dtype: torch.dtype, with_tokens: bool
) -> dict[str, Tensor]:
    """Only the embedding follows the framing. Scenes and parts are of the whole photograph."""
    is_cropped = network.framing < 1
    described = {}
    with autocast(images.device, dtype):
        if not is_cropped or kinds != ["embedding"]:
            described = network.describe(images, with_tokens or "tokens" in kinds or "attention" in kinds)
        if is_cropped and "embedding" in kinds:
            described["embedding"] = network(images)
    # Tokens are by far the largest, so they are kept in half precision.
    return {f"{network.name}/{kind}": x.half() if kind == "tokens" else x.float() for kind, x in described.items()}
