"""The one ranking of the pairs of classes that a model confuses, for the report and the guide."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from scipy.special import expit

from ...formats.fit_record import FitRecord
from .scored import Scored

Pair = tuple[int, int]  # two labels, the lower first


def pair_of(a: int, b: int) -> Pair:
    return min(a, b), max(a, b)


def mistakes_by_pair(images: Sequence[Scored]) -> dict[Pair, int]:
    """Every pair of a label and its rival, ranked by the share of its images that were taken for the other class.

    Of equals, and of those without a mistake, the pair that came nearer goes first.
    """
    sizes = Counter(image.label for image in images)
    mistakes: Counter[Pair] = Counter()
    nearness: dict[Pair, float] = defaultdict(float)
    for image in images:
        is_wrong = image.predicted != image.label
        pair = pair_of(image.label, image.predicted if is_wrong else image.rival)
        mistakes[pair] += is_wrong
        nearness[pair] += expit(-image.margin)

    def rank(pair: Pair) -> tuple[float, float]:
        # Two more in the denominator, so that one error in one image does not outrank ten in twenty.
        return -mistakes[pair] / (sizes[pair[0]] + sizes[pair[1]] + 2), -nearness[pair]

    return {pair: mistakes[pair] for pair in sorted(nearness, key=rank)}


def recorded_answers(record: FitRecord | None) -> list[Scored]:
    """Of every split: what `fit` answered for the photographs that it could judge without having learned from them."""
    if record is None:
        return []
    columns = record.paths, record.splits, record.labels, record.predicted, record.scores, record.rivals, record.margins
    return [image for row in zip(*columns, strict=True) if (image := Scored(*row)).predicted >= 0]
