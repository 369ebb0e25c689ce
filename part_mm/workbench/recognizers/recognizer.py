"""What every command needs of a model, whether `train` or `fit` made it.

Shapes: B images, D channels of an embedding, K classes, N training photographs.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from mmpretrain.models import ImageClassifier
from torch import Tensor

from ...compat.autocast import autocast
from ...datasets.catalog import Catalog, Photo
from ...datasets.layouts import read_catalog
from ...formats.model_file import ModelCard
from ...formats.own_data import reading_for
from ...formats.preprocessing import Preprocessing
from ...photos.boxes import split_box
from ...photos.files import is_present
from ...photos.images import UnreadableImage
from ...utils.errors import PartError
from ..evaluation.acceptance import HeldOutAnswers
from ..evaluation.label_margins import LabelMargin
from ..evaluation.scored import Scored
from .batching import rows_of
from .frozen import default_dtype
from .outputs import Outputs
from .part_maps import PartMap
from .published import weights_digest

_CANDIDATES = 6  # of a class, for an explanation. Each may cost a search for its parts


class Neighbour(NamedTuple):
    path: str  # from the model's data root
    label: str
    likeness: float  # the cosine


class Gallery(NamedTuple):
    """The photographs that a model learned from."""

    photos: list[Photo]
    embeddings: Tensor  # (N,D), in half precision


@dataclass
class TrainingSet:
    """Where the gallery's photographs lie. It is empty where the model has left its data behind."""

    root: Path = Path()
    photos: list[Photo] = field(default_factory=list)


@dataclass
class ScoredData:
    """A data set as the model sees it now, for judging its labels."""

    images: list[Scored]
    digests: list[str]
    embeddings: Tensor  # (N,D)
    mean_logits: np.ndarray  # (K,K): row k is the mean over class k


