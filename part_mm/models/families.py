"""All that a family of published weights needs, in one record. Nothing else guesses from names or keys."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from ..compat.hub import REVISIONS
from ..layers.resnet import BLOCKS
from .key_maps import State, dinov2_for_mmpretrain, within

IMAGENET = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)  # mean and deviation, of RGB from 0 to 255
PAPER_RATE = 8e-4
# timm's tag, and the hashes in torchvision's file names.
_V1_WEIGHTS = re.compile(r"\.tv_in1k|resnet(50-(0676ba61|19c8e357)|101-(63fe2227|5d3b4d8f))")


@dataclass(frozen=True)
class Training:
    """What `train` needs."""

    recognises: Callable[[State], bool]  # from the names and shapes in a file
    backbone: Mapping[str, Any]  # over the recipe's
    recipe: str  # the shipped config with its normalisation, rates and frozen stages
    rename: Callable[[State], State] = dict


@dataclass(frozen=True)
class Frozen:
    """What `fit` needs."""

    repo: str
    revision: str
    megabytes: int
    timm_name: str
    keys: Literal["dinov2", "siglip"]  # how its file names the tensors
    timm_options: Mapping[str, Any] = field(default_factory=dict)
    prefix: str = ""  # of the image tower's tensors
    size: int = 224
    normalisation: tuple[tuple[float, ...], tuple[float, ...]] = IMAGENET
    finds_parts: bool = False
    reads_names: bool = False  # it has a text tower
    burst_cosine: float | None = None  # the least mean cosine within a burst, as measured on `apples`' training split


@dataclass(frozen=True)
class Family:
    name: str
    channels: int
    training: Training | None = None
    frozen: Frozen | None = None


def _resnet(depth: int, blocks: tuple[int, ...]) -> Family:
    def recognises(state: State) -> bool:
        found = tuple(len({key.split(".")[1] for key in state if key.startswith(f"layer{i}.")}) for i in (1, 2, 3, 4))
        widths = [tuple(state[key].shape) for key in ("conv1.weight", "layer1.0.conv2.weight") if key in state]
        bottleneck = "layer1.0.conv3.weight" in state
        return found == blocks and bottleneck == (depth >= 50) and widths == [(64, 3, 7, 7), (64, 64, 3, 3)]

    return Family(f"resnet{depth}", 512, Training(recognises, dict(depth=depth), "own_photos_r50"))


def _dinov2(size: str, channels: int, arch: str, recipe: str, megabytes: int) -> Family:
    def recognises(state: State) -> bool:
        token = state.get("embeddings.cls_token")
        return token is not None and token.shape[-1] == channels and "embeddings.register_tokens" not in state

    repo = f"facebook/dinov2-{size}"
    published = repo, REVISIONS[repo], megabytes, f"vit_{size}_patch14_dinov2"
    frozen = Frozen(*published, "dinov2", dict(img_size=224), finds_parts=True, burst_cosine=0.90)
    training = Training(recognises, dict(arch=arch), recipe, dinov2_for_mmpretrain)
    return Family(f"dinov2-{size}", channels, training, frozen)


_SIGLIP2 = Frozen(
    "google/siglip2-base-patch16-224",
    REVISIONS["google/siglip2-base-patch16-224"],
    1500,
    "vit_base_patch16_siglip_224",
    "siglip",
    dict(act_layer="gelu_tanh"),
    prefix="vision_model.",
    normalisation=((127.5,) * 3, (127.5,) * 3),
    reads_names=True,
    burst_cosine=0.94,
)
FAMILIES = {
    family.name: family
    for family in (
        *(_resnet(depth, blocks) for depth, blocks in BLOCKS.items()),
        _dinov2("small", 384, "dinov2-small", "own_photos_small", 88),
        _dinov2("base", 768, "base", "own_photos", 346),
        Family("siglip2-base", 768, frozen=_SIGLIP2),
    )
}


def _at_size(family: Family, size: int) -> Family:
    """The same weights for `fit`, on larger views."""
    assert family.frozen is not None
    frozen = replace(family.frozen, size=size, timm_options={**family.frozen.timm_options, "img_size": size})
    return Family(f"{family.name}-{size}", family.channels, frozen=frozen)


FAMILIES["dinov2-small-378"] = _at_size(FAMILIES["dinov2-small"], 378)


def backbone_weights(state: State) -> State:
    """Of a whole classifier's, or a bare backbone's."""
    return within(state, "backbone.") or state


def find_family(state: State) -> Family | None:
    backbone = backbone_weights(state)
    return next((f for f in FAMILIES.values() if f.training and f.training.recognises(backbone)), None)


def suits_the_papers_rate(source: object) -> bool:
    """Only torchvision's V1 weights do, and only their name tells them from other weights of a ResNet."""
    return bool(_V1_WEIGHTS.search(str(source)))
