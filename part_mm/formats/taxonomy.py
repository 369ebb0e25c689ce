"""The wider ranks of a model's classes, such as their genus and family, and their other names."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass
class Taxonomy:
    """It holds plain types alone, since a model file stores it."""

    class_rank: str  # what the classes are, such as "species"
    ranks: list[str]  # the wider ones, narrowest first
    taxa: dict[str, list[str]]  # by class: its taxon at each of `ranks`
    other_names: dict[str, dict[str, str]]  # by heading, and then by class

    def taxa_at(self, rank: int, classes: Sequence[str]) -> list[str]:
        """Of each class. One that was added after the table was read stands alone."""
        return [self.taxa[name][rank] if name in self.taxa else name for name in classes]
