"""What a program or a command does with a trained model."""

from .load import load_model

__all__ = ["load_model"]
