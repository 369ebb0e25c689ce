"""mmengine 0.10 does not restore the random state when it resumes."""

from typing import Any

import numpy as np
from mmengine.hooks import Hook
from mmengine.runner import set_random_seed
from mmpretrain.registry import HOOKS

from ...compat.runner import ranks_share_a_seed


@HOOKS.register_module()
class ReseedHook(Hook):
    """Starts each epoch from (seed, epoch, rank), so that a resumed run goes on as an unbroken one would."""

    priority = "HIGHEST"

    def before_train_epoch(self, runner: Any) -> None:
        sampler = getattr(runner.train_dataloader.batch_sampler, "sampler", None)
        if hasattr(sampler, "seed") and ranks_share_a_seed(runner):
            sampler.seed = runner.seed  # type: ignore[union-attr]  # On resume, it is the checkpoint's.
        self._reseed(runner, 0)

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        if batch_idx == 0:  # Again, since starting workers draws a number and reusing them does not.
            self._reseed(runner, 1)

    def _reseed(self, runner: Any, stage: int) -> None:
        seeds = np.random.SeedSequence([runner.seed, runner.epoch, runner.rank, stage])
        set_random_seed(int(seeds.generate_state(1)[0]))
