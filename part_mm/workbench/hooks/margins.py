"""Notes which training images resist their label, for the report's likely wrong labels.

A network ends by memorising a wrong label, so the trained model cannot point to it. Early in training it
can: the label's logit stays below another's (the area under the margin, of Pleiss et al., 2020).
"""

from pathlib import Path
from typing import Any

import torch
from mmengine.dist import all_gather_object
from mmengine.hooks import Hook
from mmpretrain.registry import HOOKS

from ...datasets.wrapping import innermost
from ...formats.model_file import ModelCard
from ...photos.files import relative


@HOOKS.register_module()
class MarginHook(Hook):
    """Averages each image's margin over the first half of the run."""

    priority = "ABOVE_NORMAL"

    def __init__(self) -> None:
        self.seen: dict[int, tuple[float, int, float, int]] = {}  # index -> sum, count, lowest margin, its rival
        self.pending: list[tuple[list[int], torch.Tensor, torch.Tensor]] = []

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        samples = data_batch["data_samples"]
        usable = "train_logits" in samples[0] and "sample_idx" in samples[0] and "gt_score" not in samples[0]
        if usable and 2 * runner.epoch < runner.max_epochs:
            logits = torch.stack([sample.train_logits for sample in samples]).float()
            labels = torch.stack([sample.gt_label for sample in samples]).to(logits.device)
            best, rivals = logits.scatter(1, labels, -torch.inf).max(1)
            self.pending.append(([int(s.sample_idx) for s in samples], logits.gather(1, labels)[:, 0] - best, rivals))

    def after_train_epoch(self, runner: Any) -> None:
        own = [row for i, m, r in self.pending for row in zip(i, m.tolist(), r.tolist(), strict=True)]
        self.pending.clear()
        for rows in all_gather_object(own):
            for index, margin, rival in rows:
                total, count, *lowest = self.seen.get(index, (0.0, 0, margin, rival))
                self.seen[index] = (total + margin, count + 1, *min(tuple(lowest), (margin, rival)))  # type: ignore[assignment]

    def before_save_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint["margins"] = self.seen

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        self.seen = checkpoint.get("margins", {})

    def before_train(self, runner: Any) -> None:
        self.seen = self.seen if runner.iter else {}  # `load_from` takes the weights alone

    def add_to_card(self, runner: Any, card: ModelCard) -> None:
        """The path, label, rival and mean margin of each image whose mean margin is negative."""
        dataset = innermost(runner.train_dataloader.dataset)
        for index, (total, count, _, rival) in sorted(self.seen.items()):
            if total < 0 and hasattr(dataset, "catalog"):
                info = dataset.get_data_info(index)
                path = relative(Path(info["img_path"]), dataset.catalog.root)
                card.likely_wrong_labels.append((path, info["gt_label"], rival, total / count))
