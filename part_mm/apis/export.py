"""A model as an ONNX file, which runs without torch."""

from pathlib import Path

from ..errors import PartError, import_extra
from ..formats.outputs import require_ours_or_absent
from ..inference.export import Export, export_onnx
from ..inference.loading import recognizer_for
from ..inference.prediction import Predictor


def export(checkpoint: str | Path, out: str | Path) -> float:
    """Write `out`, and return the largest difference between its logits and torch's."""
    return export_model(checkpoint, out).difference


def export_model(
    checkpoint: str | Path,
    out: str | Path,
    int8: bool = False,
    data_root: str | Path | None = None,
    unknown_below: float | None = None,
) -> Export:
    """Write `out`, with the names, the preprocessing and the threshold of "unknown" in its metadata.

    Args:
        int8: Quantise the backbones, and check the labels on the photographs at `data_root`: by default, the model's.
    """
    for name in "onnx", "onnxscript", "onnxruntime":
        import_extra(name, "export")
    if Path(out).suffix.lower() != ".onnx":
        raise PartError(f"The output must end in .onnx, not be {out}.")
    if data_root and not int8:
        raise PartError("--data-root is for checking --int8.")
    require_ours_or_absent(Path(out), "an export")
    predictor = Predictor(recognizer_for(checkpoint, "cpu"), unknown_below=unknown_below)
    return export_onnx(predictor, Path(out), int8, data_root)
