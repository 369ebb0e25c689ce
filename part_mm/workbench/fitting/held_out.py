"""The val and test photographs of `fit`: which are scored, and what a val split adds to the calibration."""

from dataclasses import dataclass, field
from itertools import compress

import torch
from torch import Tensor

from ...datasets.catalog import Catalog, Photo
from ...evaluation.calibration import fit_temperature
from ...evaluation.discriminant import CHUNK
from ..evaluation.cross_validation import Answers
from ..evaluation.familiarity import FEWEST_HELD_OUT, Spread, calibrated, log_distance
from ..recognizers.frozen import FrozenNetwork
from .embedding import Embedded
from .grouping import group_others
from .solving import Solution


@dataclass
class HeldOut:
    """Those that are scored."""

    embeddings: Tensor  # (n,D), after the neck
    photos: list[Photo] = field(default_factory=list)
    digests: list[str] = field(default_factory=list)
    splits: list[str] = field(default_factory=list)
    groups: list[int] = field(default_factory=list)
    unscored: list[str] = field(default_factory=list)  # the paths of the others, which share a group with training
    in_bursts: list[str] = field(default_factory=list)  # the paths of those that look like next frames of training
    pooled: Tensor | None = None  # their parts, where those were tried

    @classmethod
    def of(
        cls, catalog: Catalog, training: Embedded, others: Embedded, solution: Solution, used: list[FrozenNetwork]
    ) -> "HeldOut":
        if not others.photos:
            return cls(torch.zeros(0, solution.head.fc.in_features))
        is_seen, groups, in_bursts = group_others(catalog, training, others, used)
        (embeddings,) = solution.neck(tuple(others.embeddings(used).values()))
        photos = list(compress(others.photos, ~is_seen))
        in_val = set(catalog.splits.get("val", []))
        return cls(
            embeddings=embeddings[torch.from_numpy(~is_seen)],
            pooled=None if others.pooled is None else others.pooled[torch.from_numpy(~is_seen)],
            photos=photos,
            digests=list(compress(others.digests, ~is_seen)),
            splits=["val" if photo in in_val else "test" for photo in photos],
            groups=groups,
            in_bursts=in_bursts,
            unscored=sorted(photo.path for photo in compress(others.photos, is_seen)),
        )

    @property
    def labels(self) -> Tensor:
        return torch.tensor([photo.label for photo in self.photos], dtype=torch.long)

    @property
    def val_rows(self) -> list[int]:
        return [row for row, split in enumerate(self.splits) if split == "val"]

    def features(self, rows: Tensor | list[int]) -> tuple[Tensor, ...]:
        """As the head takes them."""
        return tuple(each[rows] for each in (self.pooled, self.embeddings) if each is not None)

    @torch.no_grad()
    def calibrate(self, solution: Solution) -> None:
        """The val answers add to the cross-validated ones, and each kind weighs by its count."""
        in_bursts, head = set(self.in_bursts), solution.head  # Next frames of training would make it too sure.
        rows = [row for row in self.val_rows if self.photos[row].path not in in_bursts]
        cross_validated = int((solution.cross_validated.predicted >= 0).sum())
        if not rows or cross_validated + len(rows) < FEWEST_HELD_OUT:
            return
        embeddings = self.embeddings[rows]
        # A weighted geometric mean, in which the cross-validated answers' own temperature is 1.
        weight = len(rows) / (cross_validated + len(rows))
        temperature = fit_temperature(head(self.features(rows)), self.labels[rows]) ** weight
        head.divide_logits(temperature)
        solution.cross_validated = solution.cross_validated.at_temperature(temperature)
        solution.is_validated = True

        spread = Spread(head.whitening, head.centres)
        distances = log_distance(embeddings, spread)
        if cross_validated:  # Otherwise the folds cut through bursts, and their distances are too short.
            distances = torch.cat([solution.held_out_distances, distances])
        head.familiarity_scale.copy_(calibrated(spread, distances).scale)
        solution.knows_strangers = True

    @torch.no_grad()
    def answers(self, solution: Solution) -> list[Answers]:
        """Some photographs at a time."""
        chunks = zip(torch.arange(len(self.photos)).split(CHUNK), self.labels.split(CHUNK), strict=True)
        return [Answers.of(solution.head(self.features(rows)), labels) for rows, labels in chunks if len(rows)]
