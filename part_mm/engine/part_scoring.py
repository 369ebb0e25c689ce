"""`--part-metrics` beyond the runner: the published protocol, which needs the training split and whole photographs."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from mmengine.dist import get_rank, get_world_size
from tqdm import tqdm

from ..compat.distributed import from_every_process
from ..datasets.catalog import Catalog
from ..evaluation.part_protocol import Located, locate, protocol_scores
from ..evaluation.part_quality import Tally, require_landmarks, summarise, tally_with_baselines
from ..photos.images import read_image
from ..workbench.recognizers.recognizer import Recognizer

REGRESSED_ON = 500  # training photographs, evenly spaced


class _Measured(NamedTuple):
    located: Located
    tallies: dict[str, Tally]  # of our parts, and of each baseline's


def score_parts(
    recognizer: Recognizer, catalog: Catalog, split: str, regressed_on: int = REGRESSED_ON
) -> dict[str, float]:
    """For parts with identity, also the keys of `PartQuality`, which the runner gives for the others."""
    landmarks = require_landmarks(catalog.root)
    train = catalog.splits["train"]
    train = train[:: math.ceil(len(train) / regressed_on)]
    photos = [*train, *catalog.splits[split]]

    def measure_local_share() -> dict[int, _Measured]:
        local_indices = range(get_rank(), len(photos), get_world_size())
        bar = tqdm(local_indices, "Finding parts", leave=False, disable=None if get_rank() == 0 else True)
        return {i: _measure(recognizer, catalog.root / photos[i].path, *landmarks[photos[i].path], i) for i in bar}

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


def _measure(recognizer: Recognizer, path: Path, box: np.ndarray, keypoints: np.ndarray, seed: int) -> _Measured:
    """`keypoints` (n,3) are x, y and whether each is visible."""
    image = read_image(path)
    scores = recognizer.find_parts(image).scores
    origin, end = recognizer.preprocessing.box(*image.shape[:2]).reshape(2, 2)
    in_view = np.column_stack([(keypoints[:, :2] - origin) / (end - origin), keypoints[:, 2]])
    tallies = {}
    if recognizer.parts_have_identity:
        masks = scores.argmax(0) == np.arange(1, len(scores))[:, None, None]
        tallies = tally_with_baselines(masks, scores[1:], box, keypoints, (origin, end), seed)
    return _Measured(locate(scores, in_view), tallies)
