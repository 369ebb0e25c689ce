"""Registers part_mm with MMPretrain without being the one that imports it (and torch).

MMPretrain 1.2 has no plugin entry point, so `import part_mm` must do the registering.
"""

import importlib
import importlib.util
import sys
import warnings
from importlib.machinery import ModuleSpec
from importlib.metadata import version
from types import ModuleType
from typing import Any

from ..files import CONFIG_DIR


def register_with_mmpretrain() -> None:
    """Register now if MMPretrain is loaded, and otherwise right after it loads."""
    if "mmpretrain" in sys.modules:
        _prepare_host()
        importlib.import_module("part_mm.registered")
    else:
        sys.meta_path.insert(0, _AfterMMPretrain())


class _AfterMMPretrain:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "mmpretrain":
            return None
        finders = (finder for finder in sys.meta_path if not isinstance(finder, _AfterMMPretrain))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec is not None and spec.loader is not None:
            load = spec.loader.exec_module

            def load_then_register(module: ModuleType) -> None:
                load(module)
                _prepare_host()
                _register_on_first_lookup()

            spec.loader.exec_module = load_then_register  # type: ignore[method-assign]
        return spec


def _register_on_first_lookup() -> None:
    # One of our own modules may be what is importing MMPretrain, so importing them here could be circular.
    from mmpretrain import registry

    for name in registry.__all__:
        getattr(registry, name)._locations.append("part_mm.registered")


def _prepare_host() -> None:
    from mmpretrain.apis import ModelHub
    from mmpretrain.utils import dependency

    from . import hub  # noqa: F401  (registers the hf:// scheme)

    # mmcv-lite 2.2 warns on import about a compiled operator that classification never uses.
    warnings.filterwarnings("ignore", message="Fail to import ``MultiScaleDeformableAttention``")
    # MMPretrain 1.2's multimodal models fail to import with transformers 5, and take the rest with them.
    if dependency.WITH_MULTIMODAL and int(version("transformers").split(".")[0]) >= 5:
        dependency.WITH_MULTIMODAL = False
    # MMPretrain 1.2 raises when an index is registered twice.
    if not ModelHub.has("part_r50_cub"):
        ModelHub.register_model_index(CONFIG_DIR / "model-index.yml")
