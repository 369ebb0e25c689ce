"""The group sampler: batches of so many classes x so many images, on any number of processes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from mmpretrain.registry import DATA_SAMPLERS

from ..compat.seeding import SeededIndex
from ..errors import PartError


def check_batch(batch_size: int, images_per_class: int | None) -> None:
    group = images_per_class or 1
    if batch_size < 2:
        raise PartError(
            f"A batch of {batch_size} is too small for BatchNorm. The nearest that fits is {max(2, group)}."
        )
    if group < 1 or batch_size % group:
        nearest = max(1, round(batch_size / group)) * group
        raise PartError(
            f"A batch of {batch_size} does not divide into groups of {group} images of a class. "
            f"The nearest that does is {nearest}."
        )


def steps_per_epoch(labels: np.ndarray, global_batch: int, images_per_class: int | None) -> int:
    group = images_per_class or 1
    counts = np.unique(labels, return_counts=True)[1]
    return max(1, int(np.maximum(counts // group, 1).sum()) * group // global_batch)


@DATA_SAMPLERS.register_module()
class GroupBatchSampler:
    """Cuts each class into groups, forms global batches of groups, and deals whole groups to the processes.

    What is left over, of a class or of the last batch, changes every epoch. A class smaller than a group
    repeats its images. The batches depend on the global batch size, not on the number of processes.

    Args:
        sampler: A `DefaultSampler`, for its data set, seed, epoch and rank.
        batch_size: The images for this process.
        images_per_class: The size of a group, or None for a plain shuffle.
    """

    def __init__(self, sampler: Any, batch_size: int, images_per_class: int | None = 4) -> None:
        check_batch(batch_size, images_per_class)
        self.sampler, self.batch_size, self.images_per_class = sampler, batch_size, images_per_class
        self.global_batch = batch_size * sampler.world_size
        labels = np.asarray(sampler.dataset.get_gt_labels())
        self.steps = steps_per_epoch(labels, self.global_batch, images_per_class)
        order = labels.argsort(kind="stable")
        self.members = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[list[SeededIndex]]:
        random = np.random.default_rng([self.sampler.seed, self.sampler.epoch])
        if self.images_per_class:
            batches = self._grouped(random, self.images_per_class)
        else:
            batches = np.resize(random.permutation(np.concatenate(self.members)), (self.steps, self.global_batch))
        seeds = random.integers(2**32, size=batches.shape)
        share = slice(self.sampler.rank * self.batch_size, (self.sampler.rank + 1) * self.batch_size)
        for indices, draws in zip(batches[:, share].tolist(), seeds[:, share].tolist(), strict=True):
            batch = [SeededIndex(index) for index in indices]
            for index, seed in zip(batch, draws, strict=True):
                index.seed = seed
            yield batch

    def _grouped(self, random: np.random.Generator, size: int) -> np.ndarray:  # (steps, global batch)
        classes = [random.permutation(self.members[c]) for c in random.permutation(len(self.members))]
        cut = [np.resize(images, (max(1, len(images) // size), size)) for images in classes]
        groups, owners = np.concatenate(cut), np.repeat(np.arange(len(cut)), [len(c) for c in cut])
        # The groups, class by class, fill a table with a row for each step, one column after another.
        wanted = self.steps * self.global_batch // size
        columns = np.sort(np.resize(random.permutation(len(groups)), wanted)).reshape(-1, self.steps)
        table = np.empty_like(columns)
        for c, column in enumerate(columns):
            rows = random.permutation(self.steps)
            if c:  # A class that runs on from the last column takes the steps that lack it first.
                rows = rows[np.argsort(owners[table[c - 1, rows]] == owners[column[0]], kind="stable")]
            table[c, rows] = column
        return groups[random.permuted(table.T, axis=1)].reshape(self.steps, -1)
