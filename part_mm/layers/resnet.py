"""The paper's ResNet, which ends at X^g. Its weights have torchvision's names."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..utils.errors import PartError

BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}  # by depth
STRIDES = (1, 2, 2, 1)
_XP = ("layer4.1.conv2.", "layer4.1.bn2.")
AFTER_XG = (*_XP, "layer4.1.conv3.", "layer4.1.bn3.", "layer4.2.", "fc.")  # in a whole ImageNet ResNet


def plain_resnet(
    depth: int = 50,
    stem_pool: str = "standard",
    strides: Sequence[int] = STRIDES,
    stem_channels: int = 64,
    base_channels: int = 64,
) -> nn.Sequential:
    """What the registered `PARTResNet` builds from these arguments, initialised as that is."""
    from torchvision.models.resnet import BasicBlock, Bottleneck  # here, because it takes seconds

    require_depth(depth)
    block, last_norm = (Bottleneck, "bn3") if depth >= 50 else (BasicBlock, "bn2")
    conv, norm = nn.Conv2d(3, stem_channels, 7, 2, 3, bias=False), nn.BatchNorm2d(stem_channels)
    network = nn.Sequential(OrderedDict(conv1=conv, bn1=norm, maxpool=nn.MaxPool2d(3, 2, 1), relu=nn.ReLU(True)))
    inputs = stem_channels
    for stage, (count, stride) in enumerate(zip(BLOCKS[depth], strides, strict=True)):
        width = base_channels * 2**stage
        outputs, shortcut = width * block.expansion, None
        if stride != 1 or inputs != outputs:
            shortcut = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))
        blocks = [block(inputs, width, stride, shortcut), *(block(outputs, width) for _ in range(count - 1))]
        network.add_module(f"layer{stage + 1}", nn.Sequential(*blocks))
        inputs = outputs
    for module in network.modules():
        if isinstance(module, nn.Conv2d):
            nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
        elif isinstance(module, block):
            nn.init.zeros_(getattr(module, last_norm).weight)
    end_at_xg(network, stem_pool)
    return network


def require_depth(depth: int) -> None:
    if depth not in BLOCKS:
        raise PartError(f"depth={depth} is not one of {sorted(BLOCKS)}.")


def end_at_xg(network: Any, stem_pool: str) -> None:
    """Cut a ResNet after the first convolution, normalisation and ReLU of `layer4.1`."""
    if stem_pool not in ("standard", "released"):
        raise PartError(f"stem_pool={stem_pool!r} is neither 'standard' nor 'released'.")
    if stem_pool == "released":
        network.maxpool = nn.MaxPool2d(2, 2)
    first, second = network.layer4[0], network.layer4[1]
    norm = getattr(second, "norm1", None) or second.bn1  # in MMPretrain, and in torchvision
    entry = nn.Sequential(OrderedDict(conv1=second.conv1, bn1=norm, relu=nn.ReLU(inplace=True)))
    network.layer4 = nn.Sequential(first, entry)
    network.to(memory_format=torch.channels_last)


def xp_weights(whole: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Of a whole ResNet's weights, those that make X^p."""
    return {key.removeprefix("layer4.1."): value for key, value in whole.items() if key.startswith(_XP)}
