"""The picture that `fit` leaves of its parts, so that the user can name them."""

from pathlib import Path

from mmpretrain.models import ImageClassifier

from ..files import replacing
from ..inference.loading import recognizer_for


def write_parts_picture(network: ImageClassifier, photographs: list[Path], out: Path) -> None:
    # Here, since matplotlib takes a second to load and many models have no parts.
    from .charts import figure_bytes
    from .sheets import parts_sheet

    recognizer = recognizer_for(network)
    searched = sorted(recognizer.find_parts_in_files(photographs, 400), key=lambda result: result[0])
    images = [image for _, image, _ in searched]
    part_maps = [parts.labels for _, _, parts in searched]
    with replacing(out) as partial:
        partial.write_bytes(figure_bytes(parts_sheet(images, part_maps, recognizer.part_names)))
