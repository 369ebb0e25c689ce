"""Oxford Flowers: numbered images, with their labels and splits in two MATLAB files."""

import re
from pathlib import Path

from ...datasets.catalog import Catalog, Photo
from ...datasets.readers.match import Match, home_of
from ...datasets.reading import Reading
from ...datasets.survey import Survey, name_of
from ...utils.errors import PartError


def recognise(survey: Survey, reading: Reading) -> Match | None:
    home = home_of(survey, "imagelabels.mat")
    return Match("it has imagelabels.mat", lambda level: _read(survey, home)) if home else None


def _read(survey: Survey, home: Path) -> Catalog:
    from scipy.io import loadmat

    try:
        labels, ids = loadmat(home / "imagelabels.mat")["labels"].ravel().tolist(), loadmat(home / "setid.mat")
        keys = dict(train="trnid", val="valid", test="tstid")
        numbers = {split: ids[key].ravel().tolist() for split, key in keys.items()}
        classes = sorted(set(labels))
        found = {int(m[1]): path for path in survey.images if (m := re.fullmatch(r"image_(\d+)\.\w+", name_of(path)))}
        splits = {
            split: [Photo(found.get(n, f"jpg/image_{n:05}.jpg"), classes.index(labels[n - 1])) for n in sorted(each)]
            for split, each in numbers.items()
        }
    except Exception as error:
        raise PartError(
            f"Oxford Flowers needs imagelabels.mat and setid.mat, both whole, in {home} ({error!r})."
        ) from error
    return Catalog("flowers", survey.root, list(map(str, classes)), splits)
