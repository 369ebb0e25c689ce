"""Turns what earlier releases stored into what this one stores. docs/formats.md says how the formats differ."""

import copy
from collections.abc import Mapping, MutableMapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..compat.autocast import merged_groups
from ..datasets.catalog import Catalog
from ..datasets.groups.splits import Split
from ..datasets.reading import NONE
from ..datasets.wrapping import dataset_under_test, innermost
from .preprocessing import Preprocessing


def current_checkpoint(checkpoint: Mapping[str, Any]) -> dict[str, Any]:
    """A checkpoint of any format, with the keys of the current one."""
    stored = {**checkpoint, "config": copy.deepcopy(checkpoint["config"])}
    if checkpoint["format_version"] < 2:
        _from_format_1(stored)
    if checkpoint["format_version"] < 3:
        _from_format_2(stored)
    if checkpoint["format_version"] < 4:  # A model from `train` remembered nothing of its photographs.
        stored["memory"] = None
    if checkpoint["format_version"] == 4 and stored["fit"] and len(stored["split"].get("groups") or ()) >= 19:
        stored["config"]["calibrated_on_val_alone"] = True  # as a val split of that size then was
    if checkpoint["format_version"] < 5 and stored["fit"]:
        _fit_from_format_4(stored["config"], len(stored["fit"]["groups"]))
    return stored


def _fit_from_format_4(config: dict[str, Any], photographs: int) -> None:
    """It did not say whether a framing was chosen, which it was from 100 training photographs on."""
    config["model"]["head"]["type"] = "LinearHead"
    config.setdefault("parts_are_off", config.get("asked_parts") == 0)
    framed = [each for each in config["model"]["backbone"]["members"] if "framing" in each and photographs >= 100]
    config["chosen_framing"] = {each["name"]: each["framing"] for each in framed}


def _from_format_1(stored: dict[str, Any]) -> None:
    """It knew neither what it had seen nor stock pipelines."""
    if not stored["preprocessing"] and (steps := Preprocessing.of(stored["config"])):
        stored["preprocessing"] = asdict(steps)
    stored.setdefault("doubts", [])
    stored.update(seen=None, created=None, fit=None, part_names=[])


def _from_format_2(stored: dict[str, Any]) -> None:
    """It had no taxonomy, and took each photograph whole, whatever boxes its label file held."""
    dataset = dataset_under_test(stored["config"])
    if dataset.get("type") == "FineGrainedDataset":
        dataset["reading"] = {**(dataset.get("reading") or {}), "boxes": NONE}
    stored["taxonomy"] = None


def update_config(config: Any) -> None:
    """A run's saved config may give `RefitHook` the key `required`. False meant: leave it out where it cannot act."""
    hooks = config.get("default_hooks") or {}
    for name, hook in hooks.items():
        if hook and hook.get("type") == "RefitHook" and not hook.pop("required", True):
            has_bias = config.get("model", {}).get("head", {}).get("bias")
            hooks[name] = hook if has_bias and config.get("test_dataloader") else None


def holdout_share(split_file: str | None, catalog: Catalog) -> float | None:
    """A saved config of format 1 gives the share as 0, beside the file. None: the file is of other photographs."""
    held = Split.load(Path(split_file)).holdout if split_file and Path(split_file).is_file() else []
    if not held:
        return 0
    paths = {photo.path for photo in catalog.splits["train"]}
    return round(len(held) / len(paths), 2) if paths > set(held) else None


def keep_unscaled_padding(planned: Any, as_written: Any, as_begun: Mapping[str, Any]) -> None:
    """Up to format 2, --size left the padding as it was. A run that began so goes on so. All three are configs."""
    datasets = [innermost(config["train_dataloader"]["dataset"]) for config in (planned, as_written, as_begun)]
    pipelines = [dataset.get("pipeline", ()) for dataset in datasets]
    for planned_step, written_step, begun_step in zip(*pipelines, strict=False):
        if begun_step.get("padding") != written_step.get("padding"):
            continue
        if "padding" in written_step:
            planned_step["padding"] = written_step["padding"]
        else:
            planned_step.pop("padding", None)


def merge_optimizer_groups(checkpoint: MutableMapping[str, Any]) -> None:
    """Format 1 has a group for each tensor, as a stock `OptimWrapper` does. Ours has one for each distinct setting."""
    groups = checkpoint["optimizer"]["param_groups"]
    checkpoint["optimizer"]["param_groups"], firsts = merged_groups(groups)
    for scheduler in checkpoint.get("param_schedulers") or ():
        for name in "base_values", "_last_value":
            values = scheduler.get(name, [])
            if len(values) == len(groups) + 1:  # an entry for each group, and then the base
                scheduler[name] = [*(values[first] for first in firsts), values[-1]]


def missing_bias(config: Mapping[str, Any], model: Any) -> dict[str, Tensor]:
    """A `PARTHead` that was trained without a bias has one of zero, in a model that has a place for it."""
    stored = config["model"].get("head") or {}
    bias = model.state_dict().get("head.fc.bias")
    if bias is None or not str(stored.get("type")).endswith("PARTHead") or stored.get("bias"):
        return {}
    return {"head.fc.bias": torch.zeros_like(bias)}
