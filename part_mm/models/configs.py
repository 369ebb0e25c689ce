"""What a config says of its model, whether that is made of a backbone, a neck and a head or is one piece."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..utils.nested import listed

_FROM_TIMM = ("TIMMBackbone", "TimmClassifier")


def backbone_of(config: Mapping[str, Any]) -> Any:
    """The backbone's config or, for a classifier in one piece, the model's own."""
    return config["model"].get("backbone") or config["model"]


def colours_of(config: Mapping[str, Any]) -> Any:
    """The preprocessor that counts."""
    return config["model"].get("data_preprocessor") or config.get("data_preprocessor") or {}


def set_normalisation(config: Any, mean: Sequence[float], std: Sequence[float]) -> None:
    """For RGB from 0 to 255."""
    holder = config["model"] if config["model"].get("data_preprocessor") else config
    holder["data_preprocessor"] = {**colours_of(config), "mean": list(mean), "std": list(std), "to_rgb": True}


def has_normalisation(config: Mapping[str, Any], mean: Sequence[float], std: Sequence[float]) -> bool:
    colours = colours_of(config)
    given = [*(colours.get("mean") or (0, 0, 0)), *(colours.get("std") or (1, 1, 1))]
    return bool(colours.get("to_rgb")) and all(abs(a - b) < 0.1 for a, b in zip(given, [*mean, *std], strict=False))


def set_class_count(model: Any, count: int) -> None:
    if model.get("head"):
        model["head"]["num_classes"] = count
    elif model["type"] == "HuggingFaceClassifier":
        model["num_labels"] = count
    elif "num_classes" in model or model["type"] == "TimmClassifier":
        model["num_classes"] = count


def starting_weights(config: Mapping[str, Any]) -> str | None:
    """Where a run's first weights come from. None is a random start."""
    backbone = backbone_of(config)
    sources = [each.get("checkpoint") for part in (config["model"], backbone) for each in listed(part.get("init_cfg"))]
    sources.append(backbone.get("checkpoint_path"))
    if backbone.get("pretrained"):
        sources.append(f"timm/{backbone.get('model_name')}" if backbone["type"] in _FROM_TIMM else "its own weights")
    return next(filter(None, [config.get("load_from"), *sources]), None)


def timm_normalisation(config: Mapping[str, Any]) -> tuple[list[float], list[float]] | None:
    """The mean and deviation that the starting weights expect, if those are timm's."""
    source = str(starting_weights(config))
    if source.startswith("hf://"):
        source = source.removeprefix("hf://").partition("@")[0]
    if not source.startswith("timm/") or backbone_of(config)["type"] not in _FROM_TIMM:
        return None
    from timm.models import PretrainedCfg, get_pretrained_cfg

    name = source.removeprefix("timm/")
    try:
        published = timm_record(name)[0] if ":" in name else vars(get_pretrained_cfg(name, allow_unregistered=False))
    except RuntimeError:  # Building the model will say that timm lacks it.
        return None
    mean, std = ([255 * value for value in published.get(key, getattr(PretrainedCfg, key))] for key in ("mean", "std"))
    return (mean * 3, std * 3) if len(mean) == 1 else (mean, std)


def timm_record(name: str) -> tuple[dict[str, Any], str, dict[str, Any]]:
    """What `hf-hub:REPO[@REVISION]` or `local-dir:FOLDER` declares of its weights, its architecture and its options."""
    from timm.models import _hub, parse_model_name

    source, place = parse_model_name(name)
    return _hub.load_model_config_from_path(place) if source == "local-dir" else _hub.load_model_config_from_hf(place)
