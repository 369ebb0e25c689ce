"""Reads every kind of MMPretrain config.

mmengine 0.10.7 finds `package::` and `read_base()` parents through pkg_resources, which setuptools 82 removed.
`read_base()` passes over the `_base_` of a parent in silence. It refuses two parents that
define one key, as our model base and every stock data set base do with `data_preprocessor`.
"""

import importlib
import importlib.util
import inspect
from pathlib import Path
from typing import Any

from mmengine.config import Config, config
from mmengine.config.lazy import LazyAttr, LazyObject

from ..utils.errors import PartError
from ..utils.files import CONFIG_DIR
from ..utils.user_modules import importing_from
from .patching import replaced


def _package_folder(package: str) -> str:
    """The one that holds its `configs`. MMPretrain's wheel has only those for mim."""
    if package == "part_mm":
        return str(CONFIG_DIR.parent)
    if (spec := importlib.util.find_spec(package)) is None or spec.origin is None:
        raise PartError(f"{package} is not installed.")
    folder = Path(spec.origin).parent
    return str(folder / ".mim" if (folder / ".mim").is_dir() and not (folder / "configs").is_dir() else folder)


def read_config(path: Path) -> Config:
    """The config with every type as a name, whichever syntax it is written in."""
    find_parent, read_lazily = Config._get_cfg_path, Config._parse_lazy_import
    read_plainly = Config._file2dict
    children: list[str] = []  # the files that are being read, the innermost last

    def parent(name: str, child: str) -> tuple[str, str | None]:
        package, separator, inside = name.partition("::")
        if not separator or package == "part_mm":  # compat/startup.py has taught it our own.
            return find_parent(name, child)
        folder = Path(_package_folder(package).removesuffix(".mim"), ".mim", "configs")
        return str(folder / (inside.removesuffix(".py") + ".py")), None if package == "mmpretrain" else package

    def either_syntax(file: str) -> tuple[Any, set[str]]:
        if Config._is_lazy_import(file):
            return read_lazily(file)
        return Config._dict_to_config_dict_lazy(Config._file2dict(file)[0]), set()

    def a_sibling_normalises(child: str) -> bool:
        siblings = [parent(name, child)[0] for name in Config._get_base_files(child)]
        not_ours = [file for file in siblings if not Path(file).resolve().is_relative_to(CONFIG_DIR.resolve())]
        return any("data_preprocessor" in read_plainly(file)[0] for file in not_ours)

    def giving_way(filename: str, *args: Any, **kwargs: Any) -> tuple[dict, str, dict]:
        """By MMPretrain's convention the data set has the normalisation, so a model base's gives way to it."""
        children.append(str(filename))
        try:
            content, text, variables = read_plainly(filename, *args, **kwargs)
        finally:
            children.pop()
        is_model_base = Path(filename).resolve().parent == (CONFIG_DIR / "_base_" / "models").resolve()
        if is_model_base and children and a_sibling_normalises(children[-1]):
            content.pop("data_preprocessor", None)
        return content, text, variables

    with (
        importing_from(path.parent, Path()),
        replaced(Config, "_get_cfg_path", staticmethod(parent)),
        replaced(Config, "_parse_lazy_import", staticmethod(either_syntax)),
        replaced(Config, "_file2dict", staticmethod(giving_way)),
        replaced(config, "get_installed_path", _package_folder),
    ):
        cfg = Config.fromfile(path)
        return _by_name(cfg, path) if hasattr(cfg, "_imported_names") else cfg


def _by_name(lazy: Config, path: Path) -> Config:
    modules = dict.fromkeys(["part_mm", *(lazy.get("custom_imports") or {}).get("imports", [])])
    for module in modules:
        importlib.import_module(module)

    def named(value: Any) -> Any:
        if isinstance(value, LazyObject | LazyAttr):
            value = value.build()
        if isinstance(value, dict):
            return {key: named(item) for key, item in dict.items(value)}
        if isinstance(value, list | tuple):
            return type(value)(map(named, value))
        if not (inspect.isclass(value) or inspect.isfunction(value)):
            return value
        if value.__module__.split(".")[0] not in ("mmengine", "mmcv", "mmpretrain", "part_mm", "torch"):
            modules[value.__module__] = None
        return _registered_name(value) or f"{value.__module__}.{value.__name__}"

    keys = {key: named(value) for key, value in dict.items(lazy._cfg_dict) if key not in lazy._imported_names}
    keys.update(default_scope=keys.get("default_scope") or "mmpretrain", custom_imports=dict(imports=list(modules)))
    return Config(keys, filename=str(path))


def _registered_name(item: Any) -> str | None:
    from mmengine.registry import FUNCTIONS
    from mmpretrain import registry

    for each in FUNCTIONS, *(getattr(registry, name) for name in registry.__all__):
        each.import_from_location()
        name = getattr(item, "__name__", None)
        if {**(each.parent.module_dict if each.parent else {}), **each.module_dict}.get(name) is item:
            return name
    return None
