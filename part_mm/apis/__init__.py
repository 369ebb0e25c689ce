"""One typed function for each command. Each imports torch only when it is called, so that `--help` is quick."""

from ..workbench.apis.prediction import iter_predictions

__all__ = ["iter_predictions"]
