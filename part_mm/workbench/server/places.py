"""Where a served model's photographs, labels and updates lie."""

import os
import re
from itertools import product
from pathlib import Path

from ...photos.content import digest
from ...photos.files import relative
from ..fitting.result import FIT_FILE
from ..recognizers.recognizer import Recognizer, TrainingSet


def own_data_root(model: Path, recognizer: Recognizer) -> Path | None:
    """Where the model's data or labels lie. If only the model has moved, this leads it to its photographs again.

    Its card has only the way from its old place. So the end of that way is tried from the working folder, from the
    model's, and from those above them. A folder counts if it holds a photograph that the model has learned from.
    """
    card = recognizer.card
    if card.fit and not card.fit.paths:
        return _folder_for_labels(model, card.identity)
    if card.data_root and card.photographs_root and not recognizer.training_set.photos:
        names, photos, seen = card.photographs_root.parts, recognizer.gallery.photos, set(card.seen or ())
        some = photos[:: 1 + len(photos) // 10]
        starts = [Path.cwd(), *Path.cwd().parents, *model.resolve().parents]
        for first, start in product(range(1, len(names)), starts):
            root = start.joinpath(*names[first:])
            if os.path.isdir(root) and any(digest(root / photo.path) in seen for photo in some):
                recognizer.training_set = TrainingSet(root, photos)
                return Path(os.path.abspath(root / relative(card.data_root, card.photographs_root)))
    return card.data_root


def _folder_for_labels(model: Path, identity: str) -> Path:
    """For a model from names alone. It lies beside the folder that `fit` made, which the user may delete.

    Its name has the model's identity, so that a later model in that folder does not take these labels for its own.
    """
    beside_the_file = model.with_name(f"{model.stem}_labels")  # Release 0.4 kept them there for every model.
    folder = model.resolve().parent
    if beside_the_file.exists() or not (folder / FIT_FILE).exists():
        return beside_the_file
    return folder.with_name(f"labels-{identity[:8]}")


def home_of_updates(model: Path, data_root: str | Path) -> Path:
    """The name that their folders are numbered from: the model's own, if it lies where `fit` left it."""
    folder = model.absolute().parent
    if (folder / FIT_FILE).exists():
        return folder.with_name(re.sub(r"_\d+$", "", folder.name))
    return Path("work_dirs", Path(data_root).stem).absolute()
