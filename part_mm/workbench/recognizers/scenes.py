"""Groups photographs by their look. One fixed network describes them, so that no model decides what a burst is."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from ...datasets.catalog import Catalog, Photo
from ...datasets.groups.evidence import Groups, group_photographs
from ...datasets.groups.looks import Looks
from ...photos.images import UnreadableImage
from ...utils.errors import CannotDownload, PartError
from . import published
from .frozen import FrozenNetwork
from .frozen_features import THUMBNAIL, TIME, network_features, scene_feature, scenes_of
from .likeness import Scenes, alike_sets, have_next_frames

DESCRIBER = "dinov2-small"


@dataclass
class Described:
    photos: list[Photo]
    looks: Looks
    scenes: list[Scenes]

    def groups(self, catalog: Catalog) -> Groups:
        labels = np.array([photo.label for photo in self.photos], int)
        embeddings = self.scenes[0].vectors if self.scenes else None
        return group_photographs(catalog, self.photos, self.looks, alike_sets(self.scenes, labels), embeddings)

    def in_bursts_of(self, learned: "Described") -> list[str]:
        """The paths of those that are all but the same as a `learned` photograph."""
        labels = np.array([photo.label for photo in [*learned.photos, *self.photos]], int)
        pairs = zip(learned.scenes, self.scenes, strict=False)
        scenes = [Scenes(np.vstack([theirs.vectors, ours.vectors])) for theirs, ours in pairs]
        found = have_next_frames(scenes, labels, np.arange(len(labels)) < len(learned.photos))
        return [self.photos[row].path for row in np.flatnonzero(found)]


def describer_name() -> str | None:
    name = os.environ.get("PART_MM_SCENES") or DESCRIBER
    if name != "none" and published.frozen_family(name) is None:
        raise PartError(f"PART_MM_SCENES={name} is neither none nor a backbone of `fit`, such as {DESCRIBER}.")
    return None if name == "none" else name


def describer_for(catalog: Catalog, device: torch.device, at_hand: Iterable[nn.Module] = ()) -> FrozenNetwork | None:
    """None where the user does without it. One among `at_hand` saves the download."""
    name = describer_name()
    if name is None or catalog.no_groups:
        return None
    for module in at_hand:
        if isinstance(module, FrozenNetwork) and module.name == name:
            return module
    try:
        return published.load_network(name)[0].to(device)
    except CannotDownload as error:
        raise CannotDownload(
            f"{error} It tells which photographs are frames of one burst, which a score must allow for. "
            "docs/scores.md says how to copy it to this machine. If every photograph shows another specimen, pass "
            "--no-groups. If a column, folders or capture times give every burst, set PART_MM_SCENES=none."
        ) from error


def describe(
    catalog: Catalog, photos: Sequence[Photo], describer: FrozenNetwork, dtype: torch.dtype | None = None
) -> Described:
    """Each of the photographs must be readable."""
    names = [THUMBNAIL, TIME, scene_feature(describer)]
    paths = [catalog.root / photo.path for photo in photos]
    results = network_features([describer], describer.size, paths, names, catalog.banner, dtype=dtype)
    rows = {}
    for index, features in tqdm(results, "Looking for bursts", len(paths), leave=False, disable=None):
        if isinstance(features, UnreadableImage):
            raise PartError(f"{paths[index]} could be read a moment ago, and now cannot. Run the command again.")
        rows[index] = features
    columns = {name: np.array([rows[index][name] for index in range(len(paths))]) for name in names}
    scenes = scenes_of([describer], columns) if rows else []
    return Described(list(photos), Looks(list(columns[THUMBNAIL]), columns[TIME]), scenes)


def find_bursts(catalog: Catalog, device: torch.device) -> tuple[dict[str, int], list[str]] | None:
    """For `train`: the groups, by path, of the split that will calibrate it, and what lies in training's bursts."""
    describer = describer_for(catalog, device)
    if describer is None or "train" not in catalog.splits:
        return None
    splits = {name: describe(catalog, photos, describer) for name, photos in catalog.splits.items()}
    grouped = splits.get("val") or splits["train"]
    numbers = grouped.groups(catalog).numbers.tolist()
    groups = {photo.path: number for photo, number in zip(grouped.photos, numbers, strict=True)}
    training = splits.pop("train")
    return groups, sorted(path for others in splits.values() for path in others.in_bursts_of(training))
