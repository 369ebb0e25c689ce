"""Joins part_mm to mmengine and MMPretrain without being the one that imports them (and torch).

MMPretrain 1.2 has no plugin entry point, so `import part_mm` must do the registering. When a library comes second, the
only notice of it is a finder on `sys.meta_path`. Ours answers for that one name, and leaves once it has loaded.
"""

import importlib
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from ..utils.files import CONFIG_DIR

Locations = Mapping[str, Sequence[str]]  # for each of MMPretrain's registries, the modules that fill it


def join_the_libraries(locations: Locations, load_ours: Callable[..., Any]) -> None:
    """`load_ours` is as `compat.zoo` describes it."""
    _once_imported("mmengine", _accept_our_configs)
    _once_imported("mmpretrain", lambda: _register(locations, load_ours))


def _once_imported(name: str, act: Callable[[], None]) -> None:
    if name in sys.modules:
        act()
    else:
        sys.meta_path.insert(0, _AfterImport(name, act))


class _AfterImport:
    def __init__(self, name: str, act: Callable[[], None]) -> None:
        self.name, self.act = name, act

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self.name:
            return None
        finders = (finder for finder in sys.meta_path if not isinstance(finder, _AfterImport))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec is not None and spec.loader is not None:
            load = spec.loader.exec_module

            def load_then_act(module: ModuleType) -> None:
                load(module)
                if self in sys.meta_path:
                    sys.meta_path.remove(self)
                self.act()

            spec.loader.exec_module = load_then_act  # type: ignore[method-assign]
        return spec


def _accept_our_configs() -> None:
    """mmengine 0.10 knows `_base_ = "PACKAGE::FILE"` only for OpenMMLab's own packages."""
    from mmengine.config import Config

    find_parent = Config._get_cfg_path

    def parent(name: str, child: str) -> tuple[str, str | None]:
        if not name.startswith("part_mm::"):
            return find_parent(name, child)
        return str(CONFIG_DIR / (name.removeprefix("part_mm::").removesuffix(".py") + ".py")), None

    Config._get_cfg_path = staticmethod(parent)


def _register(locations: Locations, load_ours: Callable[..., Any]) -> None:
    """Each registry imports our modules when it is next asked for a name, so a model alone loads no hook or reader."""
    from mmpretrain import registry

    from .zoo import extend_the_zoo

    _prepare_host()
    extend_the_zoo(load_ours)
    for name, modules in locations.items():
        getattr(registry, name)._locations.extend(modules)
        getattr(registry, name)._imported = False


def _prepare_host() -> None:
    from importlib.metadata import version

    from mmengine.runner import CheckpointLoader
    from mmpretrain.apis import ModelHub
    from mmpretrain.utils import dependency

    from .hub import UNPUBLISHED, load_from_hub, refuse_unpublished

    CheckpointLoader.register_scheme("hf://", load_from_hub, force=True)
    CheckpointLoader.register_scheme(UNPUBLISHED, refuse_unpublished, force=True)
    # mmcv-lite 2.2 warns on import about a compiled operator that classification never uses.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Fail to import ``MultiScaleDeformableAttention``")
        importlib.import_module("mmcv.cnn.bricks.transformer")
    # MMPretrain 1.2's multimodal models fail to import with transformers 5, and take the rest with them.
    if dependency.WITH_MULTIMODAL and int(version("transformers").split(".")[0]) >= 5:
        dependency.WITH_MULTIMODAL = False
    # MMPretrain 1.2 raises when an index is registered twice.
    if not ModelHub.has("part_r50_cub"):
        known = set(ModelHub._models_dict)
        ModelHub.register_model_index(CONFIG_DIR / "model-index.yml")
        for name in ModelHub._models_dict.keys() - known:
            ModelHub._models_dict[name].weights = UNPUBLISHED + name
