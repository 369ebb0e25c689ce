"""Takes this package's requirements from part_mm's own, so that each is listed once."""

import re
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface

MARK = "  # predict"


class Requirements(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        clone = Path(self.root).resolve().parents[1]
        project = (clone / "pyproject.toml").read_text("utf-8")
        lines = (clone / "requirements.txt").read_text("utf-8").splitlines()
        marked = [line.removesuffix(MARK) for line in lines if line.endswith(MARK)]
        # A device often lacks libGL, which the headless build does without.
        headless = [line.replace("opencv-python", "opencv-python-headless") for line in marked]
        metadata["dependencies"] = headless + re.findall(r'"(onnxruntime\b[^"]*)"', project)
        metadata["requires-python"] = re.findall(r'^requires-python = "(.*?)"', project, re.MULTILINE)[0]
