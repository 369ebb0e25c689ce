"""Describes each photograph's scene by one fixed network, so that no model's backbone decides what a burst is."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from ...datasets.catalog import Catalog
from ...datasets.groups.looks import Looker, Looks, look_at
from ...photos.images import UnreadableImage
from ...utils.errors import CannotDownload, PartError
from . import published
from .frozen import FrozenNetwork
from .frozen_features import THUMBNAIL, TIME, network_features, scene_feature, scenes_of

DESCRIBER = "dinov2-small"


def describer_name() -> str | None:
    name = os.environ.get("PART_MM_SCENES") or DESCRIBER
    if name != "none" and published.frozen_family(name) is None:
        raise PartError(f"PART_MM_SCENES={name} is neither none nor a backbone of `fit`, such as {DESCRIBER}.")
    return None if name == "none" else name


def looker_for(catalog: Catalog, device: torch.device, at_hand: Iterable[nn.Module] = ()) -> Looker:
    """It gives scenes where the catalog's groups need them. A describer among `at_hand` saves the download."""
    name = describer_name()
    if name is None or catalog.no_groups:
        return look_at
    held = [module for module in at_hand if isinstance(module, FrozenNetwork) and module.name == name]

    def look(paths: Sequence[Path], banner: int) -> Looks:
        try:
            describer = held[0] if held else published.load_network(name)[0].to(device)
        except CannotDownload:
            looks = look_at(paths, banner)
            looks.notes.append(
                f"{name} cannot be downloaded, and it tells bursts by their likeness. Unless capture times, a column "
                "or folders give the bursts, the score may be too good. docs/scores.md says how to copy it here."
            )
            return looks
        return _described(describer, paths, banner)

    return look


def _described(describer: FrozenNetwork, paths: Sequence[Path], banner: int) -> Looks:
    names = [THUMBNAIL, TIME, scene_feature(describer)]
    results = network_features([describer], describer.size, paths, lambda _: names, banner)
    rows, unreadable = {}, {}
    for index, features in tqdm(results, "Looking for bursts", len(paths), leave=False, disable=None):
        if isinstance(features, UnreadableImage):
            unreadable[index] = features.reason
        else:
            rows[index] = features
    columns = {name: np.array([rows[index][name] for index in sorted(rows)]) for name in names}
    scenes = scenes_of([describer], columns) if rows else []
    return Looks(list(columns[THUMBNAIL]), columns[TIME], scenes, unreadable)
