"""What a program or a command does with a trained model."""

from .load import load_model
from .prediction import Prediction, iter_predictions, predict

__all__ = ["Prediction", "iter_predictions", "load_model", "predict"]
