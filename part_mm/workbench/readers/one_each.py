"""A flat folder with one picture of each class, whose file name is the class's."""

import unicodedata

from ...datasets.catalog import Catalog, Photo
from ...datasets.readers.match import Match
from ...datasets.reading import Reading
from ...datasets.survey import Survey
from ...photos.files import natural
from .paths import stem_of


def recognise(survey: Survey, reading: Reading) -> Match | None:
    """Only on request, since any flat folder of photographs would fit."""
    name_of = {path: unicodedata.normalize("NFC", stem_of(path)) for path in survey.images if "/" not in path}
    if reading.layout != "one-each" or not name_of:
        return None
    classes = sorted(set(name_of.values()), key=natural)
    labels = {name: label for label, name in enumerate(classes)}
    photos = [Photo(path, labels[name]) for path, name in name_of.items()]
    return Match("each file names a class", lambda level: Catalog("one-each", survey.root, classes, {"train": photos}))
