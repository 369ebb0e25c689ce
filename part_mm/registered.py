"""Importing this module fills MMPretrain's registries with our parts."""

from . import datasets, engine, evaluation, models

__all__ = ["datasets", "engine", "evaluation", "models"]
