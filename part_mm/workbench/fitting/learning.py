"""From embedded training photographs to a solution: their groups, the classes' names, and the solver."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...utils.errors import CannotDownload
from ..recognizers.frozen import FrozenNetwork
from .class_names import name_embeddings
from .embedding import Embedded
from .grouping import group_training
from .plan import FitPlan
from .solving import Solution, solve


@dataclass
class Learned:
    solution: Solution
    groups: list[int]  # of each photograph
    grouped_by: list[str]  # the kinds of evidence that joined any
    name_embeddings: dict[str, Tensor]
    lacks_text_tower: bool = False


def learn(plan: FitPlan, training: Embedded, networks: Sequence[FrozenNetwork], labels: list[int]) -> Learned:
    """For the classes with those `labels`, which are in order."""
    groups = group_training(plan.catalog, training, networks)
    try:
        names = name_embeddings(networks, [plan.catalog.classes[label] for label in labels], plan.earlier)
    except CannotDownload:  # No model file holds a text tower.
        if plan.known_by_name:
            raise
        names = None
    solution = solve(
        training.embeddings(networks),
        torch.from_numpy(np.searchsorted(labels, [photo.label for photo in training.photos])),
        torch.from_numpy(groups.numbers),
        len(labels),
        names or {},
        torch.from_numpy(groups.originals),
        training.pooled,
    )
    return Learned(solution, groups.numbers.tolist(), groups.evidence, names or {}, lacks_text_tower=names is None)
