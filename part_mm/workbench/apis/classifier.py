"""`fit` as a scikit-learn estimator."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from ...compat.devices import usable_device
from ...datasets.catalog import Catalog, Photo
from ...datasets.groups.looks import look_at
from ...formats.model_file import ModelFile
from ...photos.files import relative
from ...photos.images import UnreadableImage, write_image
from ...utils.errors import PartError
from ..fitting.job import run_with_progress
from ..fitting.options import FitOptions
from ..fitting.plan import plan_fit
from ..prediction.inputs import Source, decode, each_source
from ..recognizers.loading import recognizer_for


class Classifier(ClassifierMixin, BaseEstimator):
    """The model of `part_mm.fit`, from images and labels in lists or in pandas columns.

    Images are paths, PIL images, bytes, open files or, with `channels`, arrays. The answer is always a class: for
    "unknown", pass the saved model to `part_mm.predict`. The other arguments are those of `part_mm.fit`.
    """

    def __init__(
        self,
        backbone: str | Sequence[str] | None = None,
        *,
        framing: str | float | None = None,
        parts: int | None = None,
        device: str | None = None,
        dtype: Any = None,
        channels: str | None = None,
    ) -> None:
        self.backbone = backbone
        self.framing = framing
        self.parts = parts
        self.device = device
        self.dtype = dtype
        self.channels = channels

    def fit(self, images: Iterable[Source], labels: Any, groups: Any = None) -> "Classifier":
        """`groups` says which images show one specimen or shoot. Copies and bursts are found as well."""
        options = FitOptions(backbone=self.backbone, framing=self.framing, parts=self.parts, dtype=self.dtype)
        with self._as_files(images) as files:
            classes, numbers = np.unique(_column(labels, "label", len(files)), return_inverse=True)
            if len(classes) < 2:
                raise PartError("A classifier needs images of at least two classes.")
            for index, reason in look_at(files).unreadable.items():
                raise PartError(f"Image {index} cannot be used: {reason}.")
            root = Path(os.path.commonpath([file.parent for file in files]))
            paths = [relative(file, root) for file in files]
            photos = [Photo(path, number) for path, number in zip(paths, numbers.tolist(), strict=True)]
            catalog = Catalog("list", root, [str(label) for label in classes], {"train": photos})
            if groups is not None:
                catalog.groups = dict(zip(paths, map(str, _column(groups, "group", len(files))), strict=True))
            fitted = run_with_progress(plan_fit(options, usable_device(self.device, mps=True), catalog), None)
        assert fitted is not None
        self.classes_ = classes
        self.model_file_ = fitted.model_file()
        self.model_ = recognizer_for(fitted.network, dtype=self.dtype)
        return self

    def predict_proba(self, images: Iterable[Source]) -> np.ndarray:
        """Each image's scores, in the order of `classes_`."""
        check_is_fitted(self)
        with self._as_files(images) as files:
            logits = np.zeros((len(files), len(self.classes_)))
            for index, outputs in self.model_.cached_outputs(files):
                if isinstance(outputs, UnreadableImage):
                    raise PartError(f"Image {index} cannot be used: {outputs.reason}.")
                logits[index] = outputs.logits
        return softmax(logits / self.model_.temperature, axis=1)

    def predict(self, images: Iterable[Source]) -> np.ndarray:
        best = self.predict_proba(images).argmax(1)
        return self.classes_[best]

    def save(self, path: str | Path) -> None:
        """As a model.pth that every command takes. It stores the labels as text."""
        check_is_fitted(self)
        self.model_file_.save(Path(path))

    @classmethod
    def load(cls, path: str | Path, **parameters: Any) -> "Classifier":
        """Any model.pth. `parameters` are such as `device`."""
        classifier = cls(**parameters)
        classifier.model_ = recognizer_for(path, classifier.device, dtype=classifier.dtype)
        classifier.model_file_ = ModelFile.load(path)
        classifier.classes_ = np.array(classifier.model_.classes)
        return classifier

    @contextmanager
    def _as_files(self, images: Iterable[Source]) -> Iterator[list[Path]]:
        """The cache knows a photograph by its bytes, so images in memory are written out for a while."""
        with TemporaryDirectory() as folder:
            files = []
            for index, image in enumerate(each_source(images)):
                file = Path(folder, f"{index}.png")
                if isinstance(image, str | os.PathLike):
                    file = Path(os.path.abspath(image))
                elif isinstance(image, bytes):
                    file.write_bytes(image)
                else:
                    write_image(file, decode(image, self.channels))
                files.append(file)
            yield files


def _column(values: Any, what: str, count: int) -> np.ndarray:
    cells = np.asarray(values, object)
    if cells.shape != (count,):
        raise PartError(f"There are {count:,} images, so pass a list or a column of {count:,} {what}s.")
    for row, cell in enumerate(cells):
        if cell is None or str(cell).strip() in ("", "nan", "<NA>"):
            raise PartError(f"Image {row} has no {what}. Give it one, or leave it out.")
    return np.array(cells.tolist())
