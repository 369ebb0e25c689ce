"""Builds a model from the config that its file holds. That config is read as data, and is never run."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import torch
from mmengine.registry import DefaultScope
from mmpretrain.registry import MODELS
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ..compat.stored_config import registered_layers_only


def model_settings(config: Mapping[str, Any], with_parts: bool = False) -> dict[str, Any]:
    """The `ImageClassifier` of a stored config, with no weights to fetch."""
    spec = copy.deepcopy(
        {key: config["model"][key] for key in ("backbone", "neck", "head") if config["model"].get(key)}
    )
    if not with_parts and spec["head"].get("type") == "PARTHead":
        spec["head"]["parts"] = None
    spec["head"].pop("extra_losses", None)  # They are for training, and may need a module of the user's.
    colours = config["model"].get("data_preprocessor") or config.get("data_preprocessor") or {}
    spec["data_preprocessor"] = {key: colours[key] for key in ("mean", "std", "to_rgb") if key in colours}
    modules = (config.get("custom_imports") or {}).get("imports", ())
    return {
        "type": "ImageClassifier",
        **registered_layers_only(spec, [modules] if isinstance(modules, str) else modules),
    }


def build_model(config: Mapping[str, Any], with_parts: bool = False) -> Any:
    """The config's model at random weights."""
    with DefaultScope.overwrite_default_scope("mmpretrain"), torch.random.fork_rng([]):
        return MODELS.build(model_settings(config, with_parts))


class SkipRandomWeights(TorchFunctionMode):
    """For a model whose every parameter is about to be loaded. Drawing them takes longer than reading them."""

    _DRAWING = frozenset({"uniform_", "normal_", "kaiming_uniform_", "kaiming_normal_", "erfinv_", "clamp_"})

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        target: Tensor | None = args[0] if args else (kwargs or {}).get("tensor")
        if getattr(func, "__name__", "") in self._DRAWING and isinstance(target, nn.Parameter):
            return target
        return func(*args, **(kwargs or {}))
