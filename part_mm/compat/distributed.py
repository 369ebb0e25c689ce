"""The same launch with and without GPUs.

mmengine 0.10's launchers call CUDA whatever the backend, and NCCL ends a job whose processes wait ten minutes.
"""

import multiprocessing
import os
import warnings
from collections.abc import Callable, Mapping
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

import torch
from mmengine.dist import get_rank, get_world_size, init_dist, is_distributed, is_main_process

from ..utils.errors import PartError

T = TypeVar("T")


def start_processes(launcher: str, dist_cfg: Mapping[str, Any], device: torch.device) -> None:
    """Join the process group before the Runner would."""
    if launcher == "none":
        return
    if launcher == "pytorch" and "RANK" not in os.environ:
        raise PartError("--launcher pytorch needs torchrun. Use tools/dist_train.sh or tools/dist_test.sh.")
    # Every healthy launch would print these, from each process. Both come of what mmengine itself does.
    warnings.filterwarnings("ignore", "Setting (OMP|MKL)_NUM_THREADS", UserWarning)
    warnings.filterwarnings("ignore", "`broadcast_buffers` is deprecated", FutureWarning)
    if device.type == "cuda":
        if device.index is not None:
            raise PartError("Each process takes a GPU of its own. Choose them with CUDA_VISIBLE_DEVICES, not --device.")
        if int(os.environ.get("LOCAL_WORLD_SIZE", 1)) > torch.cuda.device_count():
            raise PartError(f"There are more processes than GPUs ({torch.cuda.device_count()}) on this machine.")
        if not is_distributed():
            # It would leave the start method at "spawn", and the runner would warn as it sets the config's.
            start_method = multiprocessing.get_start_method(allow_none=True)
            init_dist(launcher, **dist_cfg)
            multiprocessing.set_start_method(start_method, force=True)
        return
    if launcher == "slurm":
        for ours, theirs in ("RANK", "PROCID"), ("WORLD_SIZE", "NTASKS"), ("LOCAL_RANK", "LOCALID"):
            os.environ[ours] = os.environ[f"SLURM_{theirs}"]
        os.environ.setdefault("MASTER_PORT", "29500")
    if not {"RANK", "MASTER_ADDR"} <= os.environ.keys():
        raise PartError(f"Without a GPU, --launcher {launcher} needs RANK, WORLD_SIZE and MASTER_ADDR to be set.")
    if not is_distributed():
        torch.distributed.init_process_group("gloo", timeout=timedelta(seconds=dist_cfg.get("timeout", 1800)))


def set_launcher(cfg: Any, launcher: str, device: torch.device) -> None:
    """Several processes without GPUs need our wrapper. A run's saved config may name it, and now run elsewhere."""
    cfg.launcher = launcher
    if (cfg.get("model_wrapper_cfg") or {}).get("type") == "CpuDataParallel":
        cfg.sync_bn = "torch" if cfg.pop("model_wrapper_cfg").sync_bn else None
    if launcher != "none" and device.type == "cpu":
        cfg.model_wrapper_cfg = dict(
            type="CpuDataParallel",
            sync_bn=bool(cfg.get("sync_bn")) or (cfg.get("model_wrapper_cfg") or {}).get("sync_bn", False),
            broadcast_buffers=False,
            find_unused_parameters=cfg.get("find_unused_parameters", False),
        )
        cfg.sync_bn = None


@cache
def _patient_group() -> Any:
    return torch.distributed.new_group(backend="gloo", timeout=timedelta(days=7))


def from_every_process(work: Callable[[], T]) -> list[T]:
    """What `work` gives on each process, however long one takes. A user's mistake on one is raised on all."""
    if get_world_size() == 1:
        return [work()]
    group, results = _patient_group(), [None] * get_world_size()
    try:
        own: Any = work()
    except PartError as error:
        own = PartError(str(error))
    torch.distributed.all_gather_object(results, own, group)
    for result in results:
        if isinstance(result, PartError):
            raise result
    return results  # type: ignore[return-value]


def from_the_first_process(work: Callable[[], T]) -> T:
    """Run `work` on the first process alone, and give every process its result or its error."""
    return from_every_process(lambda: work() if get_rank() == 0 else None)[0]  # type: ignore[return-value]


def once_on_each_machine(work: Callable[[], None]) -> None:
    """For writing to a folder that the machines need not share."""
    is_first = get_world_size() == 1 or os.environ.get("LOCAL_RANK", "0") == "0"
    from_every_process(lambda: work() if is_first else None)


def print_once(message: object) -> None:
    """From the first process alone."""
    if is_main_process():
        print(message, flush=True)
