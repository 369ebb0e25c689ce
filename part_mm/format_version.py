"""The version of the checkpoints that we write. docs/formats.md describes each."""

from collections.abc import Mapping
from typing import Any

from .errors import PartError

FORMAT_VERSION = 3


def is_ours(checkpoint: Mapping[str, Any]) -> bool:
    return "format_version" in checkpoint


def require_known_format(checkpoint: Mapping[str, Any], source: object) -> None:
    if checkpoint["format_version"] > FORMAT_VERSION:
        raise PartError(f"{source} has format {checkpoint['format_version']}, from a newer part_mm. Upgrade part_mm.")
