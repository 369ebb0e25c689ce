"""Metrics, and the error report."""

from .calibration import Calibration
from .part_quality import PartQuality

__all__ = ["Calibration", "PartQuality"]
