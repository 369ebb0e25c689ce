"""The hooks that prepare a trained model for the workbench, or that teach from one of its models."""

from . import margins, teacher  # noqa: F401
