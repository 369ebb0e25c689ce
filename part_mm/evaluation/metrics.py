"""The metrics that a runner's evaluator can hold."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.evaluator import BaseMetric
from mmpretrain.registry import METRICS
from torch import Tensor

from ..datasets.groups.seen import on_unscored_classes
from .accuracy import mean_recall, on_mean_recall
from .calibration import fit_temperature


@METRICS.register_module()
class Calibration(BaseMetric):
    """Fits the temperature. `model.pth` takes it only from a hold-out, never from a test split."""

    default_prefix = "calibration"

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        self.results += [(sample["pred_score"].float().cpu(), sample["gt_label"].cpu()) for sample in data_samples]

    def compute_metrics(self, results: list[tuple[Tensor, Tensor]]) -> dict[str, float]:
        scores, labels = zip(*results, strict=True)
        return {"temperature": fit_temperature(torch.stack(scores).clamp(min=1e-30).log(), torch.cat(labels))}


class Correctness(BaseMetric):
    """Keeps whether each photograph was right, for `result.json` and the mean recall. It logs nothing."""

    default_prefix = "each"
    correct: str | None = None
    scored: str | None = None
    mean_recall: float | None = None
    labels: frozenset[int] = frozenset()  # that occur

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            name, label = Path(sample.get("img_path", "")).name, sample["gt_label"].tolist()
            self.results.append((sample.get("sample_idx", 0), name, label, sample["pred_label"].tolist() == label))

    def compute_metrics(self, results: list[tuple[int, str, list[int], bool]]) -> dict[str, float]:
        results = sorted(results, key=lambda row: row[0])
        self.correct = "".join(str(int(row[-1])) for row in results)
        self.scored = hashlib.sha256(ascii([row[1:3] for row in results]).encode()).hexdigest()[:32]
        self.labels = frozenset(label for row in results for label in row[2])
        if results and all(len(row[2]) == 1 for row in results):
            labels = np.array([row[2][0] for row in results])
            self.mean_recall = mean_recall(labels, np.array([row[-1] for row in results]))
        return {}

    def remarks(self, top1: float | None, classes: Sequence[str]) -> list[str]:
        """What top-1 alone would hide."""
        notes = on_unscored_classes(classes, self.labels) if self.labels else []
        return [*(f"Note: {note}" for note in notes), *filter(None, [on_mean_recall(top1, self.mean_recall)])]
