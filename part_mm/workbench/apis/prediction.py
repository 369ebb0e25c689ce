"""What a model makes of new photographs: answers, embeddings and parts."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ...utils.errors import PartError
from ...utils.options import takes
from ..arguments import require_types
from ..prediction.options import PredictOptions, SaveOptions

if TYPE_CHECKING:
    import numpy as np

    from ..prediction.answer import Prediction
    from ..prediction.embeddings import Embeddings
    from ..prediction.inputs import Source
    from ..recognizers.loading import Model


@takes(PredictOptions)
def predict(options: PredictOptions) -> "list[Prediction]":
    """One `Prediction` for each image or box, in order."""
    from ..prediction.driver import PredictionDriver

    return list(PredictionDriver(options).predictions())


@takes(PredictOptions)
def iter_predictions(options: PredictOptions) -> "Iterator[Prediction]":
    """As `predict`, one by one. It holds no more than two batches of images."""
    from ..prediction.driver import PredictionDriver

    return PredictionDriver(options).predictions()


def embed(
    model: "Model",
    images: "Source | Iterable[Source]",
    out: str | Path | None = None,
    nearest: int = 0,
    device: str | None = None,
    channels: str | None = None,
) -> "Embeddings":
    """Save photographs' embeddings, or list their nearest training photographs.

    Args:
        model: A model.pth.
        images: Files, or folders at any depth. In Python, also bytes, open files, PIL images and arrays.
        out: An .npz file, which gets the arrays paths and embeddings.
        nearest: How many training photographs to find for each image.
        device: Such as cpu or cuda:0. The default is a GPU if there is one.
        channels: The order of an array's colours, "RGB" or "BGR". Arrays need it.
    """
    from ..own_files import require_ours_or_absent
    from ..prediction.embeddings import embed_images
    from ..recognizers.loading import recognizer_for

    require_types(embed, out=out, nearest=nearest)
    if out is not None:
        if Path(out).suffix != ".npz":
            raise PartError(f"--out must end in .npz, not be {out}.")
        require_ours_or_absent(Path(out), "embeddings")
    embeddings = embed_images(recognizer_for(model, device, fold=True, dtype="float32"), images, nearest, channels)
    if out is not None:
        embeddings.save(Path(out))
    return embeddings


def find_parts(
    model: "Model", images: "Source | Iterable[Source]", device: str | None = None, channels: str | None = None
) -> "list[np.ndarray]":
    """For each image, a uint8 array of its upright size: 0 for the background, and 1 to K for the parts.

    In a model from `fit`, part k is the same thing in every photograph, and `model.card.part_names` names it.
    """
    from ..prediction.inputs import decode, each_source
    from ..recognizers.loading import recognizer_for

    recognizer = recognizer_for(model, device, with_parts=True)
    if not recognizer.has_parts:
        raise PartError(f"{recognizer.why_no_parts}, so this model has no parts.")
    return [recognizer.find_parts(decode(source, channels)).labels for source in each_source(images)]


@takes(SaveOptions)
def save_predictions(options: SaveOptions) -> None:
    """Name the class of each photograph, with calibrated scores, in a table."""
    from ..prediction.job import PredictionJob

    PredictionJob(options).run()
