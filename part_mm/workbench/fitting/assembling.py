"""Puts the solved pieces together as an `ImageClassifier`, with the config that builds and tests it."""

from typing import Any, NamedTuple

from mmengine.config import Config
from mmpretrain.models import ImageClassifier
from mmpretrain.registry import MODELS

from ...formats.preprocessing import Preprocessing
from ...models.families import IMAGENET
from ..recognizers.frozen import FrozenBackbones, FrozenNetwork
from ..recognizers.prototypes import PrototypeParts, Prototypes
from .plan import FitPlan
from .solving import Solution


class Backbone(NamedTuple):
    network: FrozenNetwork
    arguments: dict[str, Any]  # that build it again


def assemble(
    plan: FitPlan, backbones: list[Backbone], solution: Solution, prototypes: Prototypes | None, size: int
) -> tuple[ImageClassifier, Config]:
    """The model keeps only the backbones that predict or find its parts."""
    used = solution.used_backbones
    finder = plan.parts.finder if prototypes else None
    backbones = [backbone for backbone in backbones if backbone.network.name in (*used, finder)]

    head = solution.head
    if plan.unknown_below is not None:
        head.unknown_below = plan.unknown_below
    elif not solution.knows_strangers:
        head.unknown_below = 0.0
    parts_config = None
    if prototypes:
        num_parts, channels = prototypes.centres.shape
        parts_config = dict(num_parts=num_parts, channels=channels)
        head.parts = PrototypeParts(**parts_config)
        head.parts.load_state_dict(prototypes._asdict())
    pooling = None if head.part_weight is None else parts_config

    networks = [backbone.network for backbone in backbones]
    members = [{**backbone.arguments, "framing": backbone.network.framing} for backbone in backbones]
    model_config = dict(
        type="ImageClassifier",
        backbone=dict(type="FrozenBackbones", members=members, used=used, finder=finder, pooling=pooling),
        neck=dict(type="BlendNeck", channels=[network.channels for network in networks if network.name in used]),
        head=dict(
            type="LinearHead",
            num_classes=head.num_classes,
            in_channels=head.fc.in_features,
            gallery_size=len(head.gallery),
            correction_size=len(head.correction.keys) if head.correction else 0,
            parts=parts_config,
            unknown_below=head.unknown_below,
            pooled_channels=0 if head.part_weight is None else head.part_weight.shape[1],
        ),
    )
    config = _config(plan, model_config, size)
    preprocessor = MODELS.build(dict(type="ClsDataPreprocessor", **config.data_preprocessor))
    backbone = FrozenBackbones(networks, used, finder, pooling)
    if prototypes and backbone.pooling:
        backbone.pooling.load_state_dict(prototypes._asdict())
    return ImageClassifier(backbone, solution.neck, head, data_preprocessor=preprocessor), config


def _config(plan: FitPlan, model_config: dict[str, Any], size: int) -> Config:
    mean, std = list(IMAGENET[0]), list(IMAGENET[1])
    dataset = dict(
        type="FineGrainedDataset",
        data_root=plan.catalog.given and str(plan.catalog.given),
        split="test",
        reading=dict(plan.reading),
        pipeline=Preprocessing(resize=size, crop=size, mean=mean, std=std).pipeline(),
    )
    return Config(
        dict(
            model=model_config,
            data_preprocessor=dict(mean=mean, std=std, to_rgb=True),
            test_dataloader=dict(batch_size=16, dataset=dataset, sampler=dict(type="DefaultSampler", shuffle=False)),
            test_evaluator=[dict(type="Accuracy", topk=(1,))],
            test_cfg={},
            custom_imports=dict(imports=["part_mm"]),
            default_scope="mmpretrain",
            photographs_root=str(plan.catalog.root) if plan.catalog.splits else None,
            listed_classes=plan.listed_classes,
            asked_framing=plan.framing,
            chosen_framing=plan.chosen_framing,
            asked_parts=plan.parts.count,
            parts_are_off=plan.parts.are_off,
            asked_unknown_below=plan.unknown_below,
        )
    )
