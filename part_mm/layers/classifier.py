"""The end of every branch: BatchNorm with its bias fixed at 0, then a linear layer without bias."""

from torch import Tensor, nn


def embedding_norm(channels: int) -> nn.BatchNorm1d:
    norm = nn.BatchNorm1d(channels)
    norm.bias.requires_grad_(False)
    return norm


def normalised(norm: nn.BatchNorm1d, pooled: Tensor) -> Tensor:
    """Cells are pooled in float32, whatever the weights' number format is."""
    return norm(pooled.to(norm.weight.dtype))


def linear_classifier(channels: int, num_classes: int, bias: bool = False) -> nn.Linear:
    linear = nn.Linear(channels, num_classes, bias=bias)
    nn.init.normal_(linear.weight, std=0.001)
    if bias:
        nn.init.zeros_(linear.bias)
    return linear
