"""The frozen parts of a model from `fit`, as a teacher for `PrototypeDiscovery`."""

from typing import Any

import torch
from mmengine.hooks import Hook
from mmpretrain.registry import HOOKS
from torch import Tensor

from ...compat.runner import bare_model
from ...layers.prototype_discovery import PrototypeDiscovery
from ...layers.resampling import area_resize
from ...models.building import parts_of
from ...models.families import IMAGENET
from ...utils.errors import PartError

_TEMPERATURE, _OBJECT_SHARPNESS = 0.05, 6.0


@HOOKS.register_module()
class PartTeacherHook(Hook):
    """Finds the teacher's parts in each augmented batch. It costs one pass of DINOv2-S at 224 px, in training only.

    Args:
        teacher: A `model.pth` from `part-mm fit --parts N`, with the discovery's N.
    """

    def __init__(self, teacher: str | None = None) -> None:
        if teacher is None:
            raise PartError(
                "Name the teacher, a model from `part-mm fit --parts 4`: --cfg-options "
                "default_hooks.teacher.teacher=FILE"
            )
        self.path = teacher
        self.handle: Any = None

    def before_train(self, runner: Any) -> None:
        # Here, so that no other run loads anything of `fit`.
        from ..recognizers.loading import load_network
        from ..recognizers.prototypes import part_scores

        model, teacher = bare_model(runner), load_network(self.path)
        discovery = getattr(parts_of(model), "discovery", None)
        if not isinstance(discovery, PrototypeDiscovery) or len(teacher.card.part_names) != discovery.num_parts:
            raise PartError(
                "PartTeacherHook needs PrototypeDiscovery, and a teacher from `part-mm fit --parts N` with as many "
                "parts. "
                f"{self.path} has {len(teacher.card.part_names)}."
            )
        colours = model.data_preprocessor
        finder, parts = teacher.backbone.part_finder.to(colours.device).eval(), teacher.head.parts.to(colours.device)
        mean, std = torch.tensor(IMAGENET, device=colours.device)[..., None, None]

        @torch.no_grad()
        def teach(module: torch.nn.Module, inputs: tuple[Tensor]) -> None:  # after Mixup and the like
            discovery.taught = None
            if module.training:
                images = area_resize((inputs[0] * colours.std + colours.mean - mean) / std, (finder.size,) * 2)
                found = finder.describe(images, with_tokens=True)
                scores = part_scores(found["tokens"].float(), found["attention"].float(), parts.prototypes).float()
                on_object = (_OBJECT_SHARPNESS * scores[:, :1]).sigmoid()
                discovery.taught = torch.cat([1 - on_object, on_object * (scores[:, 1:] / _TEMPERATURE).softmax(1)], 1)

        self.handle = model.backbone.register_forward_pre_hook(teach)

    def after_train(self, runner: Any) -> None:
        self.handle.remove()
