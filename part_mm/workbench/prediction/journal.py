"""Keeps the answers of a long `predict` as they come, so that the same command goes on after a stop.

It is a file of JSON lines beside the table: first the run's settings, and then a line for each photograph.
"""

import base64
import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ...photos.boxes import Box, file_of
from ...utils.errors import PartError, counted
from ...utils.files import locked, stamp
from ...utils.versions import JOURNAL_FORMAT
from .answer import Prediction
from .inputs import Input
from .sorting import Candidate


class _Line(NamedTuple):
    offset: int
    stamp: list[Any] | None  # None: it had an error, and is tried again


def journal_path(out: Path) -> Path:
    return out.with_name(f"{out.name}.unfinished")


def sole_writer(out: Path) -> AbstractContextManager[None]:
    """Keep a second run with this --out away."""
    out.parent.mkdir(parents=True, exist_ok=True)
    refusal = f"Another run is writing {out}. Wait for it, or choose another --out."
    return locked(out.with_name(f".{out.name}.lock"), refusal)


def stamp_of(path: str) -> list[int] | None:
    """As much of the file's stamp as outlives unplugging its disk."""
    found = stamp(file_of(path))
    return [found.size, found.modified] if found else None


def input_stamp(photograph: Input) -> list[Any] | None:
    """It changes with the file, and with its boxes."""
    of_file = stamp_of(str(photograph.source))
    if of_file is None or photograph.error:
        return None
    if photograph.detections is None:
        return of_file
    return [*of_file, hashlib.sha256(ascii(photograph.detections).encode()).hexdigest()[:16]]


def _as_it_was(setting: str, value: object) -> str:
    name = setting.replace("_", " ")
    return f"{name} (it was {value})" if type(value) in (str, int, float) else name


class Journal:
    def __init__(self, file: BinaryIO, settings: Mapping[str, Any]) -> None:
        """`file` is open for appending and reading."""
        self.file = file
        self.lines: dict[str, _Line] = {}  # by the photograph's absolute path, however the user spelt it
        header = json.loads(json.dumps(JOURNAL_FORMAT.stamped(settings)))
        earlier = self._read()
        changed = [_as_it_was(name, earlier.get(name)) for name in settings if earlier.get(name) != header[name]]
        if self.answered and changed:
            raise PartError(
                f"{file.name} holds {counted(len(self.answered), 'photograph')} of an unfinished run that differs in: "
                f"{', '.join(changed)}. Repeat that command to finish it, choose another --out, or delete that file."
            )
        if not self.answered:
            self.lines.clear()
            file.truncate(0)
            self._append(header)

    @property
    def answered(self) -> list[str]:
        return [path for path, line in self.lines.items() if line.stamp]

    def _read(self) -> dict[str, Any]:
        """Returns the settings. A line that a kill has torn is cut off."""
        self.file.seek(0)
        settings: dict[str, Any] = {}
        offset = 0
        for line in self.file:
            try:
                content = json.loads(line) if line.endswith(b"\n") else None
            except ValueError:
                content = None
            if content is None:
                break
            if offset == 0:
                settings = content
                JOURNAL_FORMAT.require_known(settings["format_version"], self.file.name)
            else:
                self.lines[os.path.abspath(content["path"])] = _Line(offset, content["stamp"])
            offset += len(line)
        self.file.truncate(offset)
        if settings.get("format_version") == 2 and settings["precision"]:  # Its rows may be accepted though in doubt.
            self.lines.clear()
        return self._from_format_1(settings) if settings.get("format_version") == 1 else settings

    def _from_format_1(self, settings: dict[str, Any]) -> dict[str, Any]:
        # Such rows may be too sure, have another file's boxes, or be in an unknown number format.
        if settings["checklist"] or settings["precision"] or settings["boxes"] or settings["dtype"] == "auto":
            self.lines.clear()
        return settings | dict(inputs=[absolute for _, absolute in settings["inputs"]], to_label=False)

    def _append(self, content: Mapping[str, Any]) -> int:
        offset = self.file.seek(0, os.SEEK_END)
        self.file.write(json.dumps(content).encode() + b"\n")
        self.file.flush()
        return offset

    def has(self, path: str, stamp: list[Any] | None) -> bool:
        line = self.lines.get(os.path.abspath(path))
        return line is not None and stamp is not None and line.stamp == stamp

    def add(
        self, path: str, stamp: list[Any] | None, predictions: list[Prediction], candidates: list[Candidate]
    ) -> None:
        """`candidates` are for --to-label: one for each prediction that has a score."""
        path = os.path.abspath(path)
        if any(prediction.error for prediction in predictions):
            stamp = None
        content = dict(path=path, stamp=stamp, rows=[asdict(row) for row in predictions])
        if candidates:
            content["candidates"] = [(two, base64.b64encode(vector.tobytes()).decode()) for two, vector in candidates]
        self.lines[path] = _Line(self._append(content), stamp)

    def _line_of(self, path: str) -> dict[str, Any]:
        self.file.seek(self.lines[os.path.abspath(path)].offset)
        return json.loads(self.file.readline())

    def predictions_of(self, path: str) -> list[Prediction]:
        predictions = [Prediction(**row | {"path": path, "copied_to": None}) for row in self._line_of(path)["rows"]]
        for prediction in predictions:  # JSON has no tuples.
            prediction.top = [(name, score) for name, score in prediction.top]
            prediction.box = Box(*prediction.box) if prediction.box else None
            prediction.best_guess = prediction.top[0][0] if prediction.top else None  # Format 1 lacks it.
        return predictions

    def candidates_of(self, path: str) -> list[Candidate]:
        stored = self._line_of(path).get("candidates", ())
        return [Candidate(two, np.frombuffer(base64.b64decode(vector), np.float32)) for two, vector in stored]
