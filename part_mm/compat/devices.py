"""Which device runs the model, said in words.

torch 2.14 from PyPI needs a recent driver and sm_75 or later. With a GPU that is too old or too new, it falls to the
CPU in silence or fails at the first kernel. mmengine 0.10 chooses its device once, on import.
"""

import os
import re
import shutil
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ..utils.errors import PartError
from .patching import replaced

_REMEDY = "Install a torch built for this GPU and driver: https://pytorch.org/get-started/locally/"


def gpu_fault() -> str | None:
    """Why an NVIDIA GPU that is present, and not hidden on purpose, cannot be used."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch's own words on this name no remedy
        if torch.cuda.is_available():
            index = int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count()
            major, minor = torch.cuda.get_device_capability(index)
            if torch.version.hip or _has_kernels(10 * major + minor, torch.cuda.get_arch_list()):
                return None
            return f"torch {torch.__version__} has no kernels for sm_{major}{minor}"
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not _has_nvidia_gpu():
        return None
    return f"torch {torch.__version__} " + ("needs a newer driver" if torch.version.cuda else "is a build without CUDA")


def _has_kernels(gpu: int, built_for: list[str]) -> bool:
    """sm_86 runs on later GPUs of its own generation, compute_86 on any later one, and sm_90a on that one alone."""
    for kind, number, suffix in re.findall(r"(sm|compute)_(\d+)([af]?)", " ".join(built_for)):
        is_its_generation = int(number) // 10 == gpu // 10
        runs_on_later = suffix != "a" and (is_its_generation or (kind, suffix) == ("compute", ""))
        if int(number) == gpu or (int(number) < gpu and runs_on_later):
            return True
    return not built_for


def _has_nvidia_gpu() -> bool:
    return os.path.exists("/dev/nvidiactl") if sys.platform == "linux" else shutil.which("nvidia-smi") is not None


def usable_device(device: str | torch.device | None, mps: bool = False) -> torch.device:
    """The device that was asked for, or a GPU if there is one that works: Apple's too, with `mps`."""
    fault = gpu_fault() if device is None or str(device).startswith("cuda") else None
    if fault and device is not None:
        raise PartError(f"The device {str(device)!r} is not available here: {fault}. {_REMEDY}")
    if fault:
        print(f"Note: the GPU is not used, since {fault}. {_REMEDY}", file=sys.stderr)
    if device is None:
        others = "mps" if mps and torch.backends.mps.is_available() else "cpu"
        return torch.device("cuda" if torch.cuda.is_available() and not fault else others)
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError) as error:
        raise PartError(f"The device {str(device)!r} is not available here. Use cpu.") from error
    return torch.device(device)


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return f"the GPU ({torch.cuda.get_device_name(device)})"
    return {"cpu": "the CPU", "mps": "Apple's GPU (MPS)"}.get(device.type, str(device))


@contextmanager
def running_on(device: torch.device) -> Iterator[None]:
    """Make mmengine build, train and resume on `device`."""
    from mmengine.device import utils

    index = device if device.type == "cuda" and device.index is not None else -1
    with replaced(utils, "DEVICE", device.type), torch.cuda.device(index), exact_float32():
        yield


@contextmanager
def exact_float32() -> Iterator[None]:
    """From Ampere on, cuDNN rounds the inputs of a float32 convolution to TF32's 10 bits, unless it is told not to."""
    with replaced(torch.backends.cudnn.conv, "fp32_precision", "ieee"):  # type: ignore[attr-defined]
        yield
