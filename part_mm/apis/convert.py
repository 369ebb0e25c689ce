"""The PART authors' checkpoints as `model.pth`."""

from pathlib import Path

from ..engine.converting import convert_checkpoint


def convert(released: str | Path, out: str | Path) -> list[str]:
    """Write `out`, and return what the user should know about it."""
    return convert_checkpoint(released, out)
