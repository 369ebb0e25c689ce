"""The group sampler: batches of so many classes x so many images, on any number of processes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from mmengine.dataset import DefaultSampler
from mmpretrain.registry import DATA_SAMPLERS
from torch.utils.data import Sampler

from ..compat.seeding import SeededIndex
from ..utils.errors import PartError

CLASSES_IN_A_BATCH = 4  # the paper's. BatchNorm takes away what a batch shares, so fewer learn less, and one nothing.


def check_batch(batch_size: int, images_per_class: int | None) -> None:
    """Refuse a global batch that cannot learn, or cannot be made of groups."""
    group = images_per_class or 1
    if batch_size < 3:
        raise PartError(f"A batch of {batch_size} is too small for BatchNorm. The nearest that fits is 4.")
    if group < 1 or batch_size % group:
        nearest = max(1, round(batch_size / group)) * group
        raise PartError(
            f"A batch of {batch_size} does not divide into groups of {group} images of a class. "
            f"The nearest that does is {nearest}."
        )


def group_that_learns(batch_size: int, images_per_class: int | None) -> int | None:
    """The largest group up to `images_per_class` that leaves the batch enough classes. None is a plain shuffle."""
    if images_per_class is None or batch_size >= CLASSES_IN_A_BATCH * images_per_class:
        return images_per_class
    return next((g for g in range(batch_size // CLASSES_IN_A_BATCH, 1, -1) if batch_size % g == 0), None)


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
        sampler: A `DefaultSampler` gives its data set, seed, epoch and rank. Any other, such as
            `RepeatAugSampler`, also chooses each process's images, which are then grouped.
        batch_size: The images for this process.
        images_per_class: The size of a group, or None for a plain shuffle.
    """

    def __init__(self, sampler: Any, batch_size: int, images_per_class: int | None = 4) -> None:
        check_batch(batch_size * sampler.world_size, images_per_class)
        if batch_size % (images_per_class or 1):  # Each process takes whole groups.
            check_batch(batch_size, images_per_class)
        self.sampler, self.batch_size, self.images_per_class = sampler, batch_size, images_per_class
        self.global_batch = batch_size * sampler.world_size
        self.labels = _labels(sampler.dataset)
        is_plain_shuffle = type(sampler) is DefaultSampler and vars(sampler)["shuffle"]
        self.draws_its_own = isinstance(sampler, Sampler) and not is_plain_shuffle
        if self.draws_its_own:
            self.steps = max(1, len(sampler) // batch_size)
        else:
            self.steps = steps_per_epoch(self.labels, self.global_batch, images_per_class)

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[list[SeededIndex]]:
        key = [self.sampler.seed, getattr(self.sampler, "epoch", 0)]
        if self.draws_its_own:
            random, share = np.random.default_rng([*key, self.sampler.rank]), slice(None)
            drawn = np.fromiter(self.sampler, int, len(self.sampler))
            batches = np.resize(drawn, (self.steps, self.batch_size))
            if self.images_per_class:
                members = self._by_class(drawn)
                classes = [members[c] for c in random.permutation(len(members))]
                batches = self._grouped(random, classes, self.images_per_class, self.batch_size)
        else:
            random, members = np.random.default_rng(key), self._by_class(np.arange(len(self.labels)))
            share = slice(self.sampler.rank * self.batch_size, (self.sampler.rank + 1) * self.batch_size)
            if self.images_per_class:
                classes = [random.permutation(members[c]) for c in random.permutation(len(members))]
                batches = self._grouped(random, classes, self.images_per_class, self.global_batch)
            else:
                batches = np.resize(random.permutation(np.concatenate(members)), (self.steps, self.global_batch))
        seeds = np.asarray(random.integers(2**32, size=batches.shape))
        for indices, draws in zip(batches[:, share].tolist(), seeds[:, share].tolist(), strict=True):
            batch = [SeededIndex(index) for index in indices]
            for index, seed in zip(batch, draws, strict=True):
                index.seed = seed
            yield batch

    def _by_class(self, indices: np.ndarray) -> list[np.ndarray]:
        ordered = indices[self.labels[indices].argsort(kind="stable")]
        return np.split(ordered, np.flatnonzero(np.diff(self.labels[ordered])) + 1)

    def _grouped(self, random: np.random.Generator, classes: list[np.ndarray], size: int, batch: int) -> np.ndarray:
        """(steps,batch), from each class's images in the order in which they are cut into groups."""
        cut = [np.resize(images, (max(1, len(images) // size), size)) for images in classes]
        groups, owners = np.concatenate(cut), np.repeat(np.arange(len(cut)), [len(c) for c in cut])
        # The groups, class by class, fill a table with a row for each step, one column after another.
        wanted = self.steps * batch // size
        columns = np.sort(np.resize(random.permutation(len(groups)), wanted)).reshape(-1, self.steps)
        table = np.empty_like(columns)
        for c, column in enumerate(columns):
            rows = random.permutation(self.steps)
            if c:  # A class that runs on from the last column takes the steps that lack it first.
                rows = rows[np.argsort(owners[table[c - 1, rows]] == owners[column[0]], kind="stable")]
            table[c, rows] = column
        return groups[random.permuted(table.T, axis=1)].reshape(self.steps, -1)


def _labels(dataset: Any) -> np.ndarray:
    if hasattr(dataset, "get_gt_labels"):
        return np.asarray(dataset.get_gt_labels())
    return np.array([dataset.get_data_info(i)["gt_label"] for i in range(len(dataset))])  # a wrapper
