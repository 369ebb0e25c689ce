"""MMPretrain 1.2's `get_model` and `inference_model`, made right for our models.

`get_model` takes the size and the classes from the config, whatever the checkpoint was trained with. Given a config and
`pretrained=True`, it returns an untrained model without a word. `inference_model` knows only the zoo's own names.
"""

import copy
import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from mmengine.config import Config
from mmpretrain.apis import model as zoo

from .hub import UNPUBLISHED, refuse_unpublished

# From a config, a checkpoint's path and a function that builds a config, to the model. None: it is not our checkpoint.
LoadOurs = Callable[[Config, Any, Callable[[Config], Any]], Any]


def extend_the_zoo(load_ours: LoadOurs) -> None:
    """Each name is replaced wherever it has been imported already."""
    stock_get_model, stock_inference_model = zoo.get_model, zoo.inference_model
    if hasattr(stock_get_model, "__wrapped__"):
        return

    @functools.wraps(stock_get_model)
    def get_model(model: Any, pretrained: Any = False, *args: Any, **kwargs: Any) -> Any:
        config = _our_config(model)
        if config is None:
            return stock_get_model(model, pretrained, *args, **kwargs)
        if pretrained is True:
            name = getattr(model, "filename", model)
            pretrained = config.get("load_from") or refuse_unpublished(f"{UNPUBLISHED}{name}")

        def build(config: Config, weights: Any = False) -> Any:
            return stock_get_model(config, weights, *args, **kwargs)

        built = load_ours(config, pretrained, build) if pretrained else None
        if built is None:
            built = build(config, pretrained)
        is_named = isinstance(model, str) and not _is_config_file(model)
        built._metainfo = zoo.ModelHub.get(model) if is_named else as_a_classifier()
        return built

    @functools.wraps(stock_inference_model)
    def inference_model(model: Any, *args: Any, **kwargs: Any) -> Any:
        if (isinstance(model, Config) or _is_config_file(model)) and _our_config(model):
            model = get_model(model, kwargs.pop("pretrained", True), kwargs.pop("device", None))
        return stock_inference_model(model, *args, **kwargs)

    for module in list(sys.modules.values()):
        names = getattr(module, "__dict__", {})
        if names.get("get_model") is stock_get_model:
            names["get_model"] = get_model
        if names.get("inference_model") is stock_inference_model:
            names["inference_model"] = inference_model


def as_a_classifier() -> Any:
    """A zoo's entry, from which `inference_model` reads the task."""
    from modelindex.models.Model import Model

    return Model(results=[{"Task": "Image Classification", "Dataset": None, "Metrics": None}])


def _is_config_file(model: Any) -> bool:
    return isinstance(model, str | os.PathLike) and os.fspath(model).endswith(".py")


def _our_config(model: Any) -> Config | None:
    """A copy of the config that `model` names, if it is one of ours or inherits from one."""
    if isinstance(model, Config):
        config = copy.deepcopy(model)
    elif _is_config_file(model):
        config = Config.fromfile(model)
    elif isinstance(model, str) and model.startswith("part_") and zoo.ModelHub.has(model):
        config = zoo.ModelHub.get(model).config
    else:
        return None
    head = config.get("model", {}).get("head") or {}
    return config if "format_version" in config or "PARTHead" in str(head.get("type")) else None
