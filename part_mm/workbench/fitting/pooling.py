"""One more term of the stack: a discriminant on a backbone's embedding together with its cells, pooled within parts.

Shapes: N photographs, C channels, P parts, A axes, K classes.
"""

import torch
from torch import Tensor

from ...evaluation.discriminant import CHUNK, Moments
from ..evaluation.cross_validation import Answers, Fold
from ..recognizers.linear_head import LinearHead
from .choosing import choose
from .stacking import Stack, Standardised

# A discriminant's cost grows as the cube of its channels, so it is solved on the main axes of a sample.
MOST_AXES, _AXES_SAMPLE = 1024, 2048
_TERM = "parts"


def add_parts(head: LinearHead, stack: Stack, pooled: Tensor, folds: list[Fold], groups: Tensor) -> Answers | None:
    """If `pooled` (N,PC) helps the only backbone, change the head to read it, and give its cross-validated answers."""
    ((backbone, own),) = stack.data.channels.items()
    features, spread, mean = stack.data.features, stack.data.spread, pooled.mean(0, dtype=torch.float32)

    def joined(rows: Tensor) -> Tensor:  # (n,C+PC): the embedding and the parts, each of length 1, less their means
        return torch.cat([features[rows] * spread, pooled[rows] - mean], 1)

    rows = torch.arange(len(features))
    axes = torch.linalg.svd(joined(rows[:: 1 + len(rows) // _AXES_SAMPLE]), full_matrices=False).Vh[:MOST_AXES]
    both = torch.cat([features, torch.cat([joined(chunk) @ axes.T for chunk in rows.split(CHUNK)])], 1)  # (N,C+A)
    width = both.shape[1]
    data = Standardised(both, torch.zeros(width), torch.ones(width), {backbone: own, _TERM: slice(own.stop, width)})
    stack = Stack.of(data, stack.labels, stack.num_classes, {})
    chosen = choose(stack, folds, groups)
    if _TERM not in chosen.weights:
        return None

    moments = (Moments.of(data.of_backbone(name), stack.labels, stack.num_classes) for name in chosen.weights)
    weight, bias = stack.solve(chosen, moments)[0].linear
    on_embedding, on_parts = (weight[:, own.stop :] @ axes).tensor_split([own.stop], 1)  # (K,C), (K,PC)
    head.fc.load_state_dict({"weight": weight[:, own] + on_embedding * spread, "bias": bias - on_parts @ mean})
    head.part_weight = on_parts.contiguous()
    return stack.cross_validate(folds, chosen)
