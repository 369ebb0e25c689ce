"""ONNX export, checked against torch before the file appears."""

import json
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from ...datasets.catalog import Catalog
from ...photos.files import files_under
from ...photos.images import UnreadableImage, looks_like_image, read_image
from ...utils.errors import PartError, counted
from ...utils.files import replacing
from ...utils.quiet import quietly
from ...utils.versions import ONNX_FORMAT
from ..demo_birds import SPECIES, draw_bird
from ..prediction.answer import Predictor
from ..prediction.options import AnswerOptions
from ..prediction.subjects import Subject
from ..recognizers.exported import ExportedModel
from ..recognizers.outputs import Outputs
from ..recognizers.recognizer import Recognizer
from .held_out import Run, answered_again
from .int8 import quantised

MAX_BYTES = 2**31 - 2**25  # protobuf's limit, less room for the graph
TOLERANCE = 1e-3
PROBED_ON = 4  # photographs that show which layers can be quantised, and how fast the graphs are
CHECKED_ON = 200
LEAST_AGREEMENT = 90.0


@dataclass
class Export:
    path: Path
    megabytes: float
    difference: float  # the largest, between the float32 graph's outputs and torch's
    agreement: float | None = None  # for int8: the percentage of `photographs` that get the model's own label
    photographs: int = 0
    float32_megabytes: float | None = None
    milliseconds: list[float] | None = None  # of CPU time for an image in onnxruntime: int8, then float32
    why_no_precision: str | None = None  # for int8

    def __str__(self) -> str:
        if self.agreement is None or self.milliseconds is None:
            return f"{self.path}  logits within {self.difference:.1e} of torch's"
        int8, float32 = self.milliseconds
        note = f"Note: this export takes no --precision. {self.why_no_precision}\n" if self.why_no_precision else ""
        return (
            f"{note}{self.path}  the same label on {self.agreement:.1f}% of {counted(self.photographs, 'photograph')}; "
            f"{self.megabytes:.0f} MB against {self.float32_megabytes:.0f}; "
            f"{int8:.0f} ms of CPU time an image against {float32:.0f}"
        )


class _Graph(torch.nn.Module):
    """What is exported: from normalised images to the named outputs."""

    def __init__(self, recognizer: Recognizer, output_names: list[str]) -> None:
        super().__init__()
        self.model = recognizer.network  # so that the exporter finds the weights
        self.recognizer = recognizer
        self.output_names = output_names

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        outputs = self.recognizer.forward(images)
        return tuple(outputs[name] for name in self.output_names)


def export_onnx(
    recognizer: Recognizer, out: Path, int8: bool, data_root: str | Path | None, unknown_below: float | None
) -> Export:
    if getattr(recognizer.network.head, "needs_parts", False):
        raise PartError(
            "This model finds parts at test time, with shapes that vary by image, so it cannot be exported."
        )
    if (size := _traced_bytes(recognizer)) > MAX_BYTES:
        raise PartError(
            f"This model's weights take {size / 1e9:.1f} GB, and one ONNX file holds at most 2 GB. "
            "Make the model with a smaller backbone, or with fewer."
        )
    predictor = Predictor(recognizer, AnswerOptions(unknown_below=unknown_below))
    catalog, photographs = _photographs(recognizer, data_root) if int8 else (None, [])
    random = np.random.default_rng(0)
    views = [recognizer.preprocessing.view(draw_bird(species, random)) for species in list(SPECIES)[:3]]

    graph = _traced(recognizer, views[:2], with_embedding=int8)
    metadata = _metadata(recognizer, predictor.unknown_below)
    with replacing(out) as unchecked:  # It appears only once it has passed, as `predict` runs it.
        float32 = _saved(graph, metadata, unchecked)
        result = Export(out, unchecked.stat().st_size / 1e6, _checked_difference(float32, recognizer, views))
        if not int8:
            return result
        probes = [view for _, view in islice(_views(float32, photographs), PROBED_ON)]
        if not probes:
            raise PartError("None of the photographs can be read, so --int8 cannot be checked.")
        metadata.update(precision="int8", held_out_answers=None)  # Those were measured in float32.
        with quietly():
            graph = quantised(graph, [recognizer.preprocessing.normalised([view]) for view in probes])
        smaller = _saved(graph, metadata, unchecked)
        in_int8 = partial(_outputs, smaller)
        result.agreement, result.photographs = _checked_agreement(in_int8, recognizer, predictor, photographs)
        result.milliseconds = [_cpu_milliseconds(exported, probes) for exported in (smaller, float32)]
        try:
            metadata.update(held_out_answers=answered_again(recognizer, catalog, in_int8).as_dict())
        except PartError as reason:
            result.why_no_precision = str(reason)
        del graph.graph.output[-1]  # The embedding served only those answers.
        _saved(graph, metadata, unchecked)
        result.float32_megabytes, result.megabytes = result.megabytes, unchecked.stat().st_size / 1e6
    return result


def _saved(graph: Any, metadata: dict[str, Any], path: Path) -> ExportedModel:
    import onnx

    onnx.helper.set_model_props(graph, {key: json.dumps(value) for key, value in metadata.items()})
    path.write_bytes(graph.SerializeToString())
    return ExportedModel(path)


