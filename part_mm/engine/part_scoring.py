"""`--part-metrics`: the published protocol, and our parts beside parts that ignore the image."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from mmengine.dist import get_rank, get_world_size
from tqdm import tqdm

from ..compat.distributed import from_every_process
from ..datasets.catalog import Catalog
from ..evaluation.part_protocol import FoundParts, Located, find_trained_parts, locate, protocol_scores
from ..evaluation.part_quality import Tally, require_landmarks, summarise, tally_with_baselines
from ..photos.images import read_image
from ..utils.extensions import required_extension

REGRESSED_ON = 500  # training photographs, evenly spaced


class _Measured(NamedTuple):
    located: Located
    tallies: dict[str, Tally]  # of our parts, and of each baseline's


def score_parts(model: Any, catalog: Catalog, split: str, regressed_on: int = REGRESSED_ON) -> dict[str, float]:
    """`model` has its `card`."""
    find_parts = _part_finder(model)
    landmarks = require_landmarks(catalog.root)
    train = catalog.splits["train"]
    train = train[:: math.ceil(len(train) / regressed_on)]
    photos = [*train, *catalog.splits[split]]

    def measure(index: int) -> _Measured:
        image = read_image(catalog.root / photos[index].path)
        box, keypoints = landmarks[photos[index].path]  # (4,), and (n,3) as x, y and kind
        masks, maps, scores = find_parts(image)
        origin, end = model.card.preprocessing.box(*image.shape[:2]).reshape(2, 2)
        in_view = np.column_stack([(keypoints[:, :2] - origin) / (end - origin), keypoints[:, 2]])
        tallies = tally_with_baselines(masks, maps, box, keypoints, (origin, end), seed=index)
        return _Measured(locate(scores, in_view), tallies)

    def measure_local_share() -> dict[int, _Measured]:
        local_indices = range(get_rank(), len(photos), get_world_size())
        bar = tqdm(local_indices, "Finding parts", leave=False, disable=None if get_rank() == 0 else True)
        return {i: measure(i) for i in bar}

    measured: dict[int, _Measured] = {}
    for share in from_every_process(measure_local_share):
        measured |= share
    for_regression = [measured[i] for i in range(len(train))]
    scored = [measured[i] for i in range(len(train), len(photos))]

    figures = protocol_scores([photo.located for photo in for_regression], [photo.located for photo in scored])
    for kind in scored[0].tallies:
        for name, value in summarise([photo.tallies[kind] for photo in scored]).items():
            figures[f"{kind}_{name}"] = value
    return {f"parts/{name}": value for name, value in figures.items()}


def _part_finder(model: Any) -> Callable[[np.ndarray], FoundParts]:
    """It takes a BGR photograph."""
    if model.card.fit is None:
        return partial(find_trained_parts, model)
    recognizer = required_extension("recognizer_for", "A model from `fit`")(model)

    def find(image: np.ndarray) -> FoundParts:
        scores = recognizer.find_parts(image).scores
        masks = scores.argmax(0) == np.arange(1, len(scores))[:, None, None]
        return FoundParts(masks, scores[1:], scores)

    return find
