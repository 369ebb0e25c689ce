"""Checkpoints that survive a kill, a full disk and a move of the work directory.

mmengine 0.10.7 deletes the old checkpoint before writing the new one, writes in place, records the last
one by absolute path, and resumes the old schedule even when the config has another. With no checkpoint to resume, it
starts afresh over a finished run.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from mmengine.fileio import LocalBackend, register_backend
from mmengine.hooks import CheckpointHook
from mmpretrain import registry
from mmpretrain.registry import HOOKS

from ...compat.autocast import AutocastOptimWrapper
from ...compat.checkpoints import with_builtin_types
from ...compat.distributed import from_the_first_process
from ...compat.runner import asked_to_resume, keep_loaded_weights, resumes_from_latest
from ...formats.migrations import merge_optimizer_groups
from ...utils.errors import PartError, some_of
from ...utils.files import write_bytes
from ...utils.nested import flattened
from ...utils.user_code import module_files, named_modules, short_digest


@register_backend("part_mm_atomic", force=True)
class AtomicBackend(LocalBackend):
    def __init__(self) -> None:
        self.to_remove: list[str] = []

    def put(self, obj: bytes, filepath: str | Path) -> None:
        write_bytes(Path(filepath), obj)

    def remove(self, filepath: str | Path) -> None:
        self.to_remove.append(str(filepath))


def latest_checkpoint(work_dir: Path) -> Path | None:
    """The checkpoint to resume from. Any that exists is whole, since each is written under another name."""
    pointer = work_dir / "last_checkpoint"
    if pointer.is_file() and (named := Path(os.fsdecode(pointer.read_bytes()).strip())).name:
        if (work_dir / named.name).is_file():
            return work_dir / named.name
        # Elsewhere only with the hook's `out_dir`: a copy of a run must not resume from the original.
        if named.is_file() and not named.with_name("last_checkpoint").exists():
            return named
    saved = [*work_dir.glob("epoch_*.pth"), *work_dir.glob("iter_*.pth")]
    return max(saved, key=os.path.getmtime, default=None)


def require_resumable(work_dir: Path) -> Path | None:
    """The latest checkpoint, or None where a fresh start would replace nothing."""
    latest = latest_checkpoint(work_dir)
    if latest is None and (work_dir / "model.pth").exists():
        raise PartError(
            f"{work_dir} holds a finished model.pth, but no epoch_N.pth to resume from, so it is left as it is. "
            f"To train on from it, pass --pretrained {work_dir / 'model.pth'} and another --work-dir."
        )
    return latest


def require_whole_state(checkpoint: Mapping[str, Any], source: object) -> None:
    """`model.pth` and `best_*.pth` lack the optimiser. mmengine would go on without it, and from the first rate."""
    if "message_hub" not in checkpoint or "optimizer" not in checkpoint:
        raise PartError(
            f"{source} holds weights alone, without the optimiser. "
            "Resume from an epoch_N.pth, or pass it as --pretrained."
        )


def _point_at_latest(work_dir: Path) -> None:
    if (latest := require_resumable(work_dir)) is None:
        (work_dir / "last_checkpoint").unlink(missing_ok=True)
    else:
        (work_dir / "last_checkpoint").write_text(str(latest))  # in the encoding that mmengine reads it in


@HOOKS.register_module()
class SafeCheckpointHook(CheckpointHook):
    """`CheckpointHook`, with its arguments, that saves plain types atomically and only while they are finite."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"backend_args": dict(backend="part_mm_atomic"), **kwargs})
        self.user_code: dict[str, str] = {}  # by module, the digest of its file when the run began

    def before_run(self, runner: Any) -> None:
        self.user_code = _user_code(runner.cfg)
        if resumes_from_latest(runner):
            from_the_first_process(lambda: _point_at_latest(Path(runner.work_dir)))

    def before_save_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        if not all(torch.isfinite(tensor).all() for tensor in checkpoint["state_dict"].values()):
            raise PartError("The weights are no longer finite, so they were not saved. Lower the learning rate.")
        checkpoint["message_hub"]["log_scalars"] = {}
        checkpoint["meta"].update(_schedule(runner), user_code=self.user_code)
        checkpoint["meta"]["global_batch"] = (runner.train_dataloader.batch_size or 0) * runner.world_size
        checkpoint.update(with_builtin_types(checkpoint))

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        keep_loaded_weights(runner)
        checkpoint.get("meta", {}).pop("config", None)  # mmengine would run this text as Python
        if hub := checkpoint.get("message_hub"):  # mmengine warns about each scalar that we did not keep
            kept = {*hub["runtime_info"], *hub["log_scalars"]}
            hub["resumed_keys"] = {key: value for key, value in hub["resumed_keys"].items() if key in kept}
        if "optimizer" in checkpoint and _merges_groups(runner):
            merge_optimizer_groups(checkpoint)
        if not asked_to_resume(runner):
            return
        require_whole_state(checkpoint, "That file")
        meta = checkpoint["meta"]
        if edited := [name for name, was in meta.get("user_code", {}).items() if self.user_code.get(name, was) != was]:
            raise PartError(
                f"The checkpoint is of another run: your module {some_of(edited)} has changed since. Restore it to "
                "resume. To go on with the change, start a new run with --pretrained and that checkpoint."
            )
        steps = len(runner.train_dataloader)
        # mmengine compares these as pickles, which differ for equal values, and then warns.
        ours = getattr(runner.train_dataloader.dataset, "metainfo", None)
        if with_builtin_types(meta.get("dataset_meta")) == with_builtin_types(ours):
            meta["dataset_meta"] = ours
        if self.by_epoch and meta["iter"] != meta["epoch"] * steps:
            raise PartError(
                f"The checkpoint took {meta['iter']} steps by epoch {meta['epoch']}, but an epoch now has {steps}. "
                "Resume with the same data and global batch."
            )
        changed = any(meta.get(key, now) != now for key, now in _schedule(runner).items())
        if changed and isinstance(runner.param_schedulers, list):
            runner.logger.info(f"The schedule has changed; going on by the new one, to epoch {runner.max_epochs}")
            _follow_new_schedule(runner, checkpoint)

    def _save_checkpoint_with_step(self, runner: Any, step: int, meta: dict[str, Any]) -> None:
        with self._removing_afterwards():
            super()._save_checkpoint_with_step(runner, step, meta)

    def _save_best_checkpoint(self, runner: Any, metrics: dict[str, float]) -> None:
        if self.save_best:
            with self._removing_afterwards():
                super()._save_best_checkpoint(runner, metrics)

    @contextmanager
    def _removing_afterwards(self) -> Iterator[None]:
        yield
        best = [getattr(self, "best_ckpt_path", None), *getattr(self, "best_ckpt_path_dict", {}).values()]
        while getattr(self.file_backend, "to_remove", None):
            if (path := self.file_backend.to_remove.pop()) not in (self.last_ckpt, *best):
                Path(path).unlink(missing_ok=True)


