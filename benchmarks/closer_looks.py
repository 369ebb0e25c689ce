"""Whether a mirrored view or a larger size would pay in `fit`, tried with DINOv2-S over reshuffles of a data set.

python benchmarks/closer_looks.py DATA_ROOT
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from probes import embed, probe_answers, reshuffled
from timm.layers import resample_abs_pos_embed
from torch import Tensor

from part_mm.datasets.images import read_image, resize
from part_mm.datasets.layouts import read_catalog
from part_mm.datasets.nearby import unit
from part_mm.inference.batching import iter_cached_files
from part_mm.inference.frozen_features import normalised
from part_mm.models.frozen import FrozenNetwork
from part_mm.models.published import load_network

LARGER = 378  # px: the multiple of DINOv2's patch that is nearest to 384
RESHUFFLES = 10


def embeddings_of(
    network: FrozenNetwork, paths: list[Path], name: str, view: Callable[[Path], np.ndarray]
) -> np.ndarray:
    def forward(views: list[np.ndarray]) -> dict[str, Tensor]:
        transformer = network.network
        cells = transformer.patch_embed.proj(normalised(views, torch.device("cpu")))
        positions = resample_abs_pos_embed(network.fine_positions, list(cells.shape[2:]))
        tokens = torch.cat([transformer.cls_token.expand(len(views), -1, -1), cells.flatten(2).mT], 1)
        return {name: transformer.norm(transformer.blocks(tokens + positions))[:, 0]}

    rows: dict[int, Any] = dict(iter_cached_files(paths, [name], f" {network.weights}", view, forward, batch_size=4))
    return np.array([rows[i][name] for i in range(len(paths))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_root", type=Path)
    catalog = read_catalog(parser.parse_args().data_root)
    paths = [catalog.root / photo.path for photo in catalog.photos()]
    labels = np.array([photo.label for photo in catalog.photos()])
    network = load_network("dinov2-small")[0]

    (plain,) = embed(catalog, [network]).values()
    mirrored = embeddings_of(network, paths, "mirrored", lambda path: resize(read_image(path), 224, 224)[:, ::-1])
    larger = embeddings_of(network, paths, "larger", lambda path: resize(read_image(path), LARGER, LARGER))
    looks = {"224 px": plain, "With its mirror image": unit(plain) + unit(mirrored), f"{LARGER} px": larger}
    for name, embeddings in looks.items():
        scores = []
        for seed in range(RESHUFFLES):
            is_training = reshuffled(catalog, labels, seed)
            predicted = probe_answers(embeddings, labels, is_training)["discriminant"]
            scores.append(100 * np.mean(predicted == labels[~is_training]))
        print(f"{name}: {np.mean(scores):.1f}")


if __name__ == "__main__":
    main()
