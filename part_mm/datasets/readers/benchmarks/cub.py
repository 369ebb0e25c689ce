"""CUB-200-2011, or any set in its layout, such as NABirds."""

import re
from pathlib import Path

import numpy as np

from ....utils.errors import PartError, counted
from ....utils.text import read_list, read_text
from ...catalog import Catalog, Photo
from ...reading import Reading
from ...survey import Survey
from ..match import Match, home_of


def recognise(survey: Survey, reading: Reading) -> Match | None:
    home = home_of(survey, "image_class_labels.txt", "train_test_split.txt")
    return Match("it has CUB's lists", lambda level: read_cub(home)) if home else None


def _image_paths(root: Path) -> dict[str, str]:
    return {key: "images/" + path.replace("\\", "/") for key, path in read_list(root / "images.txt").items()}


def read_cub(root: Path) -> Catalog:
    names = read_list(root / "classes.txt")
    class_of, is_train = read_list(root / "image_class_labels.txt"), read_list(root / "train_test_split.txt")
    if (root / "hierarchy.txt").exists():  # NABirds also lists the groups above its classes.
        names = {key: names[key] for key in names.keys() & class_of.values()}
    labels = {key: label for label, key in enumerate(sorted(names, key=int))}
    paths = _image_paths(root)
    if unlisted := class_of.keys() - paths.keys():
        raise PartError(f"{root / 'images.txt'} lacks {counted(len(unlisted), 'image')}, such as {min(unlisted)}.")
    splits: dict[str, list[Photo]] = {"train": [], "test": []}
    for key, path in paths.items():
        if class_of.get(key) not in labels:
            raise PartError(f"{root / 'image_class_labels.txt'} gives image {key} no class of classes.txt.")
        if is_train.get(key) not in ("0", "1"):
            raise PartError(f"{root / 'train_test_split.txt'} gives image {key} neither 0 nor 1.")
        splits["train" if is_train[key] == "1" else "test"].append(Photo(path, labels[class_of[key]]))
    return Catalog("cub", root, [re.sub(r"^\d+\.", "", names[key]) for key in labels], splits)


def read_landmarks(root: Path) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each image's path: its box as x0, y0, x1, y1, and its visible keypoints (n,3) as x, y, kind."""
    boxes, paths = _numbers(root / "bounding_boxes.txt", 5), _image_paths(root)
    points: dict[int, list[list[float]]] = {}
    for key, kind, x, y, visible in _numbers(root / "parts" / "part_locs.txt", 5):
        if visible:
            points.setdefault(int(key), []).append([x, y, kind])
    corners = {int(key): np.array([x, y, x + w, y + h]) for key, x, y, w, h in boxes}
    if lacking := [key for key in paths if int(key) not in corners]:
        raise PartError(f"{root / 'bounding_boxes.txt'} has no box for image {lacking[0]}.")
    return {path: (corners[int(key)], np.reshape(points.get(int(key), []), (-1, 3))) for key, path in paths.items()}


def _numbers(path: Path, columns: int) -> np.ndarray:
    lines = read_text(path).splitlines()
    try:
        return np.loadtxt(lines, usecols=range(columns), ndmin=2)
    except ValueError as error:
        raise PartError(f"{path} should have {columns} numbers on each line: {error}") from None
