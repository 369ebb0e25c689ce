"""What `fit` settles on a sample before it embeds the rest: each backbone's framing, and which are worth running."""

from collections import defaultdict

import numpy as np
import torch

from ...compat.distributed import from_the_first_process
from ...datasets.catalog import Catalog, Photo
from ..recognizers.frozen import FrozenNetwork
from .choosing import crop_is_clearly_better
from .embedding import Embedder
from .finding_parts import by_content
from .grouping import features_for, group_training
from .learning import learn

MIDDLE = 0.6  # of the width and the height: the one crop that is tried
FRAMING_SAMPLE, FEWEST_TO_FRAME = 400, 100  # photographs
CHOICE_SAMPLE = 2000  # photographs. With over twice as many, the backbones are chosen on such a sample
_LEAST_OF_A_CLASS = 20  # in a sample. With many classes, it then holds only some of them


def choose_framing(embedder: Embedder, networks: list[FrozenNetwork]) -> None:
    """For those that have none yet. They are in order of cost, and a dearer one is tried only if the last gained."""
    plan, catalog = embedder.plan, embedder.plan.catalog
    unframed = [network for network in networks if network.name not in plan.chosen_framing]
    if plan.framing is not None or not unframed or len(catalog.splits["train"]) < FEWEST_TO_FRAME:
        return
    stage = "Choosing the framing"
    whole = embedder.embed(_sample(catalog, FRAMING_SAMPLE), features_for(networks), stage, is_sample=True)
    if len({photo.label for photo in whole.photos}) < 2:
        return
    groups = torch.from_numpy(from_the_first_process(lambda: group_training(catalog, whole, networks).numbers))
    labels = torch.from_numpy(np.unique([photo.label for photo in whole.photos], return_inverse=True)[1])

    def gains(network: FrozenNetwork) -> bool:
        cropped = embedder.embed(whole.photos, [f"{network.name}/embedding"], stage, is_sample=True)
        if cropped.photos != whole.photos:  # A file has gone meanwhile, and the main pass will say so.
            return False
        before, after = (each.embeddings([network])[network.name] for each in (whole, cropped))
        return from_the_first_process(lambda: crop_is_clearly_better(before, after, labels, groups))

    for network in unframed:
        network.framing = MIDDLE
        if not gains(network):
            network.framing = 1.0
            break
    plan.chosen_framing |= {network.name: network.framing for network in unframed}


def worth_running(embedder: Embedder, offered: list[FrozenNetwork]) -> list[FrozenNetwork]:
    """On a large set, those that a sample shows to be worth running on the rest."""
    plan = embedder.plan
    if len(offered) == 1 or len(plan.catalog.splits["train"]) <= 2 * CHOICE_SAMPLE:
        return offered
    photos = _sample(plan.catalog, CHOICE_SAMPLE)
    sample = embedder.embed(photos, features_for(offered), "Choosing the backbones", is_sample=True)
    labels = sorted({photo.label for photo in sample.photos})
    if len(labels) < 2:
        return offered
    used = from_the_first_process(lambda: learn(plan, sample, offered, labels).solution.used_backbones)
    needed = plan.names_reader if plan.known_by_name else None
    return [network for network in offered if network.name in (*used, needed)]


def _sample(catalog: Catalog, size: int) -> list[Photo]:
    of_class = defaultdict(list)
    for photo in by_content(catalog):
        of_class[photo.label].append(photo)
    most_of_a_class = max(_LEAST_OF_A_CLASS, size // len(of_class))
    sample: list[Photo] = []
    for photos in of_class.values():
        if len(sample) < size:
            sample += photos[:most_of_a_class]
    return sample
