"""Which new photographs would teach most, and which strangers belong together. Shapes: N photographs, D channels."""

import warnings

import numpy as np

from ...datasets.groups.nearby import unit

_MOST_CONSIDERED = 5000
SAME_KIND = 0.5  # the mean cosine within a group of strangers


def worth_labelling(embeddings: np.ndarray, scores: np.ndarray, count: int) -> list[int]:
    """Up to `count` rows, uncertain and unlike each other, the least sure first. `scores` (N,2) are the best two.

    They lie nearest to the centres of a k-means in which a photograph weighs as its doubt squared.
    """
    from sklearn.cluster import KMeans

    doubt = 1 - (scores[:, 0] - scores[:, 1])
    rows = np.argsort(-doubt, kind="stable")[: max(_MOST_CONSIDERED, count)]
    if count >= len(rows):
        return rows.tolist()
    points = unit(embeddings[rows])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that identical photographs make fewer clusters
        distances = KMeans(count, n_init=1, random_state=0).fit_transform(points, sample_weight=doubt[rows] ** 2 + 1e-9)
    picked: list[int] = []
    for to_centre in distances.T:
        to_centre[picked] = np.inf
        picked.append(int(to_centre.argmin()))
    return rows[sorted(picked)].tolist()


def group_strangers(embeddings: np.ndarray) -> list[list[int]]:
    """Rows that look like one kind of thing, the largest group first."""
    from sklearn.cluster import AgglomerativeClustering

    groups = []
    for start in range(0, len(embeddings), _MOST_CONSIDERED):
        points = unit(embeddings[start : start + _MOST_CONSIDERED]) + 1e-9
        model = AgglomerativeClustering(None, metric="cosine", linkage="average", distance_threshold=1 - SAME_KIND)
        found = model.fit_predict(points) if len(points) > 1 else np.zeros(1, int)
        groups += [(start + np.flatnonzero(found == k)).tolist() for k in np.unique(found)]
    return sorted(groups, key=len, reverse=True)
