"""The groups of `fit`'s photographs, by the rule of datasets/groups/."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from ...datasets.catalog import Catalog, Photo
from ...datasets.groups.evidence import Groups, group_photographs, must_not_be_scored
from ...datasets.groups.looks import Looks
from ..recognizers.frozen import FrozenNetwork
from ..recognizers.frozen_features import THUMBNAIL, TIME, scene_feature, scenes_of
from ..recognizers.scenes import Described, describe, describer_for
from .embedding import Embedded


def features_for(networks: Sequence[FrozenNetwork]) -> list[str]:
    """The names of all that solving and grouping need."""
    names = [THUMBNAIL, TIME]
    for network in networks:
        names += [f"{network.name}/embedding", scene_feature(network)]
    return list(dict.fromkeys(names))


def group_training(catalog: Catalog, training: Embedded, networks: Sequence[FrozenNetwork]) -> Groups:
    if describer := describer_for(catalog, networks[0].renormalise.device, networks):
        described = describe(catalog, training.photos, describer, training.dtype)
    else:
        described = Described(training.photos, _looks([training]), [])
    described.scenes = described.scenes or scenes_of(networks, training.features)  # Under PART_MM_SCENES=none.
    return described.groups(catalog)


def group_others(
    catalog: Catalog, training: Embedded, others: Embedded, networks: Sequence[FrozenNetwork]
) -> tuple[np.ndarray, list[int], list[str]]:
    """Which val and test photographs are leaked. Of the rest: each one's group, and the next frames of training."""
    if catalog.is_official:
        return np.zeros(len(others.photos), bool), list(range(len(others.photos))), []
    photos = [*training.photos, *others.photos]
    is_learned = np.arange(len(photos)) < len(training.photos)
    shown = group_photographs(catalog, photos, _looks([training, others])).numbers
    is_leaked = must_not_be_scored(shown, is_learned)[~is_learned]

    describer = describer_for(catalog, networks[0].renormalise.device, networks)
    if describer is None:
        return is_leaked, shown[~is_learned][~is_leaked].tolist(), []
    numbers: dict[Photo, int] = {}
    in_bursts = []
    learned = describe(catalog, training.photos, describer, training.dtype)
    scored = list(compress(others.photos, ~is_leaked))
    in_val = set(catalog.splits.get("val", []))
    for is_val in True, False:  # Each split is grouped alone, as `report` groups it.
        split = describe(catalog, [photo for photo in scored if (photo in in_val) == is_val], describer, training.dtype)
        numbers |= zip(split.photos, split.groups(catalog).numbers.tolist(), strict=True)
        in_bursts += split.in_bursts_of(learned)
    return is_leaked, [numbers[photo] for photo in scored], sorted(in_bursts)


def _looks(sets: list[Embedded]) -> Looks:
    thumbnails = [small for embedded in sets for small in embedded.features[THUMBNAIL]]
    return Looks(thumbnails, np.concatenate([embedded.features[TIME] for embedded in sets]))
