"""Finds the parts of a model from `fit`, on a sample of its training photographs."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ...compat.distributed import from_the_first_process
from ...datasets.catalog import Catalog, Photo
from ...photos.content import digests
from ..recognizers.prototypes import STEADY, Prototypes, fit_prototypes, grid_labels, steadiness
from .embedding import Embedder

PART_SAMPLE = 320  # the photographs that prototypes are found on


def by_content(catalog: Catalog) -> list[Photo]:
    """The training photographs in an order that is as good as random, and that an update hardly changes.

    So a sample of the first ones is mostly found in the cache again.
    """
    photos = catalog.splits["train"]
    contents = from_the_first_process(lambda: digests(catalog.root / photo.path for photo in photos))
    return [photos[i] for i in np.argsort(contents, kind="stable")]


def find_prototypes(embedder: Embedder, also_wanted: Sequence[str]) -> Prototypes | None:
    """None if there are no steady parts. The features that are `also_wanted` come from the same pass, for the cache."""
    plan = embedder.plan
    if not plan.parts.are_to_be_found:
        return plan.parts.kept
    chosen = set(by_content(plan.catalog)[:PART_SAMPLE])
    sample = [photo for photo in plan.catalog.splits["train"] if photo in chosen]
    names = [f"{plan.parts.finder}/tokens", f"{plan.parts.finder}/attention"]
    embedded = embedder.embed(sample, [*also_wanted, *names], "Embedding a sample", is_sample=True)
    if not embedded.photos:
        return None
    embedder.progress("Finding parts", 0, 0)
    tokens, attention = (torch.from_numpy(embedded.features[name]) for name in names)
    prototypes = from_the_first_process(lambda: steady_parts(tokens.float(), attention.float(), plan.parts.count))
    if prototypes:
        paths = [plan.catalog.root / photo.path for photo in embedded.photos]
        embedder.cache_of(prototypes).put(paths, embedded.digests, tokens, attention)
    return prototypes


def steady_parts(tokens: Tensor, attention: Tensor, num_parts: int) -> Prototypes | None:
    prototypes = fit_prototypes(tokens, attention, num_parts)
    if prototypes is None or steadiness(grid_labels(tokens, attention, prototypes)) < STEADY:
        return None
    return prototypes
