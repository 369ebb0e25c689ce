"""A stored model config as data. mmengine 0.10 imports and calls any dotted name that is given as a type."""

from typing import Any

from mmpretrain.registry import MODELS

from ..errors import PartError


def inert(spec: Any) -> Any:
    """`spec` without what would fetch or run anything."""
    if isinstance(spec, list | tuple):
        return type(spec)(map(inert, spec))
    if not isinstance(spec, dict):
        return spec
    spec = {k: v for k, v in spec.items() if k not in ("init_cfg", "pretrained", "checkpoint_path", "_scope_")}
    MODELS.import_from_location()
    for name in (spec[key] for key in ("type", "norm_layer") if key in spec):
        known = name in MODELS.module_dict or name in MODELS.parent.module_dict
        if not known or name.endswith("Classifier"):
            raise PartError(f"The checkpoint's model uses {name!r}, which is not a registered layer. Import it first.")
    return {key: inert(value) for key, value in spec.items()}
