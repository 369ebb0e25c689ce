"""What a model that leans on its classes' names learns from few labels, after ProKeR (Bendou et al., 2025).

Shapes: B images, D channels, K classes, M labelled photographs.
"""

import torch
from torch import Tensor, nn

PENALTY = 0.1  # of the kernel ridge regression
KEPT = 0.2  # the share of a probability that no correction takes away, so that the losing classes keep their order
SMOOTHING = 1e-3  # spread over all classes. Without it, the log would magnify rounding errors


class KernelCorrection(nn.Module):
    """Adds to a classifier's probabilities a kernel ridge regression on its errors at the labelled photographs."""

    has_photographs: Tensor
    keys: Tensor
    coefficients: Tensor
    temperature: Tensor

    def __init__(self, num_classes: int, in_channels: int, size: int) -> None:
        super().__init__()
        self.names = nn.Linear(in_channels, num_classes)  # the classifier of the names alone
        self.register_buffer("has_photographs", torch.ones(num_classes, dtype=torch.bool))
        self.register_buffer("keys", torch.zeros(size, in_channels))
        self.register_buffer("coefficients", torch.zeros(size, num_classes))
        self.register_buffer("temperature", torch.ones(()))

    @torch.no_grad()
    def fit(self, embeddings: Tensor, logits: Tensor, labels: Tensor) -> None:  # (M,D), (M,K), (M,)
        self.keys = embeddings
        errors = -self._uncorrected(embeddings, logits)
        errors[torch.arange(len(labels)), labels] += 1
        self.coefficients = torch.linalg.solve(self._kernel(embeddings) + PENALTY * torch.eye(len(labels)), errors)

    def forward(self, embeddings: Tensor, logits: Tensor) -> Tensor:  # (B,D), (B,K) -> logits (B,K)
        before = self._uncorrected(embeddings, logits)
        after = (before + self._kernel(embeddings) @ self.coefficients).clamp(min=0)
        return (after + KEPT * before + SMOOTHING / len(self.has_photographs)).log() / self.temperature

    def _uncorrected(self, embeddings: Tensor, logits: Tensor) -> Tensor:
        """The names give each class without photographs its probability. `logits` share out the rest."""
        by_name = self.names(embeddings).softmax(1)
        rest = (by_name * self.has_photographs).sum(1, keepdim=True)
        shares = logits.masked_fill(~self.has_photographs, -torch.inf).softmax(1)
        return torch.where(self.has_photographs, rest * shares, by_name)

    def _kernel(self, embeddings: Tensor) -> Tensor:
        """(B,M). After the neck, the mean squared distance between two training photographs is about 2."""
        squares = embeddings.square().sum(1, keepdim=True) + self.keys.square().sum(1)
        return (2 * embeddings @ self.keys.T - squares).exp()
