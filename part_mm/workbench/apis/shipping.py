"""A model in other programs: as a torch module, as an ONNX file, and over HTTP."""

import os
import secrets
import socket
from collections.abc import Mapping
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from ...utils.errors import PartError
from ...utils.options import NumberFormat
from ..arguments import import_extra, require_types

if TYPE_CHECKING:
    import torch
    from mmpretrain.models import ImageClassifier

    from ..exporting.export import Export


def load_model(
    checkpoint: str | Path, device: "str | torch.device" = "cpu", with_parts: bool = False, fold: bool = False
) -> "ImageClassifier":
    """An `ImageClassifier` in eval mode: `model(normalised_batch)` gives logits, and `model.card` describes it.

    Args:
        checkpoint: A `model.pth`, a run's `epoch_N.pth`, or what `fit` returns. A `model.onnx` gives a model that
            is only for `predict`, and imports no torch.
        with_parts: Also load what finds parts, as `model.head.parts.find(feature_map)`.
        fold: Fold BatchNorm into the backbone's convolutions. It is faster, and for inference only.
    """
    from ..recognizers.exported import ExportedModel, is_an_export

    checkpoint = getattr(checkpoint, "checkpoint", checkpoint)
    require_types(load_model, checkpoint=checkpoint)
    if is_an_export(checkpoint):
        exported = ExportedModel(checkpoint)
        if with_parts or str(device) != "cpu":
            exported.refuse("with_parts" if with_parts else f"device={device}", "it only predicts, on the CPU")
        return exported
    from ..recognizers.loading import load_network

    return load_network(checkpoint, device, with_parts, fold)


def export(
    checkpoint: str | Path,
    out: str | Path,
    int8: bool = False,
    data_root: str | Path | None = None,
    unknown_below: float | None = None,
) -> "Export":
    """Export a model to ONNX, with its class names, preprocessing and temperature.

    Args:
        checkpoint: A model.pth.
        out: The .onnx file to write.
        int8: Make it smaller and faster. Its labels and its precision are then measured on your photographs.
        data_root: Those photographs, if they have moved. For a model from names alone, any folder of photographs.
        unknown_below: The familiarity under which the answer is "unknown". The default is the model's.
    """
    for name in "onnx", "onnxscript", "onnxruntime":
        import_extra(name, "export")
    from ..exporting.export import export_onnx
    from ..own_files import require_ours_or_absent
    from ..recognizers.loading import recognizer_for

    require_types(export, out=out, data_root=data_root)
    if Path(out).suffix.lower() != ".onnx":
        raise PartError(f"The output must end in .onnx, not be {out}.")
    if data_root and not int8:
        raise PartError("--data-root is for checking --int8.")
    require_ours_or_absent(Path(out), "an export")
    return export_onnx(recognizer_for(checkpoint, "cpu", dtype="float32"), Path(out), int8, data_root, unknown_below)


def serve(
    model: str | Path,
    data_root: str | Path | None = None,
    new: str | Path | None = None,
    port: int = 8000,
    host: str = "127.0.0.1",
    token: str | None = None,
    device: str | None = None,
    reading: Mapping[str, Any] | None = None,
    taxonomy: str | Path | None = None,
    dtype: NumberFormat | None = None,
) -> None:
    """Try, review and label photographs in a browser, and answer POST /predict, until interrupted.

    Args:
        model: A model.pth.
        data_root: The model's photographs, to review their labels and to update it. A model from names alone keeps its
            labels there.
        new: A folder of photographs to label.
        port: The port to listen on, or 0 for any that is free.
        host: The address to listen on. Any but this machine's own needs a token.
        token: The default is PART_MM_TOKEN, or a new one, which is printed.
        device: Such as cpu or cuda:0. The default is a GPU if there is one.
        reading: How the data are read, such as `layout`. See docs/layouts.md.
        taxonomy: A table of each class with its wider ranks, such as genus and family, or none. The default is the
            model's own.
        dtype: The number format. The default is the fastest that the device has, and float32 is exact.
    """
    for name in "uvicorn", "fastapi", "python_multipart":
        import_extra(name, "serve")
    from ..server.app import make_app
    from ..server.jobs import STOPPING, StoppableServer, stoppable
    from ..server.session import ReviewSession

    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server((address[0], port), family=family)
    except (OSError, OverflowError) as error:
        raise PartError(f"Cannot listen on {host} port {port}: {error}. Choose another --port.") from None
    with listener, stoppable():
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        token = token or os.environ.get("PART_MM_TOKEN")
        if not token and not ip_address(address[0]).is_loopback:
            token = secrets.token_urlsafe(24)
        session = ReviewSession(Path(model), data_root, new, device, reading, taxonomy, dtype)
        if session.log and not data_root:
            print(f"Your decisions are kept in {session.log.file}. Keep its folder.")
        if session.newer:
            print(f"Note: you kept a newer model, {session.newer.checkpoint}. The page offers it.")
        if session.update:
            print("Note: a finished update waits in the Update tab, to be kept or discarded.")
        shown = f"[{host}]" if ":" in host else host
        if ip_address(address[0]).is_unspecified:
            shown = socket.gethostname()
        query = f"?token={quote(token)}" if token else ""
        print(f"Open http://{shown}:{listener.getsockname()[1]}/{query}  Ctrl-C stops it.", flush=True)
        StoppableServer(make_app(session, token or None)).run([listener])
    was_updating = session.update is not None and session.update.error == STOPPING
    print("Stopped. Every decision is saved" + (", and the unfinished update is dropped." if was_updating else "."))
