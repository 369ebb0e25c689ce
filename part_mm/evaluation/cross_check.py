"""Judges each label by a classifier that was fitted without it. The trained classifier has learnt the wrong ones."""

import torch
from torch import Tensor

from ..layers.discriminant import Moments, discriminant

FOLDS, SHRINKAGE, CHUNK = 10, 0.5, 1024


def unseen_margins(embeddings: Tensor, labels: Tensor, num_classes: int) -> list[tuple[int, float]]:
    """For embeddings (N,C), each one's rival class and margin, under LDA on the other folds.

    The margin is infinite for a class's only image, since nothing else shows what that class looks like.
    """
    by_class = labels.argsort(stable=True)  # dealt out in this order, each class is spread over the folds
    rivals, margins = labels.clone(), torch.full((len(labels),), torch.inf)
    for fold in range(min(FOLDS, len(labels)) if len(labels) > 1 else 0):
        held = torch.arange(len(labels)) % FOLDS == fold
        moments = Moments(num_classes, embeddings.shape[1])
        for rows in by_class[~held].split(CHUNK):
            moments.add(embeddings[rows], labels[rows])
        weight, bias = discriminant(moments, SHRINKAGE)
        for rows in by_class[held & (moments.counts[labels[by_class]] > 0)].split(CHUNK):
            logits = (embeddings[rows].double() @ weight.T + bias).float().masked_fill(moments.counts == 0, -torch.inf)
            own = labels[rows, None]
            best, rivals[rows] = logits.scatter(1, own, -torch.inf).max(1)
            margins[rows] = logits.gather(1, own)[:, 0] - best
    return list(zip(rivals.tolist(), margins.tolist(), strict=True))
