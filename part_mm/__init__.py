"""PART for MMPretrain. Importing the package registers it, as soon as MMPretrain is itself imported."""

from typing import TYPE_CHECKING

from .compat.startup import register_with_mmpretrain
from .errors import PartError
from .lazy import lazy_exports

if TYPE_CHECKING:
    from .apis.check import check
    from .apis.compare import compare
    from .apis.convert import convert
    from .apis.demo import run_demo as demo
    from .apis.embed import embed
    from .apis.explain import explain_all as explain
    from .apis.export import export_model as export
    from .apis.fit import fit
    from .apis.guide import guide
    from .apis.load import load_model
    from .apis.parts import find_parts
    from .apis.prediction import predict
    from .apis.report import report
    from .apis.resources import config, download
    from .apis.runs import test, train
    from .apis.serve import serve

__version__ = "0.3.0"
__all__ = [
    "PartError",
    "check",
    "compare",
    "config",
    "convert",
    "demo",
    "download",
    "embed",
    "explain",
    "export",
    "find_parts",
    "fit",
    "guide",
    "load_model",
    "predict",
    "report",
    "serve",
    "test",
    "train",
]
# On demand, so that `part-mm --help` does not wait for torch.
__getattr__ = lazy_exports(
    __name__,
    {
        **{
            name: f".apis.{name}"
            for name in ("check", "compare", "convert", "embed", "fit", "guide", "report", "serve")
        },
        **dict.fromkeys(("config", "download"), ".apis.resources"),
        **dict.fromkeys(("test", "train"), ".apis.runs"),
        "demo": ".apis.demo:run_demo",
        "explain": ".apis.explain:explain_all",
        "export": ".apis.export:export_model",
        "find_parts": ".apis.parts",
        "load_model": ".apis.load",
        "predict": ".apis.prediction",
    },
)

register_with_mmpretrain()
