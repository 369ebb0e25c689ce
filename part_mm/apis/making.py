"""The commands that train and score a model."""

from pathlib import Path
from typing import TYPE_CHECKING

from ..engine.options import EvaluateOptions, TrainOptions
from ..utils.options import takes

if TYPE_CHECKING:
    from ..engine.launch import Outcome


@takes(TrainOptions)
def train(options: TrainOptions) -> "Outcome":
    """Train a model, from a config or from a folder of photographs alone."""
    from ..engine import training

    return training.train(options)


@takes(EvaluateOptions)
def test(options: EvaluateOptions) -> "Outcome":
    """Score a checkpoint on the test split."""
    from ..engine.testing import evaluate

    return evaluate(options)


test.__test__ = False  # type: ignore[attr-defined]  # or pytest would collect it wherever it is imported


def convert(released: str | Path, out: str | Path) -> list[str]:
    """Turn a checkpoint of the PART authors into a model.pth, and say which config it belongs to.

    Args:
        released: The authors' file.
        out: The file to write.
    """
    from ..engine.converting import convert_checkpoint

    return convert_checkpoint(released, out)
