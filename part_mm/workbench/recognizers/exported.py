"""A model from `export`, run by onnxruntime. It gives what `predict` needs of a `Recognizer`, without torch."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, TypeGuard

import numpy as np

from ...formats.preprocessing import Preprocessing
from ...formats.taxonomy import Taxonomy
from ...photos.content import digest
from ...utils.errors import PartError
from ...utils.versions import ONNX_FORMAT
from ..arguments import import_extra
from ..evaluation.acceptance import HeldOutAnswers
from .outputs import Outputs


def is_an_export(model: object) -> TypeGuard[str | os.PathLike]:
    return isinstance(model, str | os.PathLike) and Path(model).suffix.lower() == ".onnx"


@dataclass
class ExportCard:
    """As much of a `ModelCard` as an export keeps."""

    temperature: float | None  # None: the scores are not calibrated
    taxonomy: Taxonomy | None


class ExportedModel:
    """An ONNX file that part_mm wrote, with its classes, preprocessing and threshold of "unknown"."""

    def __init__(self, path: str | os.PathLike) -> None:
        onnxruntime = import_extra("onnxruntime", "export")
        self.path = Path(path).expanduser()
        if not self.path.is_file():
            raise PartError(f"There is no file {path}.")
        settings = onnxruntime.SessionOptions()
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Other threads decode meanwhile.
        threads = os.environ.get("OMP_NUM_THREADS", "")  # as torch obeys it
        settings.intra_op_num_threads = int(threads) if threads.isdecimal() else 0
        try:
            self.session = onnxruntime.InferenceSession(self.path, settings, providers=["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no other base.
            raise PartError(f"Cannot read {path} as ONNX. Export the model again. {error}") from None
        self.output_names = [output.name for output in self.session.get_outputs()]
        self.measures_familiarity = "familiarity" in self.output_names
        try:
            self._describe(self.session.get_modelmeta().custom_metadata_map)
        except PartError:
            raise
        except (KeyError, TypeError, ValueError):
            raise PartError(
                f"{path} does not describe its classes and input. Pass a file from `part-mm export`."
            ) from None

    def _describe(self, metadata: dict[str, str]) -> None:
        """Earlier exports lack the keys that have a default here."""
        ONNX_FORMAT.require_known(json.loads(metadata["format_version"]), self.path)
        self.classes: list[str] = json.loads(metadata["classes"])
        self.preprocessing = Preprocessing.from_export(json.loads(metadata["preprocessing"]))
        self.temperature: float = json.loads(metadata["temperature"])
        self.unknown_below: float = json.loads(metadata.get("unknown_below", "0"))
        self.dtype: str = json.loads(metadata.get("precision", '"float32"'))
        self._held_out_answers = json.loads(metadata.get("held_out_answers", "null"))
        taxonomy = json.loads(metadata.get("taxonomy", "null"))
        self.card = ExportCard(
            temperature=self.temperature if json.loads(metadata["calibrated"]) else None,
            taxonomy=taxonomy and Taxonomy(**taxonomy),
        )
        self.learned_from_boxes: bool = json.loads(metadata.get("learned_from_boxes", "false"))

    def outputs_of(self, views: Sequence[np.ndarray]) -> list[Outputs]:
        """From BGR views that `preprocessing.view` made."""
        if self.dtype == "int8" and len(views) > 1:  # In an earlier int8 export, a batch's images share their scales.
            return [outputs for view in views for outputs in self.outputs_of([view])]
        batch = self.session.run(None, {"images": self.preprocessing.normalised(views)})
        rows = zip(*batch, strict=True)
        return [Outputs.of_row(dict(zip(self.output_names, row, strict=True))) for row in rows]

    def digest(self) -> str:
        return digest(self.path)

    @property
    def held_out_answers(self) -> HeldOutAnswers:
        if self._held_out_answers is None:
            reason = f"it holds no answers that were measured in {self.dtype} on held-out photographs"
            self.refuse("--precision", reason)
        return HeldOutAnswers.from_dict(self._held_out_answers)

    def prepare_familiarity(self) -> None:
        if not self.measures_familiarity:
            self.refuse("--unknown-below", "it was exported without familiarity")

    def refuse(self, option: str, reason: str) -> NoReturn:
        raise PartError(f"{option} cannot go with {self.path}: {reason}. Leave it out, or pass the model.pth.")
