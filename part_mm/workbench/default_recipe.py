"""The config of `part-mm train --data-root DIR`, where the user names none."""

from pathlib import Path

from mmengine.config import Config

from ..compat.checkpoints import weights_of
from ..compat.stored_config import registered_layers_only
from ..engine import settings
from ..engine.recipe import read_pretrained
from ..formats.model_file import ModelCard
from ..models.configs import colours_of
from ..models.families import recipe_for, training_for
from ..utils.errors import PartError


def default_recipe(pretrained: str | Path | None) -> Config:
    """DINOv2, unless the weights to start from are of another family."""
    if pretrained is None or str(pretrained).lower() == "none":
        return settings.load_config("own_photos" if pretrained is None else "own_photos_r50")
    checkpoint, earlier = read_pretrained(pretrained)
    if earlier:
        return _going_on_from(earlier, pretrained)
    training = training_for(weights_of(checkpoint), pretrained)
    cfg = settings.load_config(training.recipe)
    cfg.model.backbone.update(training.backbone)
    return cfg


def _going_on_from(earlier: ModelCard, source: str | Path) -> Config:
    model = earlier.config["model"]
    if (model.get("neck") or {}).get("type") != "RelationNeck":
        raise PartError(f"{source} is not a PART, so the default recipe does not fit it. Name its config as well.")
    modules = (earlier.config.get("custom_imports") or {}).get("imports", ())
    backbone, neck = (registered_layers_only(model[key], modules) for key in ("backbone", "neck"))
    head = model["head"]  # Only two of its numbers are read.
    cfg = settings.load_config(recipe_for(backbone))
    cfg.model.backbone, cfg.model.neck, cfg.model.head.in_channels = backbone, neck, head.get("in_channels", 512)
    parts = head.get("parts") or {}
    cfg.model.head.parts.embed_kernel = parts.get(
        "embed_kernel", 3 if parts else cfg.model.head.parts.get("embed_kernel", 3)
    )
    cfg.model.head.parts.discovery.num_candidates = min(64, cfg.model.head.in_channels)
    colours = colours_of(earlier.config)
    cfg.data_preprocessor = {key: colours[key] for key in ("mean", "std", "to_rgb")}
    if earlier.preprocessing:
        cfg.fit_to_data.cpu_size = cfg.fit_to_data.gpu_size = earlier.preprocessing.crop
    cfg.fit_to_data.pop("gpu_frozen_stages", None)
    return cfg