def _user_code(cfg: Any) -> dict[str, str]:
    """Of the modules that the config names, and of those that registered any type that it uses."""
    settings = flattened(cfg.to_dict())
    types = {value for key, value in settings.items() if key.endswith("type") and isinstance(value, str)}
    registries = [getattr(registry, name) for name in registry.__all__]
    known = [each.module_dict for own in registries for each in (own, own.parent) if each is not None]
    used = [getattr(items[name], "__module__", "") for items in known for name in types & items.keys()]
    return {name: short_digest(path.read_bytes()) for name, path in module_files(named_modules(cfg), used).items()}


def _merges_groups(runner: Any) -> bool:
    """`Runner.resume` may come before the wrapper is built."""
    wrapper = runner.optim_wrapper
    if isinstance(wrapper, dict):
        return wrapper.get("type") in ("AutocastOptimWrapper", AutocastOptimWrapper)
    return isinstance(wrapper, AutocastOptimWrapper)


def _schedule(runner: Any) -> dict[str, Any]:
    """As text, because a config may name its schedulers by their classes."""
    return dict(max_epochs=runner.max_epochs, schedule=repr(with_builtin_types(runner.cfg.get("param_scheduler"))))


def _follow_new_schedule(runner: Any, checkpoint: dict[str, Any]) -> None:
    """Wind the fresh schedulers on to where the run stands, and let their rates replace the saved ones."""
    for scheduler in runner.param_schedulers:
        scheduler.optimizer._global_step = 1  # or it warns that no optimiser step came first
    for step in range(1, checkpoint["meta"]["iter"] + 1):
        for scheduler in runner.param_schedulers:
            if not scheduler.by_epoch or step % len(runner.train_dataloader) == 0:
                scheduler.step()
    checkpoint.pop("param_schedulers", None)
    saved = checkpoint["optimizer"]
    groups = [*saved["param_groups"], *filter(None, [saved.get("base_param_settings")])]
    rates = [group["lr"] for group in runner.optim_wrapper.param_groups]
    for group, rate in zip(groups, rates, strict=True):
        group["lr"] = rate
