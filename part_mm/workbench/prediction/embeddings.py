"""Photographs as the vectors that a model's classifier reads, and their nearest training photographs."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ...utils.errors import PartError
from ...utils.files import replacing
from ...utils.versions import EMBEDDINGS_FORMAT
from ..recognizers.recognizer import Neighbour, Recognizer
from .inputs import Source, each_input, once_each
from .subjects import iter_subjects


@dataclass
class Embeddings:
    paths: list[str | None]
    embeddings: np.ndarray  # (N,D) float32
    nearest: list[list[Neighbour]]
    unreadable: dict[str | None, str] = field(default_factory=dict)  # in none of the above

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = dict(
            paths=[path or "" for path in self.paths],
            embeddings=self.embeddings,
            unreadable=np.array([str(path) for path in self.unreadable], str),
        )
        if any(self.nearest):
            arrays["nearest_paths"] = [[neighbour.path for neighbour in row] for row in self.nearest]
            arrays["nearest_labels"] = [[neighbour.label for neighbour in row] for row in self.nearest]
            arrays["nearest_likeness"] = [[neighbour.likeness for neighbour in row] for row in self.nearest]
        with replacing(path) as partial, partial.open("wb") as file:
            np.savez(file, format_version=EMBEDDINGS_FORMAT.version, **arrays)


def embed_images(
    recognizer: Recognizer, images: Source | Iterable[Source], nearest: int, channels: str | None
) -> Embeddings:
    if nearest < 0:
        raise PartError(f"--nearest {nearest} must be a count.")
    if nearest:
        recognizer.prepare_neighbours()
    paths, rows, unreadable = [], [], {}
    subjects = iter_subjects(recognizer, once_each(each_input(images)), channels=channels)
    for (subject,) in tqdm(subjects, "Embedding", leave=False, disable=None):
        if subject.outputs is None:
            unreadable[subject.path] = subject.error
        else:
            paths.append(subject.path)
            rows.append(subject.outputs.embedding)
    if not rows:
        raise PartError("None of the inputs is a readable image.")
    neighbours = [recognizer.neighbours(row, nearest) if nearest else [] for row in rows]
    return Embeddings(paths, np.stack(rows), neighbours, unreadable)
