"""YOLO's text files, and the data.yaml or the list that names their classes."""

import re
from itertools import combinations
from pathlib import Path
from typing import Any

from ....photos.files import relative
from ....utils.errors import PartError, flag
from ....utils.text import decode_text
from ...tables.detections import FRACTIONS, Detection
from ...tables.json_tables import load_json
from ..name_files import read_yaml
from .records import BoxFile, naming

_YOLO_LINE = re.compile(r"\d+(\s+[-+.\deE]+){4,}")
_NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "labels.txt")


def is_yolo_text(path: Path) -> bool:
    """A text file that is empty, or starts with a class's number and a box."""
    if path.suffix.lower() != ".txt":
        return False
    lines = decode_text(path)[0].split("\n", 50)
    first = next((line.strip() for line in lines if line.strip()), None)
    return first is None or _YOLO_LINE.fullmatch(first) is not None


def read_yolo(folder: Path, files: list[Path], finds_names: bool = True) -> BoxFile:
    """A file for each photograph. Its lines hold a class and then, in fractions, a box or an outline."""
    if not files:
        raise PartError(f"{folder} holds no text files with YOLO's boxes.")
    places = [folder, *folder.absolute().parents[:2]]
    if any("kpt_shape" in settings_in(place) for place in places[:2]):  # They look just like outlines.
        raise PartError(f"{folder} holds YOLO's keypoints, which cannot be read. Export it with boxes.")
    names = next(filter(None, map(_names_in, places)), {}) if finds_names else {}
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
    is_an_outline = len(values) >= 6 and len(values) % 2 == 0
    if not (is_an_outline or len(values) in (4, 5)) or not all(-0.1 <= value <= 1.1 for value in values):
        raise PartError(
            f"{place}: {line.strip()[:80]!r} is not a class's number and then, from 0 to 1, an outline's points or a "
            "box's centre, size and perhaps confidence. Keypoints and track numbers cannot be read."
        )
    if names and number not in names:
        raise PartError(f"{place}: the class {number} has no name. The list of names has {len(names)}.")
    name = names.get(number, first)
    if is_an_outline:
        xs, ys = values[0::2], values[1::2]
        return Detection(min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys), FRACTIONS, name)
    x, y, width, height = values[:4]
    confidence = values[4] if len(values) == 5 else None
    return Detection(x - width / 2, y - height / 2, width, height, FRACTIONS, name, confidence)


def settings_in(folder: Path) -> dict[str, Any]:
    """Of the folder's data.yaml, which is known by its `names`."""
    for file in sorted(folder.glob("*.y*ml")):
        settings = read_yaml(file)
        if isinstance(settings, dict) and isinstance(settings.get("names"), list | dict):
            return {**settings, "file": file}
    return {}


def _names_in(folder: Path) -> dict[int, str]:
    """By number. Label Studio writes a list and a notes.json, which may number the classes differently."""
    by_file: dict[Path, dict[int, str]] = {}
    if settings := settings_in(folder):
        numbered = enumerate(settings["names"]) if isinstance(settings["names"], list) else settings["names"].items()
        by_file[settings["file"]] = {int(number): str(name) for number, name in numbered}
    for file in (folder / name for name in _NAME_LISTS):
        if file.is_file() and not is_yolo_text(file):
            by_file[file] = dict(enumerate(map(str.strip, decode_text(file)[0].strip().splitlines())))
    notes = folder / "notes.json"
    if notes.is_file() and '"categories"' in (text := decode_text(notes)[0]):
        with naming(notes, "its categories"):
            by_file[notes] = {int(each["id"]): str(each["name"]) for each in load_json(notes, text)["categories"]}
    for (first, names), (second, others) in combinations(by_file.items(), 2):
        for number in sorted(names.keys() & others.keys()):
            if names[number] != others[number]:
                raise PartError(
                    f"The class {number} is {names[number]!r} in {first}, and {others[number]!r} in {second.name}. "
                    f"Look at one of its boxes, and then choose with {flag('names', first)} or "
                    f"{flag('names', second)}, or delete the wrong file."
                )
    return next(iter(by_file.values()), {})
