"""The paired interval of tools/run_table.py, for the scripts in this folder."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tools"))
from paper_tables.paired import paired_difference

__all__ = ["paired_difference"]