class Recognizer(ABC):
    """Gives scores, embeddings, parts, familiarity and neighbours. `loading.py` makes one, and alone knows its kind.

    Args:
        network: From `load_network`, with its `card`.
        data_root: Holds the training photographs. By default they are where the model last saw them.
        reading: Flags such as `layout`, over those that the model remembers.
        dtype: The number format to run in. The default is the device's fastest.
    """

    is_fitted = False  # If so, `fit --from` updates it, and its part k is the same thing in every photograph.

    def __init__(
        self,
        network: ImageClassifier,
        data_root: str | Path | None = None,
        reading: Mapping[str, Any] | None = None,
        dtype: str | None = None,
    ) -> None:
        self.network = network
        self.card: ModelCard = network.card
        if not hasattr(getattr(network, "head", None), "pre_logits"):
            raise PartError(
                "This classifier has no head whose input can be read. `test` scores it, and for photographs use "
                "mmpretrain.inference_model(part_mm.load_model(FILE), PHOTOGRAPH)."
            )
        if self.card.preprocessing is None:
            raise PartError(
                "This model's test pipeline does more than resize and crop the centre. "
                "Use MMPretrain's ImageClassificationInferencer."
            )
        self.preprocessing: Preprocessing = self.card.preprocessing
        self.classes = self.card.classes
        self.temperature = self.card.temperature or 1.0
        self.data_root = data_root
        self.reading = reading
        self.dtype = default_dtype(self.device, dtype)

    # Scores and embeddings

    @property
    def device(self) -> torch.device:
        return self.network.data_preprocessor.device

    def autocast(self) -> AbstractContextManager:
        return autocast(self.device, self.dtype)

    def normalise(self, views: Sequence[np.ndarray]) -> Tensor:
        """The network's input (B,3,size,size) on its device, from BGR views that `preprocessing.view` made."""
        batch = torch.from_numpy(np.stack(views)).permute(0, 3, 1, 2)
        return self.network.data_preprocessor({"inputs": batch})["inputs"]

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        """The fields of `Outputs`, each with a row for each normalised image."""
        features = self.network.extract_feat(images)
        embeddings = self.network.head.pre_logits(features)
        outputs = {"logits": self.network.head(features), "embedding": embeddings}
        if (familiarity := self.familiarity(embeddings)) is not None:
            outputs["familiarity"] = familiarity
        return outputs

    def forward_views(self, views: Sequence[np.ndarray]) -> dict[str, Tensor]:
        with torch.inference_mode(), self.autocast():
            return {name: rows.float() for name, rows in self.forward(self.normalise(views)).items()}

    def outputs(self, image: np.ndarray) -> Outputs:
        """For one BGR photograph."""
        return self.outputs_of([self.preprocessing.view(image)])[0]

    def outputs_of(self, views: Sequence[np.ndarray]) -> list[Outputs]:
        return [Outputs.of_row(row) for row in rows_of(self.forward_views, list(views))]

    def digest(self) -> str:
        return weights_digest(self.network.state_dict())

    @abstractmethod
    def cached_outputs(self, paths: Sequence[Path], banner: int = 0) -> Iterator[tuple[int, Outputs | UnreadableImage]]:
        """Each file's index with its outputs, through the feature cache. Cached files come first."""

    @property
    @abstractmethod
    def held_out_answers(self) -> HeldOutAnswers:
        """For `choose_threshold`: of the val split or hold-out and, after `fit`, of cross-validation."""

    # Familiarity and neighbours

    @property
    @abstractmethod
    def unknown_below(self) -> float:
        """The familiarity under which it answers "unknown" by default. 0 is never."""

    @abstractmethod
    def familiarity(self, embeddings: Tensor) -> Tensor | None:
        """From embeddings (B,D): about the share (B,) of known photographs that are less like the training ones."""

    @property
    def measures_familiarity(self) -> bool:
        return True

    def prepare_familiarity(self) -> None:  # noqa: B027
        """Make `familiarity` give values, or say why it cannot."""

    @property
    @abstractmethod
    def gallery(self) -> Gallery: ...

    @property
    def neighbours_are_at_hand(self) -> bool:
        """Otherwise the file has no `gallery`, and its first use embeds the training photographs."""
        return True

    def prepare_neighbours(self) -> list[Photo]:
        return self.gallery.photos

    def likeness(self, embedding: np.ndarray) -> Tensor:
        """The cosine (N,) of an embedding to each photograph of the gallery."""
        embeddings = self.gallery.embeddings
        unit = F.normalize(torch.from_numpy(embedding), dim=0).to(embeddings.device)
        return torch.cat([F.normalize(rows.float(), dim=1) @ unit for rows in embeddings.split(8192)]).cpu()

    def neighbours(self, embedding: np.ndarray, count: int) -> list[Neighbour]:
        """The nearest training photographs, the nearest first."""
        photos = self.gallery.photos
        cosines, rows = self.likeness(embedding).topk(min(count, len(photos)))
        nearest = [photos[row] for row in rows.tolist()]
        return [
            Neighbour(photo.path, self.classes[photo.label], cosine)
            for photo, cosine in zip(nearest, cosines.tolist(), strict=True)
        ]

    def likest_of_class(self, embedding: np.ndarray, label: int) -> list[str]:
        """A few paths of `training_set` from one class, the likest first. It is quick, for an explanation."""
        photos = self.training_set.photos
        rows = [row for row, photo in enumerate(photos) if photo.label == label]
        if rows:
            cosines = self.likeness(embedding).tolist()
            rows.sort(key=lambda row: -cosines[row])
        return [photos[row].path for row in rows[:_CANDIDATES]]

    # Parts and evidence

    @property
    def has_parts(self) -> bool:
        return getattr(self.network.head, "parts", None) is not None

    @property
    def why_no_parts(self) -> str:
        """The start of a sentence, for a model without parts."""
        return "It was trained without parts, or loaded without with_parts=True"

    @abstractmethod
    def find_parts(self, image: np.ndarray, label: int | None = None) -> PartMap:
        """`label` is for a discovery that is guided by the class."""

    def find_parts_in_files(self, paths: Sequence[Path], side: int) -> Iterator[tuple[int, np.ndarray, PartMap]]:
        """Quickly and more coarsely, where `is_fitted`: each index, its image within `side` px, its parts."""
        return iter(())

    # Its training photographs

    @cached_property
    def training_set(self) -> TrainingSet:
        try:
            return self._find_training_set()
        except PartError:
            if self.data_root:  # The user said where they are.
                raise
            return TrainingSet()

    def _find_training_set(self) -> TrainingSet:
        photos, root = self.gallery.photos, self.card.photographs_root
        if not photos:
            return TrainingSet()
        if self.data_root is None and root and is_present(root / photos[0].path):
            return TrainingSet(root, photos)
        root = self.read_data(self.data_root or self.card.data_root, self.reading).root
        if not any(is_present(root / photo.path) for photo in photos):
            raise PartError(f"None of the model's training photographs is in {root}.")
        return TrainingSet(root, photos)

    @property
    def learned_from_boxes(self) -> bool:
        card = self.card
        paths = [*card.split.holdout, *card.labels_by_path(), *(card.memory.paths if card.memory else ())]
        return any(split_box(path)[1] for path in paths)

    def read_data(self, data_root: str | Path | None, reading: Mapping[str, Any] | None = None) -> Catalog:
        """A data set, read with the settings that the model remembers for it."""
        dataset = self.card.dataset
        level = dataset.get("level", "variant")
        catalog = read_catalog(data_root, level=level, reading=reading_for(self.card, data_root, reading))
        if not dataset.get("crop_banner", True):
            catalog.banner = 0
        return catalog

    def typical_photographs(self) -> list[Photo]:
        """Of `training_set`. After `fit`, one of each burst, and the clearest examples of their class first."""
        return self.training_set.photos

    @abstractmethod
    def label_margins(self, data: ScoredData) -> list[LabelMargin]:
        """How well each label fits, judged so that a wrong label which the model has memorised still shows."""
