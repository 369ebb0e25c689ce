"""Whether a simple classifier on one of `fit`'s backbones beats `fit`, as a mean over reshuffles of a data set.

    python benchmarks/probes.py DATA_ROOT... [--reshuffles 10] [--backbone A+B]

Each reshuffle deals a class's photographs out again, in the sizes of its train and test splits. The probes are logistic
regression with C = 10, and a linear discriminant with a shrinkage of 0.5, on the features that `fit` uses.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from part_mm.datasets.catalog import Catalog
from part_mm.datasets.groups.evidence import connect
from part_mm.datasets.layouts import read_catalog
from part_mm.evaluation.discriminant import Moments, discriminant
from part_mm.workbench.fitting.class_names import name_embeddings
from part_mm.workbench.fitting.plan import DEFAULT_BACKBONES
from part_mm.workbench.fitting.solving import solve
from part_mm.workbench.fitting.stacking import Standardised
from part_mm.workbench.recognizers.frozen import FrozenNetwork
from part_mm.workbench.recognizers.frozen_features import network_features, scenes_of
from part_mm.workbench.recognizers.likeness import alike_sets
from part_mm.workbench.recognizers.published import load_network


def embed(catalog: Catalog, networks: list[FrozenNetwork]) -> dict[str, np.ndarray]:
    names = [f"{network.name}/embedding" for network in networks]
    paths = [catalog.root / photo.path for photo in catalog.photos()]
    size = max(network.size for network in networks)
    rows: dict[int, Any] = dict(network_features(networks, size, paths, lambda _: names))
    return {name: np.array([rows[i][name] for i in range(len(paths))]) for name in names}


def reshuffled(catalog: Catalog, labels: np.ndarray, seed: int) -> np.ndarray:
    """Whether each photograph is for training."""
    random = np.random.default_rng(seed)
    is_training = np.arange(len(labels)) < len(catalog.splits["train"])
    for label in range(len(catalog.classes)):
        is_training[labels == label] = random.permutation(is_training[labels == label])
    return is_training


def probe_answers(embeddings: np.ndarray, labels: np.ndarray, is_training: np.ndarray) -> dict[str, np.ndarray]:
    training = Standardised.of({"": torch.from_numpy(embeddings[is_training])})
    new = (torch.nn.functional.normalize(torch.from_numpy(embeddings[~is_training])) - training.mean) / training.spread
    regression = LogisticRegression(C=10, max_iter=500).fit(training.features.numpy(), labels[is_training])
    moments = Moments.of(training.features, torch.from_numpy(labels[is_training]), labels.max() + 1)
    weight, bias = discriminant(moments, shrinkage=0.5)
    return {
        "logistic regression": regression.predict(new.numpy()),
        "discriminant": (new.double() @ weight.T + bias).argmax(1).numpy(),
    }


@torch.no_grad()
def compare(root: Path, networks: list[FrozenNetwork], reshuffles: int) -> str:
    catalog = read_catalog(root)
    features = embed(catalog, networks)
    labels = np.array([photo.label for photo in catalog.photos()])
    names = name_embeddings(networks, catalog.classes)
    scores = defaultdict(list)
    for seed in range(reshuffles):
        is_training = reshuffled(catalog, labels, seed)
        count = int(is_training.sum())
        training = {name: rows[is_training] for name, rows in features.items()}
        groups = connect(count, {"likeness": alike_sets(scenes_of(networks, training), labels[is_training])})
        solution = solve(
            {network.name: torch.from_numpy(training[f"{network.name}/embedding"]) for network in networks},
            torch.from_numpy(labels[is_training]),
            torch.from_numpy(groups.numbers),
            len(catalog.classes),
            names,
        )
        new = tuple(torch.from_numpy(features[f"{name}/embedding"][~is_training]) for name in solution.used_backbones)
        answers = {"fit": solution.head(solution.neck(new)).argmax(1).numpy()}
        for network in networks:
            for probe, predicted in probe_answers(features[f"{network.name}/embedding"], labels, is_training).items():
                answers[f"{probe} on {network.name}"] = predicted
        for name, predicted in answers.items():
            scores[name].append(100 * np.mean(predicted == labels[~is_training]))

    means = {name: fmean(values) for name, values in scores.items()}
    ours = means.pop("fit")
    best = max(means, key=means.__getitem__)
    return f"| {root.name} | {ours:.1f} | {means[best]:.1f}: {best} | {ours - means[best]:+.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("roots", nargs="+", type=Path)
    parser.add_argument("--reshuffles", type=int, default=10)
    parser.add_argument("--backbone", default="+".join(DEFAULT_BACKBONES), help="the cheapest first")
    args = parser.parse_args()
    networks = [load_network(name)[0] for name in args.backbone.split("+")]
    print("| Data | fit | The best probe | Difference |\n|---|---|---|---|")
    for root in args.roots:
        print(compare(root, networks, args.reshuffles), flush=True)


if __name__ == "__main__":
    main()
