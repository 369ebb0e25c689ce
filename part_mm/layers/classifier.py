"""The end of every branch: BatchNorm with its bias fixed at 0, then a linear layer without bias."""

from torch import nn


def embedding_norm(channels: int) -> nn.BatchNorm1d:
    norm = nn.BatchNorm1d(channels)
    norm.bias.requires_grad_(False)
    return norm


def linear_classifier(channels: int, num_classes: int, bias: bool = False) -> nn.Linear:
    linear = nn.Linear(channels, num_classes, bias=bias)
    nn.init.normal_(linear.weight, std=0.001)
    if bias:
        nn.init.zeros_(linear.bias)
    return linear
