"""Photographs as the vectors that a model's classifier reads, and their nearest training photographs."""

from collections.abc import Iterable
from pathlib import Path

from ..errors import PartError
from ..formats.outputs import require_ours_or_absent
from ..inference.embeddings import Embeddings, embed_images
from ..inference.inputs import Source
from ..inference.loading import Model, recognizer_for


def embed(
    model: Model,
    images: Source | Iterable[Source],
    out: str | Path | None = None,
    nearest: int = 0,
    device: str | None = None,
    channels: str = "BGR",
) -> Embeddings:
    """Also written to `out`, an .npz file. `nearest` is how many training photographs to find for each image."""
    if out is not None:
        if Path(out).suffix != ".npz":
            raise PartError(f"--out must end in .npz, not be {out}.")
        require_ours_or_absent(Path(out), "embeddings")
    embeddings = embed_images(recognizer_for(model, device, fold=True), images, nearest, channels)
    if out is not None:
        embeddings.save(Path(out))
    return embeddings
