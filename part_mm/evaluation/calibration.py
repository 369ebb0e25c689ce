"""Temperature scaling, which makes a score mean the chance of being right."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.evaluator import BaseMetric
from mmpretrain.registry import METRICS
from torch import Tensor


def fit_temperature(logits: Tensor, labels: Tensor) -> float:
    """The T from 1/20 to 20 for which softmax(logits / T) best predicts `labels`."""
    from scipy.optimize import minimize_scalar

    # Platt's smoothing: without it, a small hold-out with no errors would drive T to zero.
    smoothing = 1 / (len(labels) + 2)

    def loss(log_temperature: float) -> float:
        return F.cross_entropy(logits / 20**log_temperature, labels, label_smoothing=smoothing).item()

    return float(20 ** minimize_scalar(loss, bounds=(-1, 1), method="bounded", options=dict(xatol=1e-3)).x)


@METRICS.register_module()
class Calibration(BaseMetric):
    """Fits the temperature. `model.pth` takes it only from a hold-out, never from a test split."""

    default_prefix = "calibration"

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        self.results += [(sample["pred_score"].float().cpu(), sample["gt_label"].cpu()) for sample in data_samples]

    def compute_metrics(self, results: list[tuple[Tensor, Tensor]]) -> dict[str, float]:
        scores, labels = zip(*results, strict=True)
        return {"temperature": fit_temperature(torch.stack(scores).clamp(min=1e-30).log(), torch.cat(labels))}
