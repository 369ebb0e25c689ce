"""Readers for each layout, the group sampler and the transforms."""

from .dataset import FineGrainedDataset
from .sampler import GroupBatchSampler
from .transforms import LoadPhoto, PackPhoto, ResizeCrop, WarpAugment

__all__ = ["FineGrainedDataset", "GroupBatchSampler", "LoadPhoto", "PackPhoto", "ResizeCrop", "WarpAugment"]
