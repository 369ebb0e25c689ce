"""What runs a model for `predict`: torch, or onnxruntime for an export. Only the first imports torch."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...photos.boxes import split_box
from ..recognizers.exported import ExportedModel, is_an_export
from ..recognizers.outputs import Outputs

if TYPE_CHECKING:
    from ...formats.model_file import ModelCard
    from ..recognizers.loading import Model
    from ..recognizers.recognizer import Recognizer


class Runner(NamedTuple):
    model: "Recognizer | ExportedModel"
    outputs_of: Callable[[list[np.ndarray]], list[Outputs]]  # from a batch of views
    dtype: str
    digest: Callable[[], str]  # of the weights
    learned_from_boxes: bool


def runner_for(model: "Model | ExportedModel", device: str | None, dtype: str | None) -> Runner:
    dtype = None if dtype == "auto" else dtype
    if isinstance(model, ExportedModel):
        return _in_onnxruntime(model, device, dtype)
    if is_an_export(model):
        return _in_onnxruntime(ExportedModel(model), device, dtype)
    from ..recognizers.loading import recognizer_for

    return in_torch(recognizer_for(model, device, fold=True, dtype=dtype))


def _in_onnxruntime(model: ExportedModel, device: str | None, dtype: str | None) -> Runner:
    if device not in (None, "cpu"):
        model.refuse(f"--device {device}", "part_mm runs an export on the CPU")
    if dtype not in (None, model.dtype):
        model.refuse(f"--dtype {dtype}", f"it was exported in {model.dtype}")
    return Runner(model, model.outputs_of, model.dtype, model.digest, model.card.learned_from_boxes)


def in_torch(recognizer: "Recognizer") -> Runner:
    from ..recognizers.batching import rows_of
    from ..recognizers.published import weights_digest

    return Runner(
        recognizer,
        outputs_of=lambda views: [Outputs.of_row(row) for row in rows_of(recognizer.forward_views, views)],
        dtype=str(recognizer.dtype).removeprefix("torch."),
        digest=lambda: weights_digest(recognizer.network.state_dict()),
        learned_from_boxes=learned_from_boxes(recognizer.card),
    )


def learned_from_boxes(card: "ModelCard") -> bool:
    paths = [*card.split.holdout, *card.labels_by_path(), *(card.memory.paths if card.memory else ())]
    return any(split_box(path)[1] for path in paths)
