"""How much of a model's margin comes from the surroundings, and not from the object."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from ...photos.images import UnreadableImage, fit_within, read_image
from ..evaluation.scored import Scored
from ..recognizers.recognizer import Recognizer
from .evidence import framing_of, margins_without_each

SAMPLE = 16  # photographs. Each costs a forward pass
MUCH = 60  # percent. Some is always left, since the hole has the object's shape and a part of it may stick out
_FEWEST = 8
_MIDDLE = 0.6  # of the width and height: where the object is taken to be, if the model cannot outline it
_SIDE = 448


@torch.no_grad()
def background_share(recognizer: Recognizer, root: Path, images: list[Scored]) -> dict[str, Any] | None:
    """The percentage of the answers' margins that is left when the object is painted out, over a sample of `images`."""
    is_outlined = bool(recognizer.card.part_names)
    if not is_outlined and framing_of(recognizer) <= _MIDDLE:
        return None
    by_class = sorted(images, key=lambda image: image.label)
    rows = np.linspace(0, len(images) - 1, min(SAMPLE, len(images))).round().astype(int)
    files = [root / by_class[row].path for row in rows]
    found = recognizer.find_parts_in_files(files, _SIDE) if is_outlined else []
    objects = {index: parts.labels > 0 for index, _, parts in found}

    margins = []  # of the whole photograph, and of its background alone
    outputs = list(recognizer.cached_outputs(files))
    for index, output in tqdm(outputs, "Hiding the object", leave=False, unit=" photographs", disable=None):
        if isinstance(output, UnreadableImage):
            continue
        photo = read_image(files[index])
        first, second = np.argsort(-output.logits)[:2].tolist()
        on_object = objects[index] if is_outlined else _middle_of(fit_within(photo, _SIDE))
        if without := margins_without_each(recognizer, photo, first, second, on_object.astype(np.uint8), only=[1]):
            margins.append(((output.logits[first] - output.logits[second]) / recognizer.temperature, without[1]))
    if len(margins) < _FEWEST:
        return None
    whole, alone = np.sum(margins, 0).tolist()
    share = float(np.clip(100 * alone / max(whole, 1e-9), 0, 100))
    return {"share": share, "images": len(margins), "is_outlined": is_outlined, "decides_much": share >= MUCH}


def _middle_of(photo: np.ndarray) -> np.ndarray:
    rows, columns = (np.abs(np.linspace(-1, 1, side)) <= _MIDDLE for side in photo.shape[:2])
    return rows[:, None] & columns
