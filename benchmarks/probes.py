"""The simple rival of `fit`: plain linear probes on each of its frozen backbones, scored on the test split.

    python benchmarks/probes.py DATA_ROOT... [--backbone A+B]

The probes are scikit-learn's, on embeddings of the whole photograph: logistic regression and a linear discriminant,
whose C and shrinkage are cross-validated on the training split. The best is named by its test score, which favours the
rival. Without a test split, every other file of each class is taken for one, in name order.
"""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

from part_mm.datasets.catalog import Catalog, Photo
from part_mm.datasets.layouts import read_catalog
from part_mm.workbench.fitting.plan import DEFAULT_BACKBONES
from part_mm.workbench.recognizers.frozen import FrozenNetwork
from part_mm.workbench.recognizers.frozen_features import network_features
from part_mm.workbench.recognizers.published import load_network


def train_and_test(catalog: Catalog) -> tuple[list[Photo], list[Photo]]:
    if "test" in catalog.splits:
        return list(catalog.splits["train"]), list(catalog.splits["test"])
    train, test = [], []
    for label in range(len(catalog.classes)):
        own = sorted(photo for photo in catalog.splits["train"] if photo.label == label)
        train += own[::2]
        test += own[1::2]
    return train, test


def embed(network: FrozenNetwork, paths: Sequence[Path]) -> np.ndarray:
    """(N,C), through the feature cache."""
    key = f"{network.name}/embedding"
    rows: dict[int, Any] = dict(network_features([network], network.size, paths, [key]))
    return np.array([rows[row][key] for row in range(len(paths))])


def probe_answers(
    embeddings: Mapping[str, np.ndarray], labels: np.ndarray, train: np.ndarray, test: np.ndarray
) -> dict[str, np.ndarray]:
    """By probe and backbone, whether each of the rows `test` is right."""
    regression = GridSearchCV(LogisticRegression(max_iter=500), dict(C=np.logspace(-3, 1, 5)))
    discriminant = GridSearchCV(LinearDiscriminantAnalysis("lsqr"), dict(shrinkage=[0.5, 0.2, 0.05]))
    probes = {
        "logistic regression": make_pipeline(StandardScaler(), regression),
        "discriminant": make_pipeline(Normalizer(), discriminant),
    }
    return {
        f"{name} on {backbone}": probe.fit(rows[train], labels[train]).predict(rows[test]) == labels[test]
        for backbone, rows in embeddings.items()
        for name, probe in probes.items()
    }


def best_of(answers: Mapping[str, np.ndarray]) -> str:
    return max(answers, key=lambda name: answers[name].mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("roots", nargs="+", type=Path)
    parser.add_argument("--backbone", default="+".join(DEFAULT_BACKBONES))
    args = parser.parse_args()
    networks = [load_network(name)[0] for name in args.backbone.split("+")]
    for number, root in enumerate(args.roots):
        catalog = read_catalog(root)
        train, test = train_and_test(catalog)
        paths = [catalog.root / photo.path for photo in train + test]
        labels = np.array([photo.label for photo in train + test])
        embeddings = {network.name: embed(network, paths) for network in networks}
        answers = probe_answers(embeddings, labels, *np.split(np.arange(len(paths)), [len(train)]))
        if number == 0:
            print(f"| Top-1 | Test photographs | {' | '.join(answers)} | The best |\n{'|---' * (len(answers) + 3)}|")
        cells = [f"{100 * correct.mean():.1f}" for correct in answers.values()]
        print(f"| {root.name} | {len(test):,} | {' | '.join(cells)} | {best_of(answers)} |", flush=True)


if __name__ == "__main__":
    main()
