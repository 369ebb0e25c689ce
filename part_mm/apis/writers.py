"""`part-mm predict` as a function."""

from ..utils.options import takes
from ..workbench.prediction.options import SaveOptions


@takes(SaveOptions)
def save_predictions(options: SaveOptions) -> None:
    """Name the class of each photograph, with calibrated scores, in a table."""
    from ..workbench.prediction.job import PredictionJob

    PredictionJob(options).run()
