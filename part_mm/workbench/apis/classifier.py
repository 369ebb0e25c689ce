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
from sklearn.utils import Tags
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, column_or_1d

from ...compat.devices import usable_device
from ...datasets.catalog import Catalog, Photo
from ...datasets.groups.looks import look_at
from ...formats.model_file import ModelCard
from ...photos.files import relative
from ...photos.images import UnreadableImage, write_image
from ...utils.errors import PartError
from ..fitting.job import run_with_progress
from ..fitting.options import FitOptions
from ..fitting.plan import plan_fit
from ..prediction.inputs import Source, decode, each_source
from ..recognizers.loading import network_of, read_model, recognizer_for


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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False  # X is a sequence of images, and never a table of features.
        tags.input_tags.one_d_array = True
        tags.input_tags.string = True
        return tags

    def fit(self, X: Iterable[Source], y: Any, groups: Any = None) -> "Classifier":
        """From images and their labels. `groups` says which show one specimen or shoot. Bursts are found as well."""
        options = FitOptions(backbone=self.backbone, framing=self.framing, parts=self.parts, dtype=self.dtype)
        with self._as_files(X) as files:
            classes, numbers = _classes(y, len(files))
            root = Path(os.path.commonpath([file.parent for file in files]))
            paths = [relative(file, root) for file in files]
            photos = [Photo(path, number) for path, number in zip(paths, numbers.tolist(), strict=True)]
            catalog = Catalog("list", root, [str(label) for label in classes], {"train": photos})
            if groups is not None:
                catalog.groups = dict(zip(paths, map(str, _column(groups, "group", len(files))), strict=True))
            try:
                fitted = run_with_progress(plan_fit(options, usable_device(self.device, mps=True), catalog), None)
            except PartError:  # It names a bad image by its file, which may be a temporary one.
                for index, reason in look_at(files).unreadable.items():
                    raise PartError(f"Image {index} cannot be used: {reason}.") from None
                raise
        assert fitted is not None
        self.classes_ = classes
        self.model_file_ = fitted.model_file()
        self.model_file_.card.config["estimator"] = dict(labels=classes.tolist(), parameters=self._to_store())
        self.model_ = recognizer_for(fitted.network, dtype=self.dtype)
        return self

    def predict_proba(self, X: Iterable[Source]) -> np.ndarray:
        """Each image's scores, in the order of `classes_`."""
        check_is_fitted(self)
        with self._as_files(X) as files:
            logits = np.zeros((len(files), len(self.classes_)))
            for index, outputs in self.model_.cached_outputs(files):
                if isinstance(outputs, UnreadableImage):
                    raise PartError(f"Image {index} cannot be used: {outputs.reason}.")
                logits[index] = outputs.logits
        column_of = {name: column for column, name in enumerate(self.model_.classes)}
        columns = [column_of[str(label)] for label in self.classes_]
        return softmax(logits[:, columns] / self.model_.temperature, axis=1)

    def predict(self, X: Iterable[Source]) -> np.ndarray:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def save(self, path: str | Path) -> None:
        """As a model.pth that every command takes."""
        check_is_fitted(self)
        self.model_file_.save(Path(path))

    @classmethod
    def load(cls, path: str | Path, **parameters: Any) -> "Classifier":
        """Any model.pth, with the parameters that it was fitted with, but for `device`. `parameters` replace them."""
        stored = read_model(path)
        estimator = stored.card.config.get("estimator") or _as_an_estimator(stored.card)
        classifier = cls(**estimator["parameters"] | parameters)
        network = network_of(stored, path, usable_device(classifier.device))
        classifier.model_ = recognizer_for(network, dtype=classifier.dtype)
        classifier.model_file_ = stored
        classifier.classes_ = np.unique(estimator["labels"])  # scikit-learn's metrics take the columns to be sorted.
        return classifier

    def _to_store(self) -> dict[str, Any]:
        """The parameters in types that load safely. The device belongs to the machine, and is left out."""
        parameters = self.get_params()
        del parameters["device"]
        if not isinstance(self.backbone, str | tuple | None):
            parameters["backbone"] = list(self.backbone)
        if not isinstance(self.framing, str | None):
            parameters["framing"] = float(self.framing)
        return parameters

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


def _as_an_estimator(card: ModelCard) -> dict[str, Any]:
    """For a model that no `Classifier` saved. One from `fit` has the parameters that would make it again."""
    parameters = {}
    if card.fit is not None:
        parts = 0 if card.config["parts_are_off"] else len(card.part_names) or None
        parameters = dict(backbone="+".join(card.fit.blend), framing=card.config.get("asked_framing"), parts=parts)
    return dict(labels=card.classes, parameters=parameters)


def _classes(y: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted labels, and each image's place among them."""
    if y is None:
        raise PartError("Classifier requires y to be passed, but the target y is None. Pass a label for each image.")
    cells = _column(y, "label", count)
    if len({isinstance(cell, str) for cell in cells}) > 1:
        raise PartError("Some labels are text and some are not. Make them all text, or all whole numbers.")
    labels = np.array(cells)
    kind = type_of_target(labels) if labels.dtype.kind in "Ubiuf" else type(cells[0]).__name__
    if kind not in ("binary", "multiclass"):
        raise PartError(f"Unknown label type: {kind}. A label names a class, so pass text or whole numbers.")
    classes, numbers = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise PartError("A classifier needs images of more than one class.")
    return classes, numbers


def _column(values: Any, what: str, count: int) -> list[Any]:
    cells = np.asarray(values, object)
    if cells.shape not in ((count,), (count, 1)):
        raise PartError(f"There are {count:,} images, so pass a list or a column of {count:,} {what}s.")
    cells = column_or_1d(cells, warn=True)
    for row, cell in enumerate(cells):
        if cell is None or str(cell).strip() in ("", "nan", "<NA>"):
            raise PartError(f"Image {row} has no {what}. Give it one, or leave it out.")
    return cells.tolist()
