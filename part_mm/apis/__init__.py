"""One typed function for each command. Each imports torch only when it is called, so that `--help` is quick."""

from typing import Any

from ..utils.extensions import required_extension


def __getattr__(name: str) -> Any:
    if name == "iter_predictions":
        return required_extension(name, "Prediction")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
