"""Hooks, and the steps from a config and flags to a finished run."""

from ..compat.autocast import AutocastOptimWrapper
from ..compat.checkpoint_hook import SafeCheckpointHook
from ..compat.seeding import ReseedHook
from ..compat.visualization import NumberedVisualizationHook
from .guards import GuardHook
from .margins import MarginHook
from .model_file import ModelFileHook
from .part_hooks import PartPictureHook, PartStatisticsHook
from .refit import RefitHook
from .speed import SpeedHook

__all__ = [
    "AutocastOptimWrapper",
    "GuardHook",
    "MarginHook",
    "ModelFileHook",
    "NumberedVisualizationHook",
    "PartPictureHook",
    "PartStatisticsHook",
    "RefitHook",
    "ReseedHook",
    "SafeCheckpointHook",
    "SpeedHook",
]
