"""Whether the part that `explain` names really decides, and how long one sheet takes.

On evenly spaced test photographs: how often blurring the deciding part lowers the margin more than blurring the
average part does. The explanation itself never blurs.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import torch

import part_mm
from part_mm.datasets.layouts import read_catalog
from part_mm.photos.images import read_image
from part_mm.workbench.explanation.evidence import weigh_evidence
from part_mm.workbench.recognizers.loading import recognizer_for
from part_mm.workbench.recognizers.recognizer import Recognizer

SIGMA = 8  # px, in the model's view


@torch.no_grad()
def hits(model: Recognizer, image: np.ndarray) -> tuple[bool, bool, float]:
    """For the deciding part, for the largest, and the chance for one at random."""
    evidence, view = weigh_evidence(model, image, examples=False), model.preprocessing.view(image)
    labels = cv2.resize(evidence.labels, view.shape[:2], interpolation=cv2.INTER_NEAREST_EXACT)
    parts, blurred = np.setdiff1d(labels, 0), cv2.GaussianBlur(view, (0, 0), SIGMA)
    if not len(parts):
        return False, False, 0.0
    logits = (
        model.forward_views([np.where(labels[..., None] == k, blurred, view) for k in parts])["logits"].cpu().numpy()
    )
    left = logits[:, model.card.classes.index(evidence.label)] - logits[:, model.card.classes.index(evidence.versus)]
    wins, shares, areas = left < left.mean(), np.array(evidence.shares)[parts], np.bincount(labels.ravel())[parts]
    return wins[shares.argmax()], wins[areas.argmax()], wins.mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, help="from `part-mm fit`, with parts")
    parser.add_argument("data_root", type=Path)
    parser.add_argument("--photographs", type=int, default=100)
    parser.add_argument("--sheets", type=int, default=5, help="how many to time")
    args = parser.parse_args()
    model, catalog = recognizer_for(args.model, with_parts=True, data_root=args.data_root), read_catalog(args.data_root)
    test = [catalog.root / photo.path for photo in catalog.splits["test"]]

    def spaced(count: int) -> list[Path]:
        return [test[i] for i in np.unique(np.linspace(0, len(test) - 1, count).astype(int))]

    if found := [hits(model, read_image(path)) for path in spaced(args.photographs)]:
        ours, largest, chance = np.mean(found, 0)
        print(f"{len(found)} photographs: deciding part {ours:.0%}, largest part {largest:.0%}, any part {chance:.0%}")
    seconds = []
    with tempfile.TemporaryDirectory() as scratch:
        for path in spaced(args.sheets):
            start = time.perf_counter()
            part_mm.explain(model, path, scratch)
            seconds.append(time.perf_counter() - start)
    if seconds:
        print(
            f"A sheet, {torch.get_num_threads()} threads: {statistics.median(seconds):.1f} s; worst {max(seconds):.1f}"
        )


if __name__ == "__main__":
    main()
