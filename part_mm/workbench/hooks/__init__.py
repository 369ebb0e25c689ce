"""The hooks that prepare a trained model for the workbench, or that teach from one of its models."""

from . import margins, teacher  # noqa: F401

# What a run on own photographs adds to its `default_hooks`.
HOOKS_OF_A_RUN = {"margins": dict(type="MarginHook")}
