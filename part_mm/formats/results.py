"""`result.json`: how a run scored, photograph by photograph, so that two runs can be compared in pairs."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ..utils.versions import RESULT_FORMAT

RESULT_FILE = "result.json"


@dataclass
class Result:
    top1: float | None
    split: str | None = None
    metrics: dict[str, Any] = field(default_factory=dict)
    correct: str | None = None  # a 1 or a 0 for each scored photograph
    scored: str | None = None  # a digest of those photographs' names and labels, in that order
    device: str | None = None
    images_per_second: float | None = None  # in training, with the loading and less the first steps
    flags: list[str] = field(default_factory=list)  # format 1 has these and `top1` alone

    def save(self, path: Path) -> None:
        RESULT_FORMAT.write(path, asdict(self))

    @classmethod
    def load(cls, path: Path) -> "Result":
        return RESULT_FORMAT.read(path, cls)
