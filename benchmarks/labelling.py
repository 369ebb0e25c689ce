"""Whether review finds wrong labels, and whether the photographs picked for labelling teach more than random ones.

    python benchmarks/labelling.py planted DATA_ROOT
    python benchmarks/labelling.py picked DATA_ROOT

`planted` gives ten training photographs a wrong class at random, and prints their places in the review.
`picked` starts from 5 labels a class and adds 60, 30 at a time as the page does. The pool is the rest of the training
split, and the test split scores.
"""

import argparse
import csv
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import scipy.stats
import torch

import part_mm
from part_mm.datasets.catalog import Catalog
from part_mm.datasets.layouts import read_catalog
from part_mm.workbench.evaluation.labelling import worth_labelling
from part_mm.workbench.fitting.class_names import name_embeddings
from part_mm.workbench.fitting.plan import DEFAULT_BACKBONES
from part_mm.workbench.fitting.solving import solve
from part_mm.workbench.recognizers.frozen_features import network_features
from part_mm.workbench.recognizers.published import load_network
from part_mm.workbench.server.labelling import TO_LABEL
from part_mm.workbench.server.session import ReviewSession

PLANTED, FIRST, MORE = 10, 5, 60


def planted(catalog: Catalog, seed: int, scratch: Path) -> list[float]:
    random, photos, table = np.random.default_rng(seed), catalog.splits["train"], scratch / "decisions.csv"
    wrong = {
        photos[i].path: catalog.classes[
            (photos[i].label + random.integers(1, len(catalog.classes))) % len(catalog.classes)
        ]
        for i in random.choice(len(photos), PLANTED, replace=False)
    }
    with table.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("action", "path", "label"), *(("label", *each) for each in wrong.items())])
    with redirect_stdout(sys.stderr):
        model = part_mm.fit(str(catalog.given), scratch / "fit", parts=0, reading=dict(decisions=str(table))).checkpoint
    shown = ReviewSession(model, catalog.given, reading=dict(decisions=str(scratch / "none yet.csv"))).review()["items"]
    places = {item["name"]: place for place, item in enumerate(shown, 1)}
    return sorted(places.get(path, np.inf) for path in wrong)


@torch.no_grad()
def picked(catalog: Catalog, seeds: int) -> None:
    networks, photos = (
        [load_network(name)[0] for name in DEFAULT_BACKBONES],
        [*catalog.splits["train"], *catalog.splits["test"]],
    )
    keys, paths = [f"{name}/embedding" for name in DEFAULT_BACKBONES], [catalog.root / photo.path for photo in photos]
    found: dict[int, Any] = dict(network_features(networks, 224, paths, keys))
    features = {
        name: torch.from_numpy(np.array([found[i][key] for i in range(len(photos))]))
        for name, key in zip(DEFAULT_BACKBONES, keys, strict=True)
    }
    labels, names = torch.tensor([photo.label for photo in photos]), name_embeddings(networks, catalog.classes)
    train, test = np.split(np.arange(len(photos)), [len(catalog.splits["train"])])

    def fitted_on(rows: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        own = {name: each[rows] for name, each in features.items()}
        solution = solve(own, labels[rows], torch.arange(len(rows)), len(catalog.classes), names)
        feats = solution.neck(tuple(features[name] for name, weight in solution.blend.items() if weight))
        return feats[0], solution.head(feats).softmax(1)

    def top1(rows: np.ndarray) -> float:
        return 100 * float((fitted_on(rows)[1].argmax(1) == labels)[test].float().mean())

    scores = []
    for seed in range(seeds):
        order = np.random.default_rng(seed).permutation(train)
        first = ours = np.concatenate([order[labels[order] == k][:FIRST] for k in range(len(catalog.classes))])
        for _ in range(MORE // TO_LABEL):
            (embeddings, each), pool = fitted_on(ours), np.setdiff1d(train, ours)
            ours = np.append(
                ours, pool[worth_labelling(embeddings[pool].numpy(), each[pool].topk(2)[0].numpy(), TO_LABEL)]
            )
        scores.append([top1(first), top1(np.append(first, order[~np.isin(order, first)][:MORE])), top1(ours)])
    start, random, chosen = np.array(scores).T
    low, high = scipy.stats.ttest_rel(chosen, random).confidence_interval()
    print(
        f"{FIRST} a class: {start.mean():.1f}. {MORE} more at random: {random.mean():.1f}. Picked: {chosen.mean():.1f}"
    )
    print(
        f"Difference {np.mean(chosen - random):+.1f} ({low:+.1f} to {high:+.1f}). With every label: {top1(train):.1f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=("planted", "picked"))
    parser.add_argument("data_root", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    args = parser.parse_args()
    catalog = read_catalog(args.data_root)
    if args.command == "picked":
        return picked(catalog, args.seeds)
    for seed in range(args.seeds):
        with tempfile.TemporaryDirectory() as scratch:
            print(f"Seed {seed}: places {planted(catalog, seed, Path(scratch))}", flush=True)


if __name__ == "__main__":
    main()
