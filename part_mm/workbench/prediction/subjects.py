"""Runs a model over photographs. A subject is what gets one answer: a whole photograph, or one box in it."""

import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

import numpy as np

from ...photos.boxes import Box, Size, crop_with_margin
from ...photos.images import UnreadableImage, decode_boxes, image_size, read_boxes, size_in, time_in, time_of
from ...utils.threads import read_ahead
from ..recognizers.outputs import Outputs
from ..tables.detections import BoxOutside
from .inputs import Input, Source, decode, path_of

if TYPE_CHECKING:
    from ..recognizers.exported import ExportedModel
    from ..recognizers.recognizer import Recognizer


@dataclass
class Subject:
    """With neither `outputs` nor an `error`, it is a photograph in which the detector found nothing."""

    path: str | None
    site: str | None = None
    time: datetime | None = None
    box: Box | None = None
    box_confidence: float | None = None
    outputs: Outputs | None = None
    error: str | None = None
    view: np.ndarray | None = None  # until the model has seen it


def iter_subjects(
    model: "Recognizer | ExportedModel", inputs: Iterable[Input], batch_size: int = 16, channels: str | None = None
) -> Iterator[list[Subject]]:
    """For each input, in order, its subjects. Each photograph is decoded once, while the last batch is computed."""
    view = model.preprocessing.view
    for photographs in read_ahead(inputs, lambda photograph: _read(photograph, view, channels), batch_size):
        waiting = [(subject, subject.view) for _, each in photographs for subject in each if subject.view is not None]
        for start in range(0, len(waiting), batch_size):
            batch, views = zip(*waiting[start : start + batch_size], strict=True)
            for subject, outputs in zip(batch, model.outputs_of(views), strict=True):
                subject.outputs = outputs
                subject.view = None
        for _, subjects in photographs:
            yield subjects


def _read(photograph: Input, view: Callable, channels: str | None) -> list[Subject]:
    whole = Subject(path_of(photograph.source), photograph.site, _time_of(photograph.source), error=photograph.error)
    try:
        if photograph.error is None and photograph.detections is None:
            whole.view = view(decode(photograph.source, channels))
        elif photograph.error is None:
            return _read_boxes(photograph, whole, view, channels) or [whole]
    except UnreadableImage as error:
        whole.error = error.reason
    return [whole]


def _read_boxes(photograph: Input, whole: Subject, view: Callable, channels: str | None) -> list[Subject]:
    """A file without a box is not decoded."""
    source = photograph.source
    if whole.path is not None:
        size = image_size(whole.path)
    elif isinstance(source, bytes):
        size = size_in(io.BytesIO(source), "the image")
    else:
        image = decode(source, channels)
        size = Size(image.shape[1], image.shape[0])

    subjects = []
    for detection in photograph.detections or ():
        subjects.append(Subject(whole.path, whole.site, whole.time, box_confidence=detection.confidence))
        try:
            subjects[-1].box = detection.placed_in(size)
        except BoxOutside as fault:
            subjects[-1].error = str(fault)

    boxes = [subject.box for subject in subjects if subject.box]
    if not boxes:
        return subjects
    if whole.path is not None:
        views = read_boxes(whole.path, boxes, view)
    elif isinstance(source, bytes):
        views = decode_boxes(io.BytesIO(source), "the image", boxes, view)
    else:
        views = [view(crop_with_margin(image, box)) for box in boxes]
    for subject, seen in zip((subject for subject in subjects if subject.box), views, strict=True):
        subject.view = seen
    return subjects


def _time_of(source: Source) -> datetime | None:
    if isinstance(source, bytes):
        return time_in(io.BytesIO(source))
    path = path_of(source)
    return None if path is None else time_of(path)
