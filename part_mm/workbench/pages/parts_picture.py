"""The picture that `fit` leaves of its parts, so that the user can name them."""

from pathlib import Path

import torch
from mmpretrain.models import ImageClassifier

from ...compat.devices import exact_float32
from ...photos.drawing import contact_sheet, draw_parts
from ...photos.images import fit_within, read_image, write_image
from ...utils.files import write_bytes
from ..recognizers.loading import recognizer_for


def write_parts_picture(network: ImageClassifier, photographs: list[Path], out: Path) -> None:
    # Here, since matplotlib takes a second to load and many models have no parts.
    from .charts import figure_bytes
    from .sheets import parts_sheet

    recognizer = recognizer_for(network)
    searched = list(recognizer.find_parts_in_files(photographs, 400))
    images = [image for _, image, _ in searched]
    part_maps = [parts.labels for _, _, parts in searched]
    write_bytes(out, figure_bytes(parts_sheet(images, part_maps, recognizer.card.part_names)))


@torch.no_grad()
@exact_float32()
def write_discovered_parts(checkpoint: Path, photographs: list[Path], columns: int, out: Path) -> None:
    """The parts that a model from `train` discovers in its view of each photograph."""
    recognizer = recognizer_for(checkpoint, with_parts=True)
    views = [recognizer.preprocessing.view(read_image(path)) for path in photographs]
    feature_map = recognizer.network.extract_feat(recognizer.normalise(views))[0]
    masks = recognizer.network.head.parts.find(feature_map)[1].masks.cpu().numpy()
    pictures = [draw_parts(fit_within(view, 224), of_view) for view, of_view in zip(views, masks, strict=True)]
    write_image(out, contact_sheet(pictures, columns))
