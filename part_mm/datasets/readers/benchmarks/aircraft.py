"""FGVC-Aircraft, from its official lists or Kaggle's tables. Training uses trainval, as the paper does."""

from pathlib import Path

from ....photos.files import relative
from ....utils.errors import PartError
from ....utils.text import read_list, read_text
from ...catalog import Catalog, Photo
from ...reading import Reading
from ...survey import Survey
from ..match import Match, home_of

LEVELS = {"variant": "variants.txt", "family": "families.txt", "manufacturer": "manufacturers.txt"}
BANNER = 20


def recognise(survey: Survey, reading: Reading) -> Match | None:
    home = home_of(survey, *(f"images_{level}_trainval.txt" for level in LEVELS))
    return Match("it has FGVC-Aircraft's lists", lambda level: read_aircraft(home, level)) if home else None


def read_aircraft(data: Path, level: str) -> Catalog:
    """Read the folder that holds `variants.txt` and `images/`."""
    if level not in LEVELS:
        raise PartError(f"level={level!r} is not one of {', '.join(LEVELS)}.")
    classes = [" ".join(line.split()) for line in read_text(data / LEVELS[level]).splitlines() if line.strip()]
    labels = {name: label for label, name in enumerate(classes)}
    splits: dict[str, list[Photo]] = {"train": [], "test": []}
    for split, source in ("train", "trainval"), ("test", "test"):
        path = data / f"images_{level}_{source}.txt"
        for key, name in read_list(path).items():
            if (label := labels.get(" ".join(name.split()))) is None:
                raise PartError(f"{path} calls image {key} {name!r}, which {LEVELS[level]} does not list.")
            splits[split].append(Photo(relative(data / "images" / f"{key}.jpg", data), label))
    return Catalog("aircraft", data, classes, splits, banner=BANNER)
