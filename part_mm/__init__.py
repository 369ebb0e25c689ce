"""PART for MMPretrain. Importing the package registers it, as soon as MMPretrain is itself imported."""

from typing import TYPE_CHECKING, Any

from .compat.startup import register_with_mmpretrain
from .errors import PartError

if TYPE_CHECKING:
    from .apis import load_model, predict

__version__ = "0.1.0"
__all__ = ["PartError", "load_model", "predict"]


def __getattr__(name: str) -> Any:
    # On demand, so that `part-mm --help` does not wait for torch.
    if name in ("load_model", "predict"):
        from . import apis

        return getattr(apis, name)
    raise AttributeError(f"module 'part_mm' has no attribute {name!r}")


register_with_mmpretrain()
