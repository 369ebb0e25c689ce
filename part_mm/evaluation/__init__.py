"""Metrics, and the error report."""

from .calibration import Calibration

__all__ = ["Calibration"]
