"""A flat folder with one picture of each class, whose file name is the class's."""

import unicodedata

from ...datasets.catalog import Catalog
from ...datasets.readers.match import Match
from ...datasets.reading import Reading
from ...datasets.survey import Survey
from ..tables.examples import with_examples
from .paths import stem_of


def recognise(survey: Survey, reading: Reading) -> Match | None:
    """Only on request, since any flat folder of photographs would fit."""
    paths = [path for path in survey.images if "/" not in path]
    if reading.layout != "one-each" or not paths:
        return None
    examples = [(path, "train", unicodedata.normalize("NFC", stem_of(path))) for path in paths]
    catalog = with_examples(Catalog("one-each", survey.root, [], {}), examples)
    return Match("each file names a class", lambda level: catalog)
