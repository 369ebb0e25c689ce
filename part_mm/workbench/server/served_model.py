"""One model, and the answers that need nothing else: the Try tab and `POST /predict`."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ...compat.checkpoints import read_checkpoint, write_checkpoint
from ...formats.model_file import ModelCard, ModelFile
from ...formats.taxonomy import Taxonomy
from ...photos.boxes import Box
from ...photos.files import is_present
from ...photos.images import decode_boxes, decode_image, size_in, time_in
from ...utils.errors import PartError, counted
from ..explanation.evidence import Evidence, Example, weigh_evidence
from ..pages.doubt import in_words, scores_among_all
from ..pages.html import data_url, jpeg
from ..pages.sheets import caption, evidence_picture, headline, hex_colour, notes_on_regions, on_the_numbers
from ..prediction.answer import Predictor
from ..prediction.inputs import PixelBoxes, pixel_detections
from ..prediction.options import AnswerOptions
from ..prediction.subjects import Subject
from ..prediction.table import PredictionTable
from ..prediction.taxonomy import taxonomy_for
from ..recognizers.part_names import checked_part_names, numbered
from ..recognizers.recognizer import Outputs, Recognizer
from ..tables.detections import BoxOutside
from ..tables.spellings import names_in
from .photographs import OfferedPhotographs

TYPICAL = 4
NEAREST = 6
MOST_BOXES = 200
_PHOTOGRAPHS_ARE_AWAY = (
    "The model's training photographs were not found, since it or they have moved. To see them here, start the server "
    "with --data-root DIR."
)


class ServedModel:
    """An update replaces it whole, so a request never sees two models."""

    def __init__(
        self,
        path: Path,
        recognizer: Recognizer,
        photographs: OfferedPhotographs,
        taxonomy: str | Path | Taxonomy | None,
    ) -> None:
        self.path = path
        self.recognizer = recognizer
        self.photographs = photographs
        self.taxonomy = taxonomy_for(recognizer, taxonomy)
        self.asked_taxonomy = taxonomy and (self.taxonomy or taxonomy)  # for the models that follow this one
        self.known_names = names_in(self.taxonomy, recognizer.classes)
        self.root = recognizer.training_set.root
        self.typical_paths: dict[int, list[str]] = defaultdict(list)  # by label, the clearest first
        for photo in recognizer.typical_photographs():
            self.typical_paths[photo.label].append(photo.path)
        for photo in recognizer.training_set.photos:  # An open page may show them from before a restart.
            photographs.offer(self.root, photo.path)

    def typical(self, label: int, besides: str = "") -> list[dict[str, str]]:
        paths = [path for path in self.typical_paths[label][: 2 * TYPICAL] if path != besides]
        present = [path for path in paths if is_present(self.root / path)]
        return [self.photographs.offer(self.root, path) for path in present[:TYPICAL]]

    def name_parts(self, names: list[str]) -> None:
        """In the model's file, so that every command shows them."""
        card = self.recognizer.card
        if not card.part_names or len(names) != len(card.part_names):
            raise PartError(f"This model has {counted(len(card.part_names), 'part')} that can be named.")
        rename_parts(self.path, card, checked_part_names(names))

    def pass_on_part_names(self, path: Path, card: ModelCard, is_newer: bool) -> None:
        """To an update, which has the same parts, but only the names that they had when its fit began.

        A `newer` one has been served since, so it keeps the names that it has.
        """
        names = self.recognizer.card.part_names
        with suppress(PartError):  # Another server may have named them. The file may also be gone.
            stored = ModelFile.load(self.path).card
            names = stored.part_names if stored.identity == self.recognizer.card.identity else names
        is_named = any(name != numbered(part) for part, name in enumerate(card.part_names, 1))
        if len(names) == len(card.part_names) and names != card.part_names and not (is_newer and is_named):
            rename_parts(path, card, names)

    def predict(
        self, file: BinaryIO, name: str, options: AnswerOptions, boxes: PixelBoxes | None, with_pictures: bool
    ) -> Any:
        """One record or, given boxes, a list with a record for each."""
        predictor = Predictor(self.recognizer, replace(options, taxonomy=self.taxonomy or "none"))
        table = PredictionTable(predictor, has_boxes=boxes is not None)
        time, size = time_in(file), size_in(file, name)

        def look_at(image: np.ndarray) -> tuple[Outputs, bytes]:
            return self.recognizer.outputs(image), jpeg(image, 800) if with_pictures else b""

        records = []
        for box, seen in _decoded(file, name, boxes, look_at):
            outputs, picture = seen or (None, b"")
            prediction = predictor.answer(Subject(name, time=time, box=box, outputs=outputs))
            record = table.as_record(prediction)
            if predictor.checklist and predictor.checklist.notes:
                record["notes"] = predictor.checklist.notes
            if with_pictures and outputs is not None:  # for the page
                record["heading"], record["sentences"] = in_words(prediction, predictor)
                record["doubt"] = prediction.doubt
                record["bars"] = scores_among_all(prediction)
                record["picture"] = data_url(picture)
                record["size"] = size.width, size.height
                record["nearest"], record["why_no_nearest"] = self._nearest(outputs.embedding)
            records.append(record)
        return records[0] if boxes is None else records

    def _nearest(self, embedding: np.ndarray) -> tuple[list[dict[str, str]], str | None]:
        """The photographs, or why there are none."""
        if self.recognizer.card.seen == []:
            return [], "This model knows the classes by their names alone, so it has no photographs to show."
        if not self.recognizer.training_set.photos:
            return [], _PHOTOGRAPHS_ARE_AWAY
        if not self.recognizer.neighbours_are_at_hand:
            return [], "The nearest training photographs appear once the server has looked at them all."
        nearest = [
            {**self.photographs.offer(self.root, neighbour.path), "label": neighbour.label}
            for neighbour in self.recognizer.neighbours(embedding, NEAREST)
            if is_present(self.root / neighbour.path)
        ]
        return nearest, None if nearest else _PHOTOGRAPHS_ARE_AWAY

    def explain(self, file: BinaryIO, name: str, box: PixelBoxes | None, label: str | None, versus: str | None) -> Any:
        if box is not None and len(box) != 1:
            raise PartError("An explanation is of one box.")
        ((_, image),) = _decoded(file, name, box, np.asarray)
        evidence = weigh_evidence(self.recognizer, image, label, versus)
        names = ["background", *evidence.regions]
        if evidence.has_parts:  # The page fills these in, so that its cards follow when the parts are named.
            evidence = replace(evidence, regions=[f"\0{part}\0" for part in range(1, len(names))])
        return dict(
            label=evidence.label,
            versus=evidence.versus,
            margin=evidence.margin,
            names=names,
            headline=headline(evidence),
            on_the_numbers=on_the_numbers(evidence),
            note=caption(evidence, " ".join(notes_on_regions(self.recognizer, evidence))),
            picture=data_url(jpeg(evidence_picture(evidence), 640)),
            shares=_shares(evidence),
            rows=_rows_of_parts(evidence),
        )


