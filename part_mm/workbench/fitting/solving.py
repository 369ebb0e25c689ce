"""From the training photographs' embeddings to the neck and head of a model, in closed form.

Shapes: N photographs, C channels of one backbone, D channels of all, K classes.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from ...evaluation.discriminant import Moments
from ..evaluation.cross_validation import Answers, Fold, make_folds
from ..evaluation.familiarity import Familiarity, Spread, calibrated, fit_familiarity
from ..evaluation.intervals import can_be_scored
from ..recognizers.linear_head import BlendNeck, LinearHead
from .choosing import choose
from .pooling import add_parts
from .stacking import Hyperparameters, Stack, Standardised, names_weights


@dataclass
class Solution:
    neck: BlendNeck
    head: LinearHead
    blend: dict[str, float]  # every backbone that was tried, with its share of the weight
    hyperparameters: Hyperparameters
    cross_validated: Answers  # none, if no honest score exists
    held_out_labels: Tensor  # (N,) predicted without their group, also where they make no score. -1: none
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
    pooled: Tensor | None = None,
) -> Solution:
    """Choose the hyperparameters, cross-validate them, and solve on every photograph.

    Args:
        embeddings: Each backbone's (N,C), the cheapest backbone first.
        names: The classes' names (K,C), under the one backbone in whose space they lie.
        copies: Finer groups (N,), of copies alone. Where `groups` leave no honest score, the choices are made on these.
        pooled: The only backbone's cells, pooled within parts. They are tried where there is an honest score.
    """
    is_scored = _can_be_scored(labels, groups)
    kept_whole = groups if is_scored or copies is None else copies
    folds = make_folds(labels, kept_whole)
    chosen = choose(Stack.of(Standardised.of(embeddings), labels, num_classes, names or {}), folds, kept_whole)
    blend = {name: chosen.weights.get(name, 0.0) / sum(chosen.weights.values()) for name in embeddings}

    # From here on the features are the neck's: of the used backbones, scaled so that a cosine follows the blend.
    data = Standardised.of({name: embeddings[name] for name in chosen.weights}, blend)
    stack = Stack.of(data, labels, num_classes, names or {})
    is_scored = is_scored and 2 * len(labels.unique()) > num_classes
    cross_validated = held_out = stack.cross_validate(folds if is_scored else [], chosen)
    if chosen.is_corrected:  # A class that a fold takes whole is known by its name, so any group can be held out.
        held_out = stack.cross_validate(make_folds(torch.zeros_like(labels), groups), chosen)
    neck, head, familiarity = _neck_and_head(stack, chosen, folds)
    if pooled is not None and is_scored:
        cross_validated = held_out = add_parts(head, stack, pooled, folds, groups) or held_out
    return Solution(
        neck=neck,
        head=head,
        blend=blend,
        hyperparameters=chosen,
        cross_validated=cross_validated,
        held_out_labels=held_out.predicted,
        is_validated=bool(folds),
        knows_strangers=familiarity.has_threshold,
        held_out_distances=familiarity.held_out,
    )


def _can_be_scored(labels: Tensor, groups: Tensor) -> bool:
    is_evaluated = torch.zeros(len(labels), dtype=torch.bool)
    for fold in make_folds(labels, groups):
        is_evaluated[fold.evaluated] = True
    return can_be_scored(labels.numpy(), groups.numpy(), is_evaluated.numpy())


def solve_from_names(names: Mapping[str, Tensor]) -> Solution:
    """From the classes' names (K,C) alone, under the backbone in whose space they lie."""
    ((backbone, texts),) = names.items()
    num_classes, channels = texts.shape
    head = LinearHead(num_classes, channels, gallery_size=0)
    head.fc.load_state_dict({"weight": names_weights(texts), "bias": torch.zeros(num_classes)})
    head.familiarity_scale = calibrated(Spread(head.whitening, head.centres), torch.zeros(0)).scale
    return Solution(
        neck=BlendNeck([channels]),
        head=head,
        blend={backbone: 1.0},
        hyperparameters=Hyperparameters({backbone: 0.0}, {backbone: 1.0}, names_weight=1.0),
        cross_validated=Answers.none_yet(torch.zeros(0, dtype=torch.long), num_classes),
        held_out_labels=torch.zeros(0, dtype=torch.long),
        is_validated=False,
        knows_strangers=False,
        held_out_distances=torch.zeros(0),
    )


def _neck_and_head(
    stack: Stack, chosen: Hyperparameters, folds: list[Fold]
) -> tuple[BlendNeck, LinearHead, Familiarity]:
    data, gallery = stack.data, stack.data.features
    widths = [channels.stop - channels.start for channels in data.channels.values()]
    neck = BlendNeck(widths)
    neck.load_state_dict({"mean": data.mean, "scale": 1 / data.spread})

    moments = (Moments.of(data.of_backbone(name), stack.labels, stack.num_classes) for name in chosen.weights)
    classifier, correction = stack.solve(chosen, moments)
    familiarity = fit_familiarity(gallery, stack.labels, stack.num_classes, folds)
    head = LinearHead(stack.num_classes, in_channels=sum(widths), gallery_size=len(gallery))
    head.load_state_dict(
        {
            "fc.weight": classifier.linear.weight,
            "fc.bias": classifier.linear.bias,
            "whitening": familiarity.spread.whitening,
            "centres": familiarity.spread.centres,
            "familiarity_scale": familiarity.scale,
            "gallery": gallery,
        }
    )
    head.correction = correction
    return neck, head, familiarity
