"""A model from `fit`. Its file holds its photographs' embeddings and cross-validated answers."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ...datasets.catalog import Photo
from ...formats.fit_record import FitRecord
from ...photos.images import UnreadableImage, fit_within, read_image, resize
from ..evaluation.acceptance import HeldOutAnswers
from ..evaluation.label_margins import LabelMargin
from .frozen import FINE_SIZE
from .frozen_features import POOLED, network_features, normalised
from .part_cache import PartCache, PartGrid, find_part_grids
from .part_maps import PartMap, as_competing, part_map
from .published import frozen_family
from .recognizer import Gallery, Outputs, Recognizer, ScoredData


class FittedRecognizer(Recognizer):
    is_fitted = True

    @property
    def record(self) -> FitRecord:
        assert self.card.fit is not None
        return self.card.fit

    def cached_outputs(self, paths: Sequence[Path], banner: int = 0) -> Iterator[tuple[int, Outputs | UnreadableImage]]:
        """The cache holds the backbones' embeddings, which every model on those backbones shares."""
        backbones = self.network.backbone.predicting
        names = [f"{backbone.name}/embedding" for backbone in backbones]
        size, parts = self.preprocessing.crop, None
        if pooling := self.network.backbone.pooling:
            names.append(POOLED)
            parts = PartCache(backbones[0], pooling.prototypes, size, self.dtype, banner)
        found = network_features(backbones, size, paths, names, banner, part_cache=parts, dtype=self.dtype)
        for index, features in found:
            if isinstance(features, UnreadableImage):
                yield index, features
            else:
                yield index, self._classify([features[name] for name in names])

    @torch.no_grad()
    def _classify(self, backbone_embeddings: list[np.ndarray]) -> Outputs:
        batch = tuple(torch.from_numpy(embedding)[None].to(self.device) for embedding in backbone_embeddings)
        features = self.network.neck(batch)
        logits, embeddings = self.network.head(features), features[-1]
        return Outputs(logits[0].cpu().numpy(), embeddings[0].cpu().numpy(), float(self.familiarity(embeddings)))

    @cached_property
    def held_out_answers(self) -> HeldOutAnswers:
        record, split = self.record, self.card.split
        scores, right = np.array(record.scores), np.equal(record.predicted, record.labels)
        trained = [row for row in record.training_rows() if record.predicted[row] >= 0]
        if self.card.config.get("calibrated_on_val_alone"):  # Its cross-validated scores are on another scale.
            trained = []
        group_of, in_bursts = split.groups or {}, set(split.in_bursts)  # of val photographs. Format 3 has none.
        val = [row for row, path in enumerate(record.paths) if path in group_of and path not in in_bursts]

        groups = [record.groups[row] for row in trained]
        first_free = max(groups, default=-1) + 1
        groups += [first_free + group_of[record.paths[row]] for row in val]
        rows, tested = np.array(trained + val, int), np.array(record.splits, str) == "test"
        name = "val" if val else "cross-validated"
        answers = HeldOutAnswers(scores[rows], right[rows], np.array(groups, int), name, scores[tested], right[tested])
        if trained and val:
            return answers._replace(name="cross-validated and val", is_val=np.isin(rows, val))
        return answers

    @property
    def unknown_below(self) -> float:
        return self.network.head.unknown_below

    def familiarity(self, embeddings: Tensor) -> Tensor:
        return self.network.head.familiarity(embeddings)

    @cached_property
    def gallery(self) -> Gallery:
        photos = [Photo(self.record.paths[row], self.record.labels[row]) for row in self.record.training_rows()]
        return Gallery(photos, self.network.head.gallery)

    @property
    def why_no_parts(self) -> str:
        if self.card.config["parts_are_off"]:
            return "Parts were switched off by --parts 0"
        if not any((family := frozen_family(name)) and family.finds_parts for name in self.record.blend):
            return "Its backbones find no parts, which takes DINOv2"
        return "No steady parts were found in the photographs"

    @torch.no_grad()
    def find_parts(self, image: np.ndarray, label: int | None = None) -> PartMap:
        images = normalised([resize(image, FINE_SIZE, FINE_SIZE)], self.device)
        with self.autocast():
            described = self.network.backbone.part_finder.describe(images, with_tokens=True, fine=True)
        return _part_map(self._part_grid(described["tokens"].float(), described["attention"].float()), image)

    def find_parts_in_files(self, paths: Sequence[Path], side: int) -> Iterator[tuple[int, np.ndarray, PartMap]]:
        """At the size of `fit`, which has left the parts or the tokens in the cache. Unreadable files are left out."""
        finder, size = self.network.backbone.part_finder, self.preprocessing.crop
        grids = PartCache(finder, self.network.head.parts.prototypes, size, self.dtype).get(paths)
        rest = [index for index in range(len(paths)) if index not in grids]
        names = [f"{finder.name}/tokens", f"{finder.name}/attention"]
        uncached = [paths[index] for index in rest]
        for position, features in network_features([finder], size, uncached, names, dtype=self.dtype):
            if not isinstance(features, UnreadableImage):
                tokens, attention = (torch.from_numpy(features[name])[None].to(self.device) for name in names)
                grids[rest[position]] = self._part_grid(tokens, attention)
        for index, grid in sorted(grids.items()):
            image = fit_within(read_image(paths[index], side), side)
            yield index, image, _part_map(grid, image)

    def _part_grid(self, tokens: Tensor, attention: Tensor) -> PartGrid:
        scores, descriptors = find_part_grids(tokens, attention, self.network.head.parts.prototypes)
        return PartGrid(scores[0].cpu().numpy(), descriptors[0].cpu().numpy())

    def typical_photographs(self) -> list[Photo]:
        photos = self.training_set.photos
        clearest: dict[tuple[int, int], Photo] = {}  # by class and group
        for row in sorted(range(len(photos)), key=lambda row: -self.record.margins[row]):
            clearest.setdefault((photos[row].label, self.record.groups[row]), photos[row])
        return list(clearest.values())

    def label_margins(self, data: ScoredData) -> list[LabelMargin]:
        """A photograph that had this label when `fit` ran keeps what `fit` found. Any other is judged as new."""
        record = self.record
        digest_of = dict(zip(record.paths, record.digests, strict=True))
        judged = {(digest, label): (label, 0.0) for digest, label in zip(record.digests, record.labels, strict=True)}
        for path, label, rival, margin in self.card.likely_wrong_labels:
            judged[digest_of[path], label] = rival, margin
        margins = []
        for image, digest in zip(data.images, data.digests, strict=True):
            rival, margin = judged.get((digest, image.label), (image.rival, image.margin))
            margins.append(LabelMargin(image.path, image.label, rival, margin))
        return margins


def _part_map(grid: PartGrid, image: np.ndarray) -> PartMap:
    return PartMap(part_map(grid.scores, image), as_competing(grid.scores), grid.descriptors)
