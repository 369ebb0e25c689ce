"""Where a served model's photographs, labels and updates lie."""

import os
import re
from itertools import product
from pathlib import Path

from ...formats.model_file import ModelCard
from ...photos.content import digest
from ..fitting.result import FIT_FILE


def folder_for_labels(model: Path, card: ModelCard) -> Path:
    """For a model from names alone. It lies beside the folder that `fit` made, which the user may delete.

    Its name has the model's identity, so that a later model in that folder does not take these labels for its own.
    """
    beside_the_file = model.with_name(f"{model.stem}_labels")  # Release 0.4 kept them there for every model.
    folder = model.resolve().parent
    if beside_the_file.exists() or not (folder / FIT_FILE).exists():
        return beside_the_file
    return folder.with_name(f"labels-{card.identity[:8]}")


def home_of_updates(model: Path, data_root: str | Path) -> Path:
    """The name that their folders are numbered from: the model's own, if it lies where `fit` left it."""
    folder = model.absolute().parent
    if (folder / FIT_FILE).exists():
        return folder.with_name(re.sub(r"_\d+$", "", folder.name))
    return Path("work_dirs", Path(data_root).stem).absolute()


def find_photographs(model: Path, card: ModelCard, paths: list[str]) -> Path | None:
    """The folder that the `paths` of its training photographs start from, for a model that was copied elsewhere.

    The card has only the way from the model's old place. So the end of that way is tried from the working folder, from
    the model's, and from those above them. A folder counts if it holds a photograph that the model has learned from.
    """
    names = card.photographs_root.parts[1:] if card.photographs_root else ()
    starts = [Path.cwd(), *Path.cwd().parents, *model.resolve().parents]
    seen, some = set(card.seen or ()), paths[:: 1 + len(paths) // 10]
    for first, start in product(range(len(names)), starts):
        root = start.joinpath(*names[first:])
        if os.path.isdir(root) and any(digest(root / path) in seen for path in some):
            return root
    return None
