"""YOLO's text files, and the data.yaml or the list that names their classes."""

import re
from pathlib import Path
from typing import Any

from ....photos.boxes import FRACTIONS, Detection
from ....photos.files import relative
from ....utils.errors import PartError
from ....utils.text import decode_text
from .records import BoxFile

_YOLO_LINE = re.compile(r"\d+(\s+[-+.\deE]+){4,}")
_NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "labels.txt")


def is_yolo_text(path: Path) -> bool:
    """A text file that is empty, or starts with a class's number and a box."""
    if path.suffix.lower() != ".txt":
        return False
    lines = decode_text(path)[0].split("\n", 50)
    first = next((line.strip() for line in lines if line.strip()), None)
    return first is None or _YOLO_LINE.fullmatch(first) is not None


def read_yolo(folder: Path, files: list[Path]) -> BoxFile:
    """A file for each photograph. Its lines hold a class, the centre and the size in fractions, and a confidence."""
    if not files:
        raise PartError(f"{folder} holds no text files with YOLO's boxes.")
    names = _yolo_names(folder)
    detections = {}
    for file in files:
        lines = enumerate(decode_text(file)[0].splitlines(), 1)
        name = relative(file.with_suffix(""), folder)
        detections[name] = [_yolo_line(line, names, f"{file}, line {number}") for number, line in lines if line.strip()]
    return BoxFile(folder, "YOLO's text files", detections, lists_every_photograph=False, names_lack_extensions=True)


def _yolo_line(line: str, names: dict[int, str], place: str) -> Detection:
    first, *rest = line.split()
    try:
        number, values = int(first), [float(word) for word in rest]
    except ValueError:
        values = []
    if len(values) not in (4, 5) or not all(-0.1 <= value <= 1.1 for value in values):
        raise PartError(
            f"{place}: {line.strip()[:80]!r} is not a class's number, a box's centre and size from 0 to 1, and perhaps "
            "a confidence. Outlines, keypoints and track numbers cannot be read."
        )
    if names and number not in names:
        raise PartError(f"{place}: the class {number} has no name. The list of names has {len(names)}.")
    x, y, width, height = values[:4]
    confidence = values[4] if len(values) == 5 else None
    return Detection(x - width / 2, y - height / 2, width, height, FRACTIONS, names.get(number, first), confidence)


def settings_in(folder: Path) -> dict[str, Any]:
    """Of the folder's data.yaml, which is known by its `names`."""
    import yaml

    for file in sorted(folder.glob("*.y*ml")):
        try:
            settings = yaml.safe_load(decode_text(file)[0])
        except yaml.YAMLError as error:
            raise PartError(f"{file} may name YOLO's classes, and is not valid YAML: {error}") from None
        if isinstance(settings, dict) and isinstance(settings.get("names"), list | dict):
            return settings
    return {}


def _yolo_names(folder: Path) -> dict[int, str]:
    """From the data.yaml or the list of classes that lies in the folder, or up to two above it."""
    for place in [folder, *folder.absolute().parents[:2]]:
        if names := settings_in(place).get("names"):
            numbered = enumerate(names) if isinstance(names, list) else names.items()
            return {int(number): str(name) for number, name in numbered}
        for file in (place / name for name in _NAME_LISTS):
            if file.is_file() and not is_yolo_text(file):
                lines = decode_text(file)[0].strip().splitlines()
                return dict(enumerate(line.strip() for line in lines))
    return {}
