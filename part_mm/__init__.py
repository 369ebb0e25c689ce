"""PART, as a torch module, as a plugin of MMPretrain, and as tools for people with photographs.

Importing the package loads nothing heavy. It registers the plugin as soon as MMPretrain is itself imported.
"""

import importlib
from typing import Any

from .compat.startup import join_the_libraries
from .utils.errors import PartError
from .utils.extensions import extension, modules_of, registered

__version__ = "0.5.0"

_HOMES = {
    ".layers.model": ["PART"],
    ".apis.making": ["convert", "test", "train"],
    ".apis.resources": ["config", "download"],
}
_OF_THE_WORKBENCH = [name.removeprefix("part_mm.") for name in registered() if name.startswith("part_mm.")]
__all__ = ["PartError", *(name for names in _HOMES.values() for name in names), *_OF_THE_WORKBENCH]


def __getattr__(name: str) -> Any:
    if name == "apis":
        return importlib.import_module(".apis", __name__)
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(module, __name__), name)
    if name in _OF_THE_WORKBENCH:
        return extension(f"part_mm.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, "apis", "__version__"])


def _load_in_the_zoo(*arguments: Any) -> Any:
    from .formats.zoo_loading import load_under

    return load_under(*arguments)


join_the_libraries(
    {
        "MODELS": ["part_mm.models"],
        "WEIGHT_INITIALIZERS": ["part_mm.models"],
        "DATASETS": ["part_mm.datasets.dataset"],
        "DATA_SAMPLERS": ["part_mm.datasets.sampler"],
        "TRANSFORMS": ["part_mm.datasets.transforms"],
        "METRICS": ["part_mm.evaluation.metrics"],
        "HOOKS": ["part_mm.engine.hooks", *modules_of("hooks")],
        "OPTIM_WRAPPERS": ["part_mm.compat.autocast"],
        "MODEL_WRAPPERS": ["part_mm.compat.sync_norm"],
    },
    _load_in_the_zoo,
)
