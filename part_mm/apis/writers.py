"""`part-mm predict` as a function."""

from ..utils.extensions import required_extension

save_predictions = required_extension("save_predictions", "Prediction")
