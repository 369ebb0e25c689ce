"""Tries settings of the short recipe on a hold-out of the training split. It never reads the test split.

    python benchmarks/tuning.py run DATA_ROOT ARM [--seed 0] [--set NAME=VALUE...]
    python benchmarks/tuning.py table

The names are the fields of `Trial`. A trial that is on record is not run again.
"""

import argparse
import json
import tempfile
import time
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.config import DictAction
from mmengine.evaluator import BaseMetric
from mmengine.runner import Runner
from mmpretrain.registry import MODELS
from torch import Tensor, nn

from part_mm.engine.launch import build_runner
from part_mm.engine.options import TrainOptions
from part_mm.engine.settings import load_config
from part_mm.engine.training import make_plan, set_up
from part_mm.evaluation.calibration import fit_temperature
from part_mm.layers.discovery import Parts, fill_boxes

RESULTS = Path(__file__).parent / "results" / "tuning.jsonl"
RECORD_FORMAT = 1
HOLDOUT = 0.3
# The config that each arm starts from. The last three keep their own optimiser, and try fewer settings.
CONFIGS = {
    "baseline": "ablations/baseline",
    "pooled": "part_r50_cub",
    "transformer": "part_r50_cub",
    "part": "part_r50_cub",
    "quick": "part_r50_cub_quick",
    "a1": "own_photos_r50",
    "dinov2": "own_photos_small",
}
ARMS = tuple(CONFIGS)
_FOR_OWN_OPTIMISER = {"size", "epochs", "zero_init", "residual_scale", "final_norm", "classifier_rate", "refit"}
AUGMENTATIONS: dict[str, dict[str, Any]] = {
    "paper": {},
    "light": dict(padding=0, rotation=0, distort_prob=0, erase_prob=0),  # crops and flips
    "scale": dict(padding=0, rotation=0, distort_prob=1, shear=0, brightness=0, contrast=0, saturation=0, erase_prob=0),
    "erase": dict(padding=0, rotation=0, distort_prob=0),
}


@dataclass(frozen=True)
class Trial:
    """The settings that are tried. Everything else is as in `part_r50_cub.py`, but for a cosine schedule."""

    size: int = 112
    epochs: int = 10
    rate: float = 2e-3
    classifier_rate: float = 1e-2
    images_per_class: int | None = 4
    augmentation: str = "paper"
    frozen_stages: int = -1
    refit: bool = False  # RefitHook, which the arm dinov2 always has
    # The transformers
    num_layers: int = 3
    zero_init: bool = False
    residual_scale: float = 0.02
    learn_scale: bool = False
    final_norm: bool = False
    dropout: float = 0.1
    # The parts
    part_classifier_rate: float = 0.1
    part_weight: float = 0.1
    discovery: str = "PartDiscovery"
    crop_prob: float | None = None  # None: no second views
    min_crop: float = 0.5


@MODELS.register_module()
class RandomBoxes(nn.Module):
    """A control for second views: one box at random, from a quarter to three quarters of each side."""

    num_parts = 1

    def __init__(self, channels: int, num_classes: int) -> None:
        super().__init__()

    def forward(self, features: Tensor, labels: Tensor | None = None) -> Parts:
        batch, _, height, width = features.shape
        grid = torch.tensor([width, height])
        sides = (grid * (0.25 + 0.5 * torch.rand(batch, 1, 2))).round().long().clamp(min=1)
        corners = ((grid - sides + 1) * torch.rand(batch, 1, 2)).long()
        boxes = torch.cat([corners, corners + sides - 1], 2).to(features.device)
        masks = fill_boxes(boxes, height, width)
        return Parts(masks, boxes, masks.float(), masks.new_zeros(batch))


class Correct(BaseMetric):
    """Keeps whether each photograph was right, and the calibrated log loss, which is steadier than top-1."""

    default_prefix = "each"

    def process(self, data_batch: Any, data_samples: Any) -> None:
        self.results += [(sample["pred_score"].float().cpu(), sample["gt_label"].cpu()) for sample in data_samples]

    def compute_metrics(self, results: list[tuple[Tensor, Tensor]]) -> dict[str, float]:
        logits = torch.stack([scores for scores, _ in results]).clamp(min=1e-30).log()
        labels = torch.cat([label for _, label in results])
        correct = (logits.argmax(1) == labels).int().tolist()
        self.outcome = dict(
            top1=100 * sum(correct) / len(correct),
            nll=F.cross_entropy(logits / fit_temperature(logits, labels), labels).item(),
            correct="".join(map(str, correct)),
        )
        return {}


def start_of(trial: Trial) -> dict[str, Any]:
    return dict(zero_init=trial.zero_init, residual_scale=trial.residual_scale, final_norm=trial.final_norm)


def model_overrides(arm: str, trial: Trial) -> dict[str, Any]:
    transformer = dict(start_of(trial), learn_scale=trial.learn_scale, dropout=trial.dropout)
    model: dict[str, Any] = dict(backbone=dict(frozen_stages=trial.frozen_stages), head=dict(parts=None))
    if arm == "pooled":
        model["neck"] = dict(num_layers=0)
    if arm in ("transformer", "part"):
        model["neck"] = dict(transformer, num_layers=trial.num_layers)
    if arm == "part":
        parts = dict(**transformer, discovery=dict(_delete_=True, type=trial.discovery))
        model["head"] = dict(parts=parts, part_weight=trial.part_weight)
    if trial.crop_prob is not None:
        model.update(type="PartViewClassifier", crop_prob=trial.crop_prob, min_crop=trial.min_crop)
        if arm != "part":  # Its views come from random boxes, and no part's loss reaches it.
            boxes = dict(_delete_=True, num_layers=0, embed_kernel=3, discovery=dict(type="RandomBoxes"))
            model["head"] = dict(parts=boxes, part_weight=0.0)
    return model