def _traced_bytes(recognizer: Recognizer) -> int:
    """Of the weights that a prediction reads. A backbone that only finds parts is not among them."""
    network = recognizer.network
    backbones = getattr(network.backbone, "predicting", [network.backbone])
    modules = [module for module in (*backbones, getattr(network, "neck", None), network.head) if module is not None]
    state = [item for module in modules for item in module.state_dict().items()]
    return sum(tensor.nbytes for name, tensor in state if name != "gallery" and not name.startswith("parts."))


def _traced(recognizer: Recognizer, views: list[np.ndarray], with_embedding: bool) -> Any:
    """The ONNX graph, for any size of batch."""
    output_names = ["logits", "familiarity"] if recognizer.measures_familiarity else ["logits"]
    if with_embedding:
        output_names.append("embedding")
    with quietly(), torch.no_grad():
        program = torch.onnx.export(
            _Graph(recognizer, output_names).eval(),
            (recognizer.normalise(views).contiguous(),),
            dynamo=True,
            input_names=["images"],
            output_names=output_names,
            dynamic_shapes=({0: "batch"},),  # By name: torch 2.9 refuses a `Dim` for some models.
            verbose=False,
        )
    assert program is not None
    graph = program.model_proto
    for node in graph.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    return graph


def _checked_difference(exported: ExportedModel, recognizer: Recognizer, views: list[np.ndarray]) -> float:
    """The largest difference from torch's outputs, in batches of two sizes."""
    expected = recognizer.forward_views(views)
    rows = exported.outputs_of(views[:1]) + exported.outputs_of(views[1:])
    found = {name: np.array([getattr(row, name) for row in rows]) for name in exported.output_names}
    difference = float(np.max([np.abs(found[name] - expected[name].numpy()).max() for name in found]))
    if not difference <= TOLERANCE * max(1.0, float(expected["logits"].abs().max())):  # NaN fails too
        raise PartError(f"The exported logits differ from torch's by {difference:.2g}, so nothing was written.")
    return difference


def _checked_agreement(
    in_int8: Run, recognizer: Recognizer, predictor: Predictor, photographs: list[Path]
) -> tuple[float, int]:
    """The percentage of the readable photographs that keep the model's own label in int8, and their count."""
    own = {index: outputs for index, outputs in recognizer.cached_outputs(photographs) if isinstance(outputs, Outputs)}
    agreed = []
    for index, outputs in in_int8(photographs):
        labels = {predictor.answer(Subject(None, outputs=each)).label for each in (outputs, own[index])}
        agreed.append(len(labels) == 1)
    agreement = 100 * float(np.mean(agreed))
    if agreement < LEAST_AGREEMENT:
        raise PartError(
            f"In int8 only {agreement:.0f}% of the labels stay the same, so nothing was written. Export without --int8."
        )
    return agreement, len(agreed)


def _cpu_milliseconds(exported: ExportedModel, views: list[np.ndarray]) -> float:
    """For an image, over all threads. Unlike the clock's time, it hardly grows on a busy machine."""
    exported.outputs_of(views[:1])  # The first run allocates.
    start = time.process_time()
    for view in views:
        exported.outputs_of([view])
    return 1000 * (time.process_time() - start) / len(views)


def _metadata(recognizer: Recognizer, unknown_below: float) -> dict[str, Any]:
    held_out = None
    with suppress(PartError):  # The model cannot promise a precision either.
        held_out = recognizer.held_out_answers.as_dict()
    return {
        "format_version": ONNX_FORMAT.version,
        "classes": recognizer.classes,
        "preprocessing": recognizer.preprocessing.for_export(),
        "precision": "float32",
        "unknown_below": unknown_below,
        "temperature": recognizer.temperature,
        "held_out_answers": held_out,
        "taxonomy": recognizer.card.taxonomy and asdict(recognizer.card.taxonomy),
        "learned_from_boxes": recognizer.learned_from_boxes,
        "calibrated": recognizer.card.temperature is not None,  # last, where `require_ours_or_absent` looks for it
    }


def _photographs(recognizer: Recognizer, data_root: str | Path | None) -> tuple[Catalog | None, list[Path]]:
    """The model's data, and some from each class: unseen ones if there are any, which lie nearer to the boundaries."""
    root = data_root or recognizer.card.data_root
    if not root or not Path(root).exists():
        raise PartError("--int8 is checked on your own photographs. Name them with --data-root DIR.")
    if recognizer.card.data_root is None:  # as for a model from names alone. The check needs no labels.
        catalog, paths = None, list(filter(looks_like_image, files_under(Path(root))))
    else:
        catalog = recognizer.card.split.apply(recognizer.read_data(root))
        unseen = [photo for split, photos in catalog.splits.items() if split != "train" for photo in photos]
        paths = [catalog.root / photo.path for photo in unseen or catalog.photos()]
    if not paths:
        raise PartError(f"{root} holds no photograph to check --int8 on.")
    evenly_spaced = np.unique(np.linspace(0, len(paths) - 1, CHECKED_ON).astype(int))
    return catalog, [paths[i] for i in evenly_spaced]


def _views(exported: ExportedModel, photographs: Iterable[Path]) -> Iterator[tuple[int, np.ndarray]]:
    """Of each that can be read, with its index."""
    for index, path in enumerate(photographs):
        with suppress(UnreadableImage):
            yield index, exported.preprocessing.view(read_image(path))


def _outputs(exported: ExportedModel, photographs: Sequence[Path]) -> Iterator[tuple[int, Outputs]]:
    for index, view in _views(exported, tqdm(photographs, "Checking", leave=False, disable=None)):
        yield index, exported.outputs_of([view])[0]
