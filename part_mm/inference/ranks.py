"""The narrowest rank of a taxonomy at which an answer is sure enough."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..datasets.taxonomy import Taxonomy

SURE_ENOUGH = 0.9


class Taxon(NamedTuple):
    rank: str
    name: str
    score: float  # the sum over its classes


class WiderRanks:
    def __init__(self, taxonomy: Taxonomy, classes: Sequence[str]) -> None:
        self.ranks = taxonomy.ranks
        # For each rank: its taxa, and the index of each class's taxon.
        self.taxa = [np.unique(taxonomy.taxa_at(rank, classes), return_inverse=True) for rank in range(len(self.ranks))]

    def narrowest(self, scores: np.ndarray, least_score: float) -> Taxon | None:
        """From the classes' scores (K,)."""
        for rank, (names, taxon_of_class) in zip(self.ranks, self.taxa, strict=True):
            sums = np.bincount(taxon_of_class, scores)
            if sums.max() >= least_score:
                return Taxon(rank, str(names[sums.argmax()]), min(1.0, float(sums.max())))
        return None
