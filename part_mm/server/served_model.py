"""One model, and the answers that need nothing else: the Try tab and `POST /predict`."""

from collections import defaultdict
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ..datasets.images import decode_image
from ..inference.explaining import Evidence, Example, weigh_evidence
from ..inference.prediction import Predictor
from ..inference.prediction_files import as_record
from ..inference.recognizer import Recognizer
from ..pages.html import data_url, jpeg
from ..pages.sheets import headline, hex_colour
from ..pictures import draw_part_map
from .photographs import OfferedPhotographs

TYPICAL = 4
NEAREST = 6


class ServedModel:
    """An update replaces it whole, so a request never sees two models."""

    def __init__(self, path: Path, recognizer: Recognizer, photographs: OfferedPhotographs) -> None:
        self.path = path
        self.recognizer = recognizer
        self.photographs = photographs
        self.root = recognizer.training_set.root
        self.typical_paths: dict[int, list[str]] = defaultdict(list)  # by label, the clearest first
        for photo in recognizer.typical_photographs():
            self.typical_paths[photo.label].append(photo.path)

    def typical(self, label: int, besides: str = "") -> list[dict[str, str]]:
        paths = [path for path in self.typical_paths[label][: TYPICAL + 1] if path != besides]
        return [self.photographs.offer(self.root, path) for path in paths[:TYPICAL]]

    def predict(self, file: BinaryIO, name: str, top_k: int, with_pictures: bool) -> dict[str, Any]:
        image = decode_image(file, name)
        predictor = Predictor(self.recognizer, top_k)
        outputs = self.recognizer.outputs(image)
        record = as_record(predictor.answer(name, outputs))
        if with_pictures:  # for the page
            record["nearest"] = self._nearest(outputs.embedding)
            record["picture"] = data_url(jpeg(image, 800))
            record["is_unknown"] = record["label"] == predictor.unknown_label
        return record

    def _nearest(self, embedding: np.ndarray) -> list[dict[str, str]]:
        if not (self.recognizer.training_set.photos and self.recognizer.neighbours_are_at_hand):
            return []
        return [
            {**self.photographs.offer(self.root, neighbour.path), "label": neighbour.label}
            for neighbour in self.recognizer.neighbours(embedding, NEAREST)
        ]

    def explain(self, file: BinaryIO, name: str) -> dict[str, Any]:
        evidence = weigh_evidence(self.recognizer, decode_image(file, name))
        picture = draw_part_map(evidence.photo, evidence.labels, numbered=True, filled=evidence.has_parts)
        return dict(
            label=evidence.label,
            versus=evidence.versus,
            margin=evidence.margin,
            headline=headline(evidence),
            has_parts=evidence.has_parts,
            picture=data_url(jpeg(picture, 640)),
            shares=_shares(evidence),
            rows=_rows_of_parts(evidence),
        )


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
