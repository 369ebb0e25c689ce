from types import SimpleNamespace

import pytest
import torch

from part_mm.engine.hooks import progress


def speed(monkeypatch, seconds, workers):
    """What the hook makes of steps of 16 images that take those times."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    loader = SimpleNamespace(batch_size=16, num_workers=workers, prefetch_factor=2 if workers else None)
    runner = SimpleNamespace(train_dataloader=loader, world_size=1, max_iters=len(seconds), iter=0)
    hook = progress.ProgressHook(shown=False)
    hook.before_train(runner)
    hook.before_train_epoch(runner)
    for step, duration in enumerate(seconds):
        clock.now += duration
        hook.after_train_iter(runner, step, outputs={"loss": torch.zeros(())})
    return hook.images_per_second(runner)


def test_the_speed_counts_the_waits_for_the_loader_and_not_the_start(monkeypatch):
    start = [9.0] + [0.04] * 8  # The workers have filled their queues during the first step.
    bursts = [0.38, 0.04, 0.04, 0.04] * 10  # Four workers give four batches in half a second.
    assert speed(monkeypatch, start + bursts, workers=4) == pytest.approx(4 * 16 / 0.5)


@pytest.mark.parametrize(("seconds", "workers"), [([2.0], 0), ([9.0, 2.0], 8), ([9.0, 1.0, 3.0], 0)])
def test_a_short_run_has_a_speed(monkeypatch, seconds, workers):
    assert speed(monkeypatch, seconds, workers) == 8
