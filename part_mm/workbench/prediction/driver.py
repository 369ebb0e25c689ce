"""The one way from what `predict` is given to what the model sees. Notes go to standard error."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from ...photos.boxes import split_box
from ...utils.errors import PartError, counted
from ..recognizers.exported import ExportedModel, is_an_export
from .answer import Prediction, Predictor
from .inputs import Input, are_boxes, each_input, give_boxes, is_a_box_file, once_each, path_of, without_raw_twins
from .options import PredictOptions, SaveOptions
from .subjects import Subject, iter_subjects

if TYPE_CHECKING:
    from ..recognizers.recognizer import Recognizer


def say(line: str) -> None:
    tqdm.write(line, sys.stderr)


class PredictionDriver:
    """Loads the model, settles the inputs with their sites and boxes, and says what the user should know of them.

    Args:
        written: The run's own files, which may lie among the photographs.
    """

    def __init__(self, options: PredictOptions, written: Sequence[Path] = ()) -> None:
        self.options = options
        self.model = _loaded(options)
        self.predictor = Predictor(self.model, options)
        checklist = self.predictor.checklist
        notes = list(checklist.notes) if checklist else []

        found = each_input(options.images, options.sites_lie_at)
        listed = []
        if are_boxes(options.boxes) or not isinstance(options.images, Iterator):  # A stream is never held whole.
            own = _less_our_own(found, options, written)
            distinct = list(once_each(own, keep_named=not isinstance(options, SaveOptions)))
            listed = without_raw_twins(distinct)
            if repeats := len(own) - len(distinct):
                notes.append(f"{counted(repeats, 'file is', 'files are')} given more than once. Each counts once.")
            if twins := len(distinct) - len(listed):
                notes.append(f"For {counted(twins, 'raw file')}, the image of the same name is read.")
        self.inputs: Iterable[Input] = listed or once_each(found)
        if self.model.learned_from_boxes and options.boxes is None and not (listed and all(map(_is_a_box, listed))):
            raise PartError(
                "This model learned from boxes, and does much worse on whole scenes. Pass a detector's file with "
                '--boxes FILE or, if the photographs are cropped already, --boxes none (in Python, boxes="none").'
            )
        notes += give_boxes(listed, options.boxes, options.box_threshold, options.box_categories, options.encoding)
        if checklist and listed:
            notes += checklist.check_sites({photograph.site for photograph in listed})
        for note in notes:
            say(f"Note: {note}")

    def look_at(self, inputs: Iterable[Input]) -> Iterator[list[Subject]]:
        """For each input, in order, its subjects."""
        return iter_subjects(self.model, inputs, self.options.batch_size, self.options.channels)

    def predictions(self) -> Iterator[Prediction]:
        for subjects in self.look_at(self.inputs):
            yield from map(self.predictor.answer, subjects)


def _loaded(options: PredictOptions) -> "Recognizer | ExportedModel":
    model = ExportedModel(options.model) if is_an_export(options.model) else options.model
    if not isinstance(model, ExportedModel):
        from ..recognizers.loading import recognizer_for  # here, because it imports torch

        return recognizer_for(model, options.device, fold=True, dtype=options.dtype)
    if options.device not in (None, "cpu"):
        model.refuse(f"--device {options.device}", "part_mm runs an export on the CPU")
    if options.dtype not in (None, model.dtype):
        model.refuse(f"--dtype {options.dtype}", f"it was exported in {model.dtype}")
    return model


def _is_a_box(photograph: Input) -> bool:
    return split_box(path_of(photograph.source) or "")[1] is not None


def _less_our_own(inputs: Iterable[Input], options: PredictOptions, written: Sequence[Path]) -> list[Input]:
    ours = [*written, options.only, options.taxonomy]
    passed_over = tuple(os.path.abspath(path) + os.sep for path in ours if isinstance(path, str | Path))
    kept = []
    for photograph in inputs:
        path = path_of(photograph.source)
        is_ours = path is not None and (os.path.abspath(path) + os.sep).startswith(passed_over)
        if not is_ours and not is_a_box_file(photograph, options.boxes):
            kept.append(photograph)
    return kept
