"""The registry through which the plugin asks for the workbench's pieces by name. The workbench may be absent."""

import importlib
import pkgutil
from collections.abc import Mapping
from functools import cache
from importlib.util import find_spec
from typing import Any

from .errors import PartError

WORKBENCH = "part_mm.workbench"


@cache
def registered() -> Mapping[str, str]:
    """Each extension's name, and its place as "module:attribute". Asking imports none of them."""
    if find_spec(WORKBENCH) is None:
        return {}
    return getattr(importlib.import_module(WORKBENCH), "EXTENSIONS", {})  # An empty folder is a package too.


def extension(name: str) -> Any | None:
    place = registered().get(name)
    return pkgutil.resolve_name(f"{WORKBENCH}.{place}") if place else None


def modules_of(name: str) -> list[str]:
    """The module that holds it, if there is one, for a registry of MMPretrain's to import."""
    place = registered().get(name)
    return [f"{WORKBENCH}.{place.partition(':')[0]}"] if place else []


def required_extension(name: str, needed_for: str) -> Any:
    found = extension(name)
    if found is None:
        raise needs_workbench(needed_for)
    return found


def needs_workbench(what: str) -> PartError:
    return PartError(f"{what} needs the folder part_mm/workbench, which this copy of part_mm lacks.")
