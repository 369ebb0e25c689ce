import errno
import gc
import multiprocessing
import os
import random
import signal
from pathlib import Path

import pytest
import torch
from mmengine.hooks import Hook
from mmpretrain.registry import HOOKS

from part_mm import PartError, load_model
from tests.helpers import assert_same_weights, quick_train, weights

FAULTS = {}  # (stage, step) -> what happens then


@HOOKS.register_module(force=True)
class FaultHook(Hook):
    def before_train_iter(self, runner, batch_idx, data_batch=None):
        FAULTS.pop(("step", runner.iter), lambda runner: None)(runner)

    def before_val_iter(self, runner, batch_idx, data_batch=None):
        FAULTS.pop(("val", runner.iter), lambda runner: None)(runner)


@pytest.fixture(autouse=True)
def _no_faults():
    FAULTS.clear()


def options(*hooks, **more):
    noisy = {"model.neck.dropout": 0.1, "train_cfg.val_interval": 1}
    return {"custom_hooks": [dict(type="FaultHook"), *hooks], **noisy, **more}


def interrupt(runner):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    "workers",
    [{}, *(pytest.param({"persistent_workers": on}, marks=pytest.mark.slow) for on in (True, False))],
    ids=str,
)
def test_resuming_gives_the_same_weights_with_an_ema(birds, tmp_path, workers):
    loader = {"train_dataloader": {"num_workers": 2, **workers}} if workers else {}
    flags = dict(epochs=4, cfg_options=options(dict(type="EMAHook", momentum=0.3), **loader))
    unbroken = quick_train(birds, tmp_path / "a", **flags)
    FAULTS["step", 7] = interrupt  # An epoch has 3 steps.
    with pytest.raises(KeyboardInterrupt):
        quick_train(birds, tmp_path / "b", **flags)
    resumed = quick_train(birds, (tmp_path / "b").rename(tmp_path / "moved"), resume="auto", **flags)
    assert_same_weights(unbroken.checkpoint, resumed.checkpoint)
    assert_same_weights(unbroken.checkpoint, tmp_path / "a" / "epoch_4.pth", prefix="backbone.")  # the average
    first, second = (load_model(outcome.checkpoint).card for outcome in (unbroken, resumed))
    assert (first.history, first.temperature, first.likely_wrong_labels) == (
        second.history,
        second.temperature,
        second.likely_wrong_labels,
    )


def test_a_finished_run_can_be_lengthened(birds, tmp_path):
    flat = options(param_scheduler=[dict(type="MultiStepLR", milestones=[1, 3], gamma=0.5)])
    unbroken = quick_train(birds, tmp_path / "a", epochs=4, cfg_options=flat)
    quick_train(birds, tmp_path / "b", epochs=2, cfg_options=flat)
    longer = quick_train(birds, tmp_path / "b", epochs=4, resume="auto", cfg_options=flat)
    assert_same_weights(unbroken.checkpoint, longer.checkpoint)


def test_resuming_follows_a_changed_schedule(birds, tmp_path):
    early, late = (options(param_scheduler=[dict(type="MultiStepLR", milestones=[at], gamma=0.5)]) for at in (2, 9))
    unbroken = quick_train(birds, tmp_path / "a", epochs=3, cfg_options=early)
    FAULTS["step", 4] = interrupt
    with pytest.raises(KeyboardInterrupt):
        quick_train(birds, tmp_path / "b", epochs=3, cfg_options=late)
    resumed = quick_train(birds, tmp_path / "b", epochs=3, resume="auto", cfg_options=early)
    assert_same_weights(unbroken.checkpoint, resumed.checkpoint)


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def train_until_killed(birds, work_dir, moment, flags):
    """In a child process. A moment is a step, a validation, or the middle of the nth write of a file."""
    torch.set_num_threads(1)
    gc.freeze()
    stage, count = moment
    FAULTS[moment], write, writes = die, Path.write_bytes, iter(range(99))

    def write_half(path, content):
        if stage == "write" and next(writes) == count:
            die(write(path, content[: len(content) // 2]))
        return write(path, content)

    Path.write_bytes = write_half
    quick_train(birds, work_dir, resume="auto", **flags)


@pytest.mark.slow
def test_ten_kills_end_in_the_weights_of_an_unbroken_run(birds, tmp_path):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["part_mm.registered", "torch._dynamo"])  # so that each start is quick
    flags = dict(epochs=12, cfg_options=options(**{"default_hooks.checkpoint.save_best": "accuracy/top1"}))

    def attempt(name, moment):
        child = context.Process(target=train_until_killed, args=(birds, tmp_path / name, moment, flags))
        child.start()
        child.join(120)
        child.kill()
        return child.exitcode

    assert attempt("unbroken", ("never", 0)) == 0
    draw = random.Random(0)
    for stage in draw.sample(["write"] * 5 + ["step"] * 3 + ["val"] * 2, 10):
        done = 3 * max((int(path.stem[6:]) for path in tmp_path.glob("killed/epoch_*.pth")), default=0)
        count = {"write": draw.randrange(3), "step": done + draw.randrange(5), "val": done + 3}[stage]
        assert attempt("killed", (stage, count)) == -signal.SIGKILL
    assert attempt("killed", ("never", 0)) == 0
    assert_same_weights(tmp_path / "unbroken/model.pth", tmp_path / "killed/model.pth")
    assert all(weights(path) for path in tmp_path.glob("killed/*.pth"))


def test_a_full_disk_leaves_the_last_checkpoint(birds, tmp_path, monkeypatch):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    FAULTS["step", 4] = lambda runner: monkeypatch.setattr(os, "fsync", no_space)
    with pytest.raises(PartError, match=r"epoch_2.pth: No space left on device"):
        quick_train(birds, tmp_path, cfg_options=options())
    assert [path.name for path in tmp_path.glob("*.pth*")] == ["epoch_1.pth"]
    assert weights(tmp_path / "epoch_1.pth")


def test_a_nan_loss_stops_the_run_and_leaves_the_last_checkpoint(birds, tmp_path):
    FAULTS["step", 4] = lambda runner: runner.model.head.fc.weight.data.fill_(torch.nan)
    with pytest.raises(PartError, match="loss became nan at epoch 2, step 2"):
        quick_train(birds, tmp_path, cfg_options=options())
    assert [path.name for path in tmp_path.glob("*.pth")] == ["epoch_1.pth"]
    assert quick_train(birds, tmp_path, resume="auto", cfg_options=options()).top1 is not None


def test_resuming_refuses_what_would_be_another_run(birds, trained, tmp_path):
    with pytest.raises(PartError, match="holds weights alone"):
        quick_train(birds, tmp_path / "a", resume=str(trained.checkpoint))
    with pytest.raises(PartError, match="same data and global batch"):
        quick_train(birds, tmp_path / "b", resume=str(trained.checkpoint.with_name("epoch_4.pth")), batch_size=8)
