"""The one loop from photographs to features: batched, read ahead in threads, and cached by content."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from ...photos.boxes import file_of
from ...photos.content import digest, digests
from ...photos.images import UnreadableImage
from ...utils.errors import PartError
from ...utils.files import stamp
from ...utils.threads import read_ahead
from .feature_cache import FeatureCache, address

T = TypeVar("T")
Features = dict[str, np.ndarray]  # one photograph's, by key
Forward = Callable[[list[Any]], Mapping[str, Tensor]]  # from a batch of views to a row for each, by key
DIGEST = "digest"  # Of the bytes that a photograph's features were made from, whatever the file holds by now.


def iter_features(
    sources: Iterable[T], view: Callable[[T], Any], forward: Forward, batch_size: int = 16
) -> Iterator[tuple[T, Features | UnreadableImage]]:
    """Each source, in order, with its row of what `forward` makes of a batch of views, or why it cannot be read."""

    def try_view(source: T) -> Any:
        try:
            return view(source)
        except UnreadableImage as error:
            return error

    for batch in read_ahead(sources, try_view, batch_size):
        rows = iter(rows_of(forward, [item for _, item in batch if not isinstance(item, UnreadableImage)]))
        for source, item in batch:
            yield source, item if isinstance(item, UnreadableImage) else next(rows)


@torch.no_grad()
def rows_of(forward: Forward, views: list[Any]) -> list[Features]:
    """A batch that does not fit into a GPU's memory is done in halves."""
    if not views:
        return []
    try:
        arrays = {key: tensor.cpu().numpy() for key, tensor in forward(views).items()}
    except RuntimeError as error:
        if "out of memory" not in str(error):  # MPS raises a plain RuntimeError, and CUDA a subclass.
            raise
        if len(views) == 1:
            raise PartError("The GPU has too little memory for even one photograph. Pass --device cpu.") from None
        arrays = None  # The halves run outside this block, whose traceback holds the failed batch's tensors.
    if arrays is None:
        middle = len(views) // 2
        return rows_of(forward, views[:middle]) + rows_of(forward, views[middle:])
    return [{key: array[i] for key, array in arrays.items()} for i in range(len(views))]


def arithmetic(device: torch.device, dtype: torch.dtype) -> str:
    """For a key: what computes a feature. Another number format or device rounds otherwise, and may flip an answer."""
    if device.type == "cuda":
        return f"{dtype} {torch.cuda.get_device_name(device)}"
    if device.type != "cpu":
        return f"{dtype} {device.type}"
    return str(dtype) if dtype == torch.float32 else f"{dtype} {torch.backends.cpu.get_cpu_capability()}"


def iter_cached_features(
    paths: Sequence[Path],
    wanted: Sequence[str],
    view: Callable[[Path], Any],
    forward: Callable[[Sequence[str], list[Any]], Mapping[str, Tensor]],
    batch_size: int = 16,
    announce: Callable[[int], None] = lambda count: None,
) -> Iterator[tuple[int, Features | UnreadableImage]]:
    """Each path's index with its features, by the `wanted` keys, and their DIGEST. Cached photographs come first.

    `forward(keys, views)` computes the rest, and `announce` is told beforehand for how many photographs. Whatever else
    `forward` gives is cached too.
    """
    by_missing_keys: dict[tuple[str, ...], list[int]] = defaultdict(list)
    digest_of_view: dict[int, str] = {}  # by index

    def read(index: int) -> Any:
        """The file may have been replaced since it was looked up. One that keeps changing gets no digest."""
        for _ in range(3):
            before = stamp(file_of(paths[index]))
            content, seen = digest(paths[index]), view(paths[index])
            is_unchanged = stamp(file_of(paths[index])) == before
            digest_of_view[index] = content if is_unchanged else ""
            if is_unchanged:
                break
        return seen

    def compute(indices: list[int], keys: Sequence[str]) -> Iterator[tuple[int, Features | UnreadableImage]]:
        for index, computed in iter_features(indices, read, partial(forward, keys), batch_size):
            if isinstance(computed, UnreadableImage):
                yield index, computed
                continue
            # What was cached is read again, so that it need not be held meanwhile.
            content = digest_of_view.pop(index)
            place = address(paths[index], content)
            rest = [key for key in wanted if key not in keys]
            cached = cache.get(place, rest)
            cache.put(place, computed)
            if len(cached) == len(rest):
                yield index, cached | computed | _named(content)
            else:  # It was evicted or replaced meanwhile.
                yield from compute([index], wanted)

    with FeatureCache() as cache:
        for index, content in enumerate(digests(paths)):
            cached = cache.get(address(paths[index], content), wanted)
            if missing := tuple(key for key in wanted if key not in cached):
                by_missing_keys[missing].append(index)
            else:
                yield index, cached | _named(content)
        announce(sum(map(len, by_missing_keys.values())))
        for missing, indices in by_missing_keys.items():
            yield from compute(indices, missing)


def _named(digest: str) -> Features:
    return {DIGEST: np.array(digest, "U32")}


def iter_cached_files(
    paths: Sequence[Path],
    names: Sequence[str],
    version: str,
    view: Callable[[Path], Any],
    forward: Forward,
    batch_size: int = 16,
) -> Iterator[tuple[int, Features | UnreadableImage]]:
    """The simple case: the same `names` of every file, cached under a `version` that holds all that they depend on."""

    def forward_by_key(keys: Sequence[str], views: list[Any]) -> dict[str, Tensor]:
        outputs = forward(views)
        return {name + version: outputs[name] for name in names}

    keys = [name + version for name in names]
    for position, features in iter_cached_features(paths, keys, view, forward_by_key, batch_size):
        if isinstance(features, UnreadableImage):
            yield position, features
        else:
            yield position, {name: features[name + version] for name in names}
