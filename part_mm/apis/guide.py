"""A field guide: for each pair of confused classes, the parts that tell them apart."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..inference.loading import Model, recognizer_for
from ..pages.guide import Guide, write_guide


def guide(
    model: Model,
    data_root: str | Path | None,
    out: str | Path,
    pairs: int = 10,
    device: str | None = None,
    reading: Mapping[str, Any] | None = None,
) -> Guide:
    """Write index.html, guide.json and a page for each of the most confused `pairs` into `out`."""
    recognizer = recognizer_for(model, device, with_parts=True, data_root=data_root, reading=reading)
    return write_guide(recognizer, pairs, Path(out))