def overrides(arm: str, trial: Trial) -> dict[str, Any]:
    every_arm: dict[str, Any] = {
        "train_cfg": dict(max_epochs=trial.epochs, val_interval=max(1, trial.epochs // 5)),
        "default_hooks.checkpoint": None,
        "default_hooks.model_file": None,
    }
    if trial.refit:
        every_arm.update({"model.head.bias": True, "default_hooks.refit": dict(type="RefitHook")})
    elif arm == "quick":
        every_arm.update({"model.head.bias": False, "default_hooks.refit": None})
    if arm in ("quick", "a1", "dinov2"):
        if idle := changed_settings(trial).keys() - _FOR_OWN_OPTIMISER:
            raise SystemExit(f"error: the arm {arm} does not read {', '.join(sorted(idle))}.")
        own_rate = load_config(CONFIGS[arm]).optim_wrapper.optimizer.lr
        every_classifier = {".fc.weight": dict(lr_mult=trial.classifier_rate / own_rate)}
        return {
            **every_arm,
            "model.neck": start_of(trial),
            "model.head.parts": start_of(trial),
            "optim_wrapper": dict(paramwise_cfg=dict(custom_keys=every_classifier)),
        }
    rates = {
        "head.fc.weight": dict(lr_mult=trial.classifier_rate / trial.rate),
        ".fc.weight": dict(lr_mult=trial.part_classifier_rate / trial.rate),  # The longer key comes first.
    }
    return {
        "model": model_overrides(arm, trial),  # first, so that the keys within it are merged into it
        **every_arm,
        "optim_wrapper": dict(optimizer=dict(lr=trial.rate), paramwise_cfg=dict(custom_keys=rates)),
        "param_scheduler": [
            dict(type="LinearLR", start_factor=0.01, end=0.08 * trial.epochs, convert_to_iter_based=True),
            dict(type="CosineAnnealingLR", convert_to_iter_based=True),
        ],
        "train_dataloader.batch_sampler.images_per_class": trial.images_per_class,
        "train_dataloader.dataset.pipeline.1": AUGMENTATIONS[trial.augmentation],
    }


def learning_curves(runner: Runner) -> dict[str, list[float]]:
    """Each epoch's mean losses, and the hold-out's top-1 at each validation."""
    curves = {}
    for name, history in runner.message_hub.log_scalars.items():
        values = history.data[0]
        if name.startswith("train/loss_"):
            curves[name.removeprefix("train/")] = values.reshape(runner.max_epochs, -1).mean(1).round(3).tolist()
        elif name == "val/accuracy/top1":
            curves["top1"] = values.round(1).tolist()
    return curves


def run(data_root: Path, arm: str, seed: int, trial: Trial) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as work_dir:
        options = TrainOptions(
            config=CONFIGS[arm],
            data_root=str(data_root),
            size=trial.size,
            seed=seed,
            tune=True,
            holdout=HOLDOUT,
            work_dir=work_dir,
            cfg_options=overrides(arm, trial),
        )
        plan, _ = make_plan(options)
        runner = build_runner(set_up(plan, plan.work_dir))
        correct = Correct()
        runner.val_evaluator.metrics.append(correct)
        start = time.process_time()
        runner.train()
    return {**correct.outcome, "curves": learning_curves(runner), "core_seconds": round(time.process_time() - start)}


def read_records(path: Path) -> list[dict[str, Any]]:
    if not path.exists():
        return []
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def changed_settings(trial: Trial) -> dict[str, Any]:
    defaults = asdict(Trial())
    return {name: value for name, value in asdict(trial).items() if value != defaults[name]}


def table(records: list[dict[str, Any]]) -> str:
    lines = ["| Data | Arm | Changed from `Trial` | Seed | Top-1 | Log loss | Core-minutes |", "|---" * 7 + "|"]
    for record in sorted(records, key=lambda record: (record["data"], ARMS.index(record["arm"]))):
        changes = ", ".join(f"{name}={value}" for name, value in record["set"].items())
        figures = f"{record['top1']:.1f} | {record['nll']:.3f} | {record['core_seconds'] / 60:.0f}"
        lines.append(f"| {record['data']} | {record['arm']} | {changes} | {record['seed']} | {figures} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--results", type=Path, default=RESULTS, help="one JSON record a line")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("table")
    add = commands.add_parser("run").add_argument
    add("data_root", type=Path)
    add("arm", choices=ARMS)
    add("--seed", type=int, default=0)
    add("--set", nargs="+", action=DictAction, default={}, help=", ".join(field.name for field in fields(Trial)))
    args = parser.parse_args()

    if args.command == "run":
        trial = Trial(**args.set)
        key = dict(data=args.data_root.name, arm=args.arm, seed=args.seed, set=changed_settings(trial))
        if not any(key.items() <= record.items() for record in read_records(args.results)):
            record = {"format_version": RECORD_FORMAT, **key, **run(args.data_root, args.arm, args.seed, trial)}
            with args.results.open("a", encoding="utf-8") as file:
                print(json.dumps(record), file=file)
    print(table(read_records(args.results)))


if __name__ == "__main__":
    main()
