"""The groups of `fit`'s photographs, by the rule of datasets/groups/."""

from collections.abc import Sequence

import numpy as np

from ...datasets.catalog import Catalog
from ...datasets.groups.evidence import Groups, group_photographs, must_not_be_scored
from ...datasets.groups.looks import Looks, look_at
from ...utils.errors import PartError
from ..recognizers.frozen import FrozenNetwork
from ..recognizers.frozen_features import THUMBNAIL, TIME, scene_feature, scenes_of
from ..recognizers.scenes import looker_for
from .embedding import Embedded


def features_for(networks: Sequence[FrozenNetwork]) -> list[str]:
    """The names of all that solving and grouping need."""
    names = [THUMBNAIL, TIME]
    for network in networks:
        names += [f"{network.name}/embedding", scene_feature(network)]
    return list(dict.fromkeys(names))


def group_training(catalog: Catalog, training: Embedded, networks: Sequence[FrozenNetwork]) -> Groups:
    looks = _looks(catalog, [training], networks)
    looks.scenes = looks.scenes or scenes_of(networks, training.features)  # Without the describer, these serve.
    groups = group_photographs(catalog, training.photos, looks, np.ones(len(training.photos), bool))
    if looks.notes and "likeness" in groups.evidence:
        groups.evidence[-1] = "likeness (by the backbones, since DINOv2-S cannot be downloaded)"
    return groups


def group_others(
    catalog: Catalog, training: Embedded, others: Embedded, networks: Sequence[FrozenNetwork]
) -> tuple[np.ndarray, np.ndarray]:
    """For each val and test photograph: its group, and whether training has any of it."""
    if catalog.is_official:
        return np.arange(len(others.photos)), np.zeros(len(others.photos), bool)
    photos = [*training.photos, *others.photos]
    is_learned = np.arange(len(photos)) < len(training.photos)
    numbers = group_photographs(catalog, photos, _looks(catalog, [training, others], networks), is_learned).numbers
    return numbers[~is_learned], must_not_be_scored(numbers, is_learned)[~is_learned]


def _looks(catalog: Catalog, sets: list[Embedded], networks: Sequence[FrozenNetwork]) -> Looks:
    look = looker_for(catalog, networks[0].renormalise.device, networks)
    if look is look_at:  # All that it would find is at hand.
        thumbnails = [small for embedded in sets for small in embedded.features[THUMBNAIL]]
        return Looks(thumbnails, np.concatenate([embedded.features[TIME] for embedded in sets]))
    paths = [catalog.root / photo.path for embedded in sets for photo in embedded.photos]
    looks = look(paths, catalog.banner)
    if looks.unreadable:
        raise PartError(f"{paths[min(looks.unreadable)]} could be read a moment ago, and now cannot. Run `fit` again.")
    return looks
