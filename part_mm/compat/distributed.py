"""The same launch with and without GPUs. mmengine 0.10's launchers call CUDA whatever the backend."""

import os
from datetime import timedelta

import torch
from mmengine.config import Config
from mmengine.dist import init_dist, is_distributed

from ..errors import PartError


def start_processes(cfg: Config) -> None:
    """Join the process group before the Runner would, and set `cfg` for the device."""
    launcher = cfg.get("launcher", "none")
    if launcher == "none":
        return
    dist_cfg = dict(cfg.get("env_cfg", {}).get("dist_cfg", {}))
    if launcher == "pytorch" and "RANK" not in os.environ:
        raise PartError("--launcher pytorch needs torchrun. Use tools/dist_train.sh or tools/dist_test.sh.")
    if torch.cuda.is_available():
        if int(os.environ.get("LOCAL_WORLD_SIZE", 1)) > torch.cuda.device_count():
            raise PartError(f"There are more processes than GPUs ({torch.cuda.device_count()}) on this machine.")
        if not is_distributed():
            init_dist(launcher, **dist_cfg)
        return
    if launcher == "slurm":
        for ours, theirs in ("RANK", "PROCID"), ("WORLD_SIZE", "NTASKS"), ("LOCAL_RANK", "LOCALID"):
            os.environ[ours] = os.environ[f"SLURM_{theirs}"]
        os.environ.setdefault("MASTER_PORT", "29500")
    if not {"RANK", "MASTER_ADDR"} <= os.environ.keys():
        raise PartError(f"Without a GPU, --launcher {launcher} needs RANK, WORLD_SIZE and MASTER_ADDR to be set.")
    if not is_distributed():
        torch.distributed.init_process_group("gloo", timeout=timedelta(seconds=dist_cfg.get("timeout", 1800)))
    cfg.model_wrapper_cfg = dict(type="MMDistributedDataParallel", device_ids=None, broadcast_buffers=False)
    # SyncBN exists for GPUs only, so average the running statistics after each epoch instead.
    cfg.sync_bn = None
    if not any(hook["type"] == "SyncBuffersHook" for hook in cfg.get("custom_hooks") or []):
        cfg.custom_hooks = [*(cfg.get("custom_hooks") or []), dict(type="SyncBuffersHook")]
