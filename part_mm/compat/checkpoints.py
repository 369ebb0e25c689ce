"""Checkpoints that open under torch's safe loading, which stays on.

mmengine 0.10.7 pickles HistoryBuffer objects and NumPy scalars, then cannot read them back on torch >= 2.6.
"""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file

from ..utils.errors import PartError, some_of
from ..utils.files import write_bytes
from .hub import load_from_hub


def with_builtin_types(value: Any, tensors: bool = False) -> Any:
    """`value` rebuilt from tensors and built-in types alone or, with `tensors`, from the latter."""
    if isinstance(value, Mapping):
        return {key: with_builtin_types(item, tensors) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(with_builtin_types(item, tensors) for item in value)
    if isinstance(value, np.generic | np.ndarray) or (tensors and torch.is_tensor(value)):
        return value.tolist()
    return str(value) if isinstance(value, Path) else value


def write_checkpoint(checkpoint: Mapping[str, Any], path: Path) -> None:
    # Through memory, because torch reports a full disk as an obscure RuntimeError.
    buffer = io.BytesIO()
    torch.save(with_builtin_types(checkpoint), buffer)
    write_bytes(path, buffer.getbuffer())


class _Ignored:
    """Stands in for a pickled object that we have no use for, and runs none of its code."""

    def __init__(self, *args: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


# What mmengine's training logs name. `getattr` is ignored like the rest: the real one is never admitted.
_LOG_GLOBALS = [
    "mmengine.logging.history_buffer.HistoryBuffer",
    *(f"mmengine.logging.history_buffer.HistoryBuffer.{name}" for name in ("min", "max", "mean", "current")),
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("_reconstruct", "scalar")),
    "numpy.ndarray",
    "numpy.dtype",
    "builtins.getattr",
]


def ignoring_logs() -> Any:
    """A context in which safe loading passes over the training logs in other people's checkpoints."""
    return torch.serialization.safe_globals([(_Ignored, name) for name in _LOG_GLOBALS])


def read_checkpoint(source: str | Path) -> dict[str, Any]:
    """Read a local file, an `hf://` name or a URL onto the CPU."""
    if str(source).startswith("hf://"):
        return load_from_hub(str(source))
    path = Path(source).expanduser()
    remote = str(source).startswith(("http://", "https://"))
    if not remote and not path.is_file():
        raise PartError(f"There is no file {source}.")
    if not remote and _is_damaged(path):
        raise PartError(f"{path} is damaged: its content does not match its checksums. Copy it again.")
    try:
        with ignoring_logs():
            if remote:
                content = torch.hub.load_state_dict_from_url(str(source), map_location="cpu", weights_only=True)
            elif path.suffix == ".safetensors":
                content = load_file(path)
            else:
                content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        raise PartError(
            f"Cannot read {source} ({type(error).__name__}): it is incomplete, is not a checkpoint, "
            "or holds objects that are unsafe to load."
        ) from error
    if not isinstance(content, dict):
        raise PartError(f"{source} holds a {type(content).__name__}, not named weights.")
    return content


def _is_damaged(path: Path) -> bool:
    """torch 2.14 writes a checksum for each tensor, unless it is told not to, and does not check it when it reads."""
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, OSError, NotImplementedError):  # It is of another format, or torch will refuse it.
        return False
    try:
        with archive:
            return any(member.CRC for member in archive.infolist()) and archive.testzip() is not None
    except (EOFError, NotImplementedError):
        return True


def weights_of(checkpoint: Mapping[str, Any]) -> dict[str, torch.Tensor]:
    """The tensors of a checkpoint, less the prefixes that `DistributedDataParallel` and `torch.compile` add."""
    state = checkpoint.get("state_dict", checkpoint)
    tensors = {str(key): item for key, item in state.items() if torch.is_tensor(item)}
    return {key.replace("_orig_mod.", "").removeprefix("module."): item for key, item in tensors.items()}


def require_match(expected: Mapping[str, torch.Tensor], given: Mapping[str, torch.Tensor]) -> None:
    """Raise unless both have the same names and shapes."""
    ours, theirs = (
        {key: tuple(value.shape) for key, value in state.items() if not key.endswith("num_batches_tracked")}
        for state in (expected, given)
    )
    faults = {
        "missing": [key for key in ours if key not in theirs],
        "unexpected": [key for key in theirs if key not in ours],
        "wrong shape": [
            f"{key} is {theirs[key]}, not {shape}" for key, shape in ours.items() if theirs.get(key, shape) != shape
        ],
    }
    found = "; ".join(f"{kind}: {some_of(keys)}" for kind, keys in faults.items() if keys)
    if found:
        raise PartError(f"The weights do not fit this architecture and number of classes ({found}).")
