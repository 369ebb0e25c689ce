"""What pooling DINOv2-S's cells within the parts of `fit` adds to its class token, beside two controls without parts.

    python benchmarks/pooled_parts.py DATA_ROOT... [--splits 5]

All of a set's photographs are dealt into two halves, by class and with copies and bursts kept whole, once for each seed
from 0. The parts, the weights and the shrinkage come from one half, as in `fit`, and the other half is scored. Each
control takes the place of the parts in the same solver. The cache needs 0.4 MB for each photograph.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.model_selection import StratifiedGroupKFold
from torch import Tensor

from part_mm.datasets.layouts import read_catalog
from part_mm.workbench.fitting.finding_parts import PART_SAMPLE, steady_parts
from part_mm.workbench.fitting.grouping import features_for
from part_mm.workbench.fitting.plan import DEFAULT_PARTS, PART_FINDER
from part_mm.workbench.fitting.solving import solve
from part_mm.workbench.recognizers.frozen import FrozenNetwork
from part_mm.workbench.recognizers.frozen_features import network_features
from part_mm.workbench.recognizers.prototypes import pool_parts
from part_mm.workbench.recognizers.published import load_network
from part_mm.workbench.recognizers.scenes import describe

COLUMNS = "The class token", "With the mean cell", "With fixed quadrants", "With parts"


def on_a_grid(tokens: Tensor, side: int) -> Tensor:
    """The last layer's cells, pooled within side x side squares, and scaled as `pool_parts` scales them."""
    cells = tokens.chunk(2, 2)[1].float().mT.unflatten(2, (16, 16))
    return F.normalize(F.normalize(F.adaptive_avg_pool2d(cells, side), dim=1).flatten(1), dim=1)


@torch.no_grad()
def accuracies(root: Path, network: FrozenNetwork, splits: int) -> np.ndarray:
    """Top-1 for each split, in each of the `COLUMNS`."""
    catalog = read_catalog(root)
    photos = list(catalog.photos())
    names = [f"{network.name}/{kind}" for kind in ("embedding", "tokens", "attention")]
    paths, wanted = [catalog.root / photo.path for photo in photos], [*names, *features_for([network])]
    found: dict[int, Any] = dict(network_features([network], network.size, paths, wanted, catalog.banner))
    embeddings, tokens, attention = (
        torch.from_numpy(np.array([found[row].pop(name) for row in range(len(photos))])) for name in names
    )
    labels = torch.tensor([photo.label for photo in photos])
    groups = torch.from_numpy(describe(catalog, photos, network).groups(catalog).numbers)
    batches = list(zip(tokens.split(32), attention.split(32), strict=True))
    controls = [torch.cat([on_a_grid(cells, side) for cells, _ in batches]) for side in (1, 2)]

    table = np.zeros((splits, len(COLUMNS)))
    for seed in range(splits):
        train, test = next(StratifiedGroupKFold(2, shuffle=True, random_state=seed).split(labels, labels, groups))
        sample = np.random.default_rng(seed).permutation(train)[:PART_SAMPLE]
        parts = None
        if prototypes := steady_parts(tokens[sample].float(), attention[sample], DEFAULT_PARTS):
            parts = torch.cat([pool_parts(cells.float(), weights, prototypes) for cells, weights in batches])
        for column, pooled in enumerate([None, *controls, parts]):
            own = None if pooled is None else pooled[train]
            training = {network.name: embeddings[train]}
            solution = solve(training, labels[train], groups[train], len(catalog.classes), pooled=own)
            features = (embeddings,) if pooled is None else (embeddings, pooled)
            is_right = solution.head(solution.neck(features)).argmax(1) == labels
            table[seed, column] = 100 * is_right[test].float().mean()
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("roots", nargs="+", type=Path)
    parser.add_argument("--splits", type=int, default=5)
    args = parser.parse_args()
    network, _ = load_network(PART_FINDER)
    print(f"| Top-1 | {' | '.join(COLUMNS)} | The parts' gain on each split |\n{'|---' * (len(COLUMNS) + 2)}|")
    for root in args.roots:
        table = accuracies(root, network, args.splits)
        means = " | ".join(f"{mean:.1f}" for mean in table.mean(0))
        gains = ", ".join(f"{gain:+.1f}" for gain in table[:, -1] - table[:, 0])
        print(f"| {root.name} | {means} | {gains} |", flush=True)


if __name__ == "__main__":
    main()
