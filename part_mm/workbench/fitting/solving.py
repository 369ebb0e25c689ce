"""From the training photographs' embeddings to the neck and head of a model, in closed form.

Shapes: N photographs, C channels of one backbone, D channels of all, K classes.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from ...evaluation.accuracy import can_be_scored
from ..evaluation.cross_validation import Answers, Fold, make_folds
from ..evaluation.familiarity import Familiarity, Spread, calibrated
from ..recognizers.ridge_head import BlendNeck, RidgeHead
from .choosing import choose, unlike_halves
from .stacking import Hyperparameters, Stack, names_weights
from .strangers import fit_familiarity


@dataclass
class Solution:
    neck: BlendNeck
    head: RidgeHead
    blend: dict[str, float]  # every backbone that was tried, with its share of the weight
    hyperparameters: Hyperparameters
    cross_validated: Answers  # none, if no honest score exists
    is_validated: bool  # Something was held out to choose and calibrate on, even if it gives no honest score.
    knows_strangers: bool  # There were enough photographs to place the threshold of "unknown".
    held_out_distances: Tensor  # that placed it. A val split adds to them.

    @property
    def used_backbones(self) -> list[str]:
        return [name for name, weight in self.blend.items() if weight]


def solve(
    embeddings: Mapping[str, Tensor],
    labels: Tensor,
    groups: Tensor,
    num_classes: int,
    names: Mapping[str, Tensor] | None = None,
    copies: Tensor | None = None,
) -> Solution:
    """Choose the hyperparameters, cross-validate them, and solve on every photograph.

    Args:
        embeddings: Each backbone's (N,C), the cheapest backbone first.
        names: The classes' names (K,C), under the one backbone in whose space they lie.
        copies: Finer groups (N,), of copies alone. Where `groups` leave no honest score, the choices are made on these.
    """
    stack = Stack.of(embeddings, labels, num_classes, names)
    groups, folds, is_scored = folds_to_choose_on(labels, groups, copies)
    is_scored = is_scored and 2 * len(labels.unique()) > num_classes
    chosen = choose(stack, folds, unlike_halves(stack, groups))
    cross_validated = stack.cross_validate(folds, chosen) if is_scored else Answers.none_yet(labels, num_classes)
    blend = {name: chosen.weights.get(name, 0.0) / sum(chosen.weights.values()) for name in embeddings}
    neck, head, familiarity = _neck_and_head(stack, chosen, blend, folds)
    return Solution(
        neck=neck,
        head=head,
        blend=blend,
        hyperparameters=chosen,
        cross_validated=cross_validated,
        is_validated=bool(folds),
        knows_strangers=familiarity.has_threshold,
        held_out_distances=familiarity.held_out,
    )


def folds_to_choose_on(labels: Tensor, groups: Tensor, copies: Tensor | None) -> tuple[Tensor, list[Fold], bool]:
    """The groups that they keep whole, the folds, and whether those give an honest score."""
    folds = make_folds(labels, groups)
    is_scored = _can_be_scored(folds, labels, groups)
    if is_scored or copies is None:
        return groups, folds, is_scored
    return copies, make_folds(labels, copies), False


def solve_from_names(names: Mapping[str, Tensor]) -> Solution:
    """From the classes' names (K,C) alone, under the backbone in whose space they lie."""
    ((backbone, texts),) = names.items()
    num_classes, channels = texts.shape
    head = RidgeHead(num_classes, channels, gallery_size=0)
    head.fc.load_state_dict({"weight": names_weights(texts), "bias": torch.zeros(num_classes)})
    head.familiarity_scale = calibrated(Spread(head.whitening, head.centres), torch.zeros(0)).scale
    return Solution(
        neck=BlendNeck([channels]),
        head=head,
        blend={backbone: 1.0},
        hyperparameters=Hyperparameters({backbone: 0.0}, {backbone: 1.0}, names_weight=1.0),
        cross_validated=Answers.none_yet(torch.zeros(0, dtype=torch.long), num_classes),
        is_validated=False,
        knows_strangers=False,
        held_out_distances=torch.zeros(0),
    )


def _can_be_scored(folds: list[Fold], labels: Tensor, groups: Tensor) -> bool:
    is_judged = torch.zeros(len(labels), dtype=torch.bool)
    for fold in folds:
        is_judged[fold.judged] = True
    return can_be_scored(labels.numpy(), groups.numpy(), is_judged.numpy())


def _neck_and_head(
    stack: Stack, chosen: Hyperparameters, blend: dict[str, float], folds: list[Fold]
) -> tuple[BlendNeck, RidgeHead, Familiarity]:
    """The stack's features become the gallery, so it is of no use after this."""
    data = stack.data
    weight, bias = stack.solve(chosen)

    # The neck drops the backbones that have no weight, and scales the rest so that a cosine follows the blend.
    scale = torch.zeros(len(data.mean))
    for name, channels in data.channels.items():
        scale[channels] = blend[name] ** 0.5
    used = scale > 0
    widths = [channels.stop - channels.start for name, channels in data.channels.items() if blend[name]]
    neck = BlendNeck(widths)
    neck.load_state_dict({"mean": data.mean[used], "scale": (scale / data.spread)[used]})
    gallery = data.features if used.all() else data.features[:, used]
    gallery *= scale[used]

    familiarity = fit_familiarity(gallery, widths, stack.labels, stack.num_classes, folds)
    head = RidgeHead(stack.num_classes, in_channels=sum(widths), gallery_size=len(gallery))
    head.load_state_dict(
        {
            "fc.weight": weight[:, used] / scale[used],
            "fc.bias": bias,
            "whitening": familiarity.spread.whitening,
            "centres": familiarity.spread.centres,
            "familiarity_scale": familiarity.scale,
            "gallery": gallery,
        }
    )
    return neck, head, familiarity