def _decoded(file: BinaryIO, name: str, boxes: Any, view: Callable) -> list[tuple[Box | None, Any]]:
    """The `view` of the whole photograph, or of each box. An empty list of boxes is an empty photograph."""
    if boxes is None:
        return [(None, view(decode_image(file, name)))]
    detections = pixel_detections(boxes)
    if len(detections) > MOST_BOXES:
        raise PartError(f"A request takes up to {MOST_BOXES} boxes.")
    size = size_in(file, name)
    try:
        placed = [detection.placed_in(size) for detection in detections]
    except BoxOutside as fault:
        raise PartError(f"In {name}, {fault}.") from None
    if not placed:
        return [(None, None)]
    return list(zip(placed, decode_boxes(file, name, placed, view), strict=True))


def _shares(evidence: Evidence) -> list[dict[str, Any]]:
    """Of each region that is in the photograph."""
    shares = []
    for region, name in enumerate(["background", *evidence.regions]):
        if (evidence.labels == region).any():
            colour = hex_colour(region if evidence.has_parts else 0)
            shares.append(dict(part=region, name=name, share=evidence.shares[region], colour=colour))
    return shares


def _rows_of_parts(evidence: Evidence) -> list[dict[str, Any]]:
    def crop(example: Example) -> dict[str, str]:
        return dict(name=example.path, src=data_url(jpeg(example.picture, 200)))

    return [
        dict(
            name=evidence.regions[row.region - 1],
            own=data_url(jpeg(row.own, 200)),
            sides=[[crop(example) for example in of_class] for of_class in row.examples],
        )
        for row in evidence.rows
        if row.region
    ]


def rename_parts(path: Path, card: ModelCard, names: list[str]) -> None:
    """In the file and in its `card`. Nothing else in the file changes, not even its format."""
    checkpoint = read_checkpoint(path)
    if ModelCard.read_from(checkpoint, path).identity != card.identity:
        raise PartError(f"{path} holds another model now, so the names are not saved.")
    write_checkpoint({**checkpoint, "part_names": names}, path.resolve())
    card.part_names = names
