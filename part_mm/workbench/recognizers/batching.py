"""The one loop from photographs to features: batched, read ahead in threads, and cached by content."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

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


class Request(NamedTuple):
    """The features that are wanted of one photograph."""

    position: int  # in the caller's list
    path: Path
    digest: str
    keys: list[str]


def iter_cached_features(
    requests: Iterable[Request],
    view: Callable[[int], Any],
    forward: Callable[[Sequence[str], list[Any]], Mapping[str, Tensor]],
    batch_size: int = 16,
    announce: Callable[[int], None] = lambda count: None,
) -> Iterator[tuple[int, Features | UnreadableImage]]:
    """Each request's position with its features and their DIGEST. Cached photographs come first.

    `forward(keys, views)` computes the rest, and `announce` is told beforehand for how many photographs. Whatever else
    `forward` gives is cached too.
    """
    by_missing_keys: dict[tuple[str, ...], list[Request]] = defaultdict(list)
    digest_of_view: dict[int, str] = {}  # by position
    with FeatureCache() as cache:
        for request in requests:
            cached = cache.get(address(request.path, request.digest), request.keys)
            missing = tuple(key for key in request.keys if key not in cached)
            if missing:
                by_missing_keys[missing].append(request)
            else:
                yield request.position, cached | _named(request.digest)
        announce(sum(map(len, by_missing_keys.values())))

        def read(request: Request) -> Any:
            """The file may have been replaced since the request was made. One that keeps changing gets no digest."""
            for _ in range(3):
                before = stamp(file_of(request.path))
                content, seen = digest(request.path), view(request.position)
                is_unchanged = stamp(file_of(request.path)) == before
                digest_of_view[request.position] = content if is_unchanged else ""
                if is_unchanged:
                    break
            return seen

        def compute(batch: list[Request], keys: Sequence[str]) -> Iterator[tuple[int, Features | UnreadableImage]]:
            for request, computed in iter_features(batch, read, partial(forward, keys), batch_size):
                if isinstance(computed, UnreadableImage):
                    yield request.position, computed
                    continue
                # What was cached is read again, so that it need not be held meanwhile.
                content = digest_of_view.pop(request.position)
                place = address(request.path, content)
                rest = [key for key in request.keys if key not in keys]
                cached = cache.get(place, rest)
                cache.put(place, computed)
                if len(cached) == len(rest):
                    yield request.position, cached | computed | _named(content)
                else:  # It was evicted or replaced meanwhile.
                    yield from compute([request], request.keys)

        for missing, batch in by_missing_keys.items():
            yield from compute(batch, missing)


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
    requests = (Request(position, paths[position], digest, keys) for position, digest in enumerate(digests(paths)))
    for position, features in iter_cached_features(requests, lambda i: view(paths[i]), forward_by_key, batch_size):
        if isinstance(features, UnreadableImage):
            yield position, features
        else:
            yield position, {name: features[name + version] for name in names}
