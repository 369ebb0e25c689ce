"""A model from `train`. An epoch's checkpoint, or a file before format 4, has no `Memory`, and reads its data anew."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from ...datasets.catalog import Catalog, Photo
from ...evaluation.part_protocol import find_trained_parts
from ...formats.memory import Memory
from ...photos.images import UnreadableImage, read_photo
from ...photos.pixels import PIXELS_VERSION
from ...utils.errors import PartError
from ..evaluation import familiarity
from ..evaluation.acceptance import HeldOutAnswers
from ..evaluation.label_margins import LabelMargin, unseen_margins
from ..evaluation.remembering import FEWEST_HELD_OUT, remember
from .batching import arithmetic, iter_cached_files
from .part_maps import PartMap
from .recognizer import Gallery, Outputs, Recognizer, ScoredData, TrainingSet

_CANDIDATES = 4  # of a class, for an explanation without a gallery. Each costs a forward pass


class TrainedRecognizer(Recognizer):
    def cached_outputs(self, paths: Sequence[Path], banner: int = 0) -> Iterator[tuple[int, Outputs | UnreadableImage]]:
        numbers = arithmetic(self.device, self.dtype)
        version = f" {self.digest()} {self.preprocessing} {PIXELS_VERSION} {banner} {numbers}"

        def view(path: Path) -> np.ndarray:
            return self.preprocessing.view(read_photo(path, banner))

        for index, row in iter_cached_files(paths, ["embedding", "logits"], version, view, self.forward_views):
            if isinstance(row, UnreadableImage):
                yield index, row
            else:
                measured = self.familiarity(torch.from_numpy(row["embedding"])[None].to(self.device))
                yield index, Outputs(row["logits"], row["embedding"], None if measured is None else float(measured))

    @cached_property
    def _memory(self) -> Memory:
        memory = self.card.memory
        if memory is None and self.training_set.photos:
            memory = remember(self.card, self._catalog, self._embed)
        if memory is None:
            raise PartError(
                'For nearest photographs, "unknown" or a precision, this checkpoint needs its training photographs, '
                f"and they cannot be read at {self.data_root or self.card.data_root}. Put them there, or train "
                "again: a run's model.pth does without them."
            )
        return memory

    def _embed(self, paths: Sequence[Path], shown: bool = True) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        outputs = self.cached_outputs(paths, self._catalog.banner)
        bar = tqdm(outputs, "Embedding the model's photographs", len(paths), False, disable=None if shown else True)
        return ((index, output.embedding, output.logits) for index, output in bar if isinstance(output, Outputs))

    @cached_property
    def held_out_answers(self) -> HeldOutAnswers:
        return HeldOutAnswers.from_dict(self._memory.held_out)

    @property
    def unknown_below(self) -> float:
        return familiarity.UNKNOWN_BELOW if self.card.memory and self.measures_familiarity else 0.0

    @cached_property
    def _familiarity(self) -> familiarity.Familiarity | None:
        return _familiarity_in(self.card.memory, self.device)

    @property
    def measures_familiarity(self) -> bool:
        return self._familiarity is not None

    def prepare_familiarity(self) -> None:
        self._familiarity = self._familiarity or _familiarity_in(self._memory, self.device)
        if self._familiarity is None:
            raise PartError(
                f'To answer "unknown", a model from `train` needs a hold-out of {FEWEST_HELD_OUT} photographs, and '
                f"this one has {len(self.held_out_answers.scores)}. Train it with a larger --holdout, or use "
                "`part-mm fit`."
            )

    def familiarity(self, embeddings: Tensor) -> Tensor | None:
        if self._familiarity is None:
            return None
        with torch.autocast(embeddings.device.type, enabled=False):
            distances = familiarity.log_distance(F.normalize(embeddings.float(), dim=1), self._familiarity.spread)
            return familiarity.familiarity(distances, self._familiarity.scale)

    @cached_property
    def gallery(self) -> Gallery:
        return Gallery(list(map(Photo, self._memory.paths, self._memory.labels)), self._memory.gallery)

    @property
    def neighbours_are_at_hand(self) -> bool:
        return self.card.memory is not None or "_memory" in vars(self)  # where `cached_property` keeps it

    def likest_of_class(self, embedding: np.ndarray, label: int) -> list[str]:
        if self.card.memory:
            return super().likest_of_class(embedding, label)
        paths = [photo.path for photo in self.training_set.photos if photo.label == label][:_CANDIDATES]
        rows = self._embed([self.training_set.root / path for path in paths], shown=False) if paths else ()
        likeness = {paths[index]: other @ embedding / np.linalg.norm(other) for index, other, _ in rows}
        return sorted(likeness, key=lambda path: -likeness[path])

    def find_parts(self, image: np.ndarray, label: int | None = None) -> PartMap:
        scores = find_trained_parts(self.network, image, label).scores
        left, top, right, bottom = self.preprocessing.box(*image.shape[:2]).round().astype(int)
        pixel_labels = np.zeros(image.shape[:2], np.uint8)
        in_view = pixel_labels[top:bottom, left:right]
        if in_view.size:
            winners = scores.argmax(0).astype(np.uint8)
            in_view[:] = cv2.resize(winners, in_view.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        return PartMap(pixel_labels, scores, None)

    @cached_property
    def _catalog(self) -> Catalog:
        """Its data, under its own labels and with its own hold-out."""
        catalog = self.read_data(self.data_root or self.card.data_root, self.reading)
        return self.card.split.apply(catalog.with_classes(self.classes))

    def _find_training_set(self) -> TrainingSet:
        if self.card.memory:
            return super()._find_training_set()
        return TrainingSet(self._catalog.root, list(self._catalog.splits.get("train", [])))

    def label_margins(self, data: ScoredData) -> list[LabelMargin]:
        """A training image takes its lowest margin: now, early in training, or under a classifier that never saw it."""
        early = {(path, label): (rival, margin) for path, label, rival, margin in self.card.likely_wrong_labels}
        labels = torch.tensor([image.label for image in data.images])
        unseen = unseen_margins(data.embeddings, labels, len(self.classes))
        margins = []
        for image, by_other_classifier in zip(data.images, unseen, strict=True):
            candidates = [(image.rival, image.margin)]
            if image.split == "train":
                candidates.append(by_other_classifier)
                candidates.append(early.get((image.path, image.label), by_other_classifier))
            rival, margin = min(candidates, key=lambda candidate: candidate[1])
            if margin < 0:
                # For Gaussian margins this product is the log-odds of a wrong label. It keeps honest mistakes between
                # near twins below a photograph that is filed under something quite different.
                difference = data.mean_logits[image.label] - data.mean_logits[rival]
                margin *= float(difference[image.label] - difference[rival]) / 2  # how far apart the two classes lie
            margins.append(LabelMargin(image.path, image.label, rival, margin))
        return margins


def _familiarity_in(memory: Memory | None, device: torch.device) -> familiarity.Familiarity | None:
    if memory is None or memory.whitening is None or memory.centres is None or memory.scale is None:
        return None
    spread = familiarity.Spread(memory.whitening.to(device), memory.centres.to(device))
    return familiarity.Familiarity(spread, memory.scale.to(device))
