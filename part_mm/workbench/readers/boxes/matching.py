"""Gives each photograph its boxes: matches a file's names to the photographs, and passes over unwanted detections."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

from ....datasets.names import class_key
from ....utils.errors import PartError, counted, some_of
from ...tables.detections import Detection
from ..paths import folded
from ..standards.records import BoxFile

PEOPLE_AND_VEHICLES = ("person", "people", "human", "vehicle")
Steps = tuple[str, ...]  # the folders of a path, and then its name


@dataclass
class MatchedBoxes:
    detections: dict[str, list[Detection]] = field(default_factory=dict)  # by path. An empty list: nothing was found
    unexamined: dict[str, str] = field(default_factory=dict)  # by path: why nothing is known of its boxes
    notes: list[str] = field(default_factory=list)


def match_boxes(
    box_file: BoxFile, photographs: Mapping[str, str], weakest: float | None = None, categories: Sequence[str] = ()
) -> MatchedBoxes:
    """Every photograph ends in `detections` or in `unexamined`.

    Args:
        photographs: Each one's path, with its path from the folder that the user named.
        weakest: The confidence under which a detection is passed over. By default it is the file's own advice.
        categories: Those to keep. By default, all but people and vehicles.
    """
    weakest = box_file.weakest if weakest is None else weakest
    if not 0 <= weakest <= 1:
        raise PartError(f"--box-threshold {weakest} must be from 0 to 1.")
    wanted = _wanted_categories(box_file, categories)
    name_of = _match_names(box_file, photographs)

    matched = MatchedBoxes()
    passed_over = Counter(box_file.left_out)
    # A file that omits photographs without a box shows by the others which folders its detector has seen.
    seen_folders = set() if box_file.lists_every_photograph else set(map(os.path.dirname, name_of))
    for path in photographs:
        name = name_of.get(path)
        if name in box_file.failures:
            matched.unexamined[path] = f"{box_file.path.name} has no boxes for it: {box_file.failures[name]}"
        elif name is None and os.path.dirname(path) not in seen_folders:
            matched.unexamined[path] = f"not listed in {box_file.path.name}"
        else:
            usable = []
            for detection in [] if name is None else box_file.detections[name]:
                if detection.confidence is not None and detection.confidence < weakest:
                    passed_over[f"under a confidence of {weakest:g}"] += 1
                elif detection.category not in wanted:
                    passed_over[f"of the category {detection.category!r}"] += 1
                else:
                    usable.append(detection)
            matched.detections[path] = _each_once(usable, f"{box_file.path}: in {name}")
            passed_over["written twice"] += len(usable) - len(matched.detections[path])

    kept = sum(map(len, matched.detections.values()))
    matched.notes.append(f"{box_file.path.name} is read as {box_file.kind}. It gives {counted(kept, 'box')}.")
    if passed_over := +passed_over:  # less the counts of 0
        counts = [f"{count:,} {why}" for why, count in passed_over.most_common()]
        matched.notes.append(f"Boxes that are passed over: {some_of(counts, 8)}.")
    if missing := sorted(box_file.detections.keys() - name_of.values()):
        matched.notes.append(
            f"{box_file.path.name} names {counted(len(missing), 'photograph')} that the input lacks: "
            f"{some_of(missing)}."
        )
    return matched


def _each_once(detections: list[Detection], source: str) -> list[Detection]:
    """Of boxes with the same numbers, the surest."""
    by_numbers: dict[tuple[float, ...], Detection] = {}
    for detection in detections:
        first = by_numbers.setdefault(detection[:4], detection)
        if (detection.confidence or 0) > (first.confidence or 0):
            by_numbers[detection[:4]] = detection
        elif first.confidence is None and class_key(first.category) != class_key(detection.category):
            raise PartError(f"{source}, one box is both {first.category!r} and {detection.category!r}. Keep one.")
    return list(by_numbers.values())


def _wanted_categories(box_file: BoxFile, asked: Sequence[str]) -> set[str]:
    present = sorted(box_file.categories)
    if asked:
        keys = {class_key(name) for name in asked}
        wanted = {name for name in present if class_key(name) in keys}
        if absent := [name for name in asked if class_key(name) not in map(class_key, wanted)]:
            raise PartError(
                f"{box_file.path} has no boxes of the category {absent[0]!r}. It has {some_of(present, 12) or 'none'}."
            )
        return wanted
    if len(present) > 1 and all(name.isdecimal() for name in present) and not box_file.holds_labels:
        raise PartError(
            f"{box_file.path} gives its categories only as numbers ({some_of(present, 12)}), so people and vehicles "
            f"cannot be told from the rest. Name those to keep, such as `--box-categories {present[0]}`."
        )
    return {name for name in present if class_key(name) not in PEOPLE_AND_VEHICLES}


def _match_names(box_file: BoxFile, photographs: Mapping[str, str]) -> dict[str, str]:
    """The name that the file has for each photograph, by its path.

    Cameras repeat their file names at every site, so where folders disagree there is no match.
    """
    name_of = _names_that_end_paths(box_file, photographs) or _paths_that_end_names(box_file, photographs)
    name_of = {path: name for path, name in name_of.items() if not _means_another_file(box_file, name, path)}
    if box_file.detections and not name_of:
        raise PartError(
            f"Every photograph that {box_file.path} names is missing from the input. "
            f"It names {some_of(list(box_file.detections), 2)}, and the input has {some_of(list(photographs), 2)}. "
            "If those are the same photographs, put the file beside them, with their paths from the input folder."
        )
    return name_of


def _means_another_file(box_file: BoxFile, name: str, path: str) -> bool:
    """As when each site's folder has a file of boxes, with bare names, and the wrong one is passed."""
    beside = box_file.path.parent / name.replace("\\", "/")
    return os.path.isfile(beside) and os.path.isfile(path) and not os.path.samefile(beside, path)


def _names_that_end_paths(box_file: BoxFile, photographs: Mapping[str, str]) -> dict[str, str]:
    """The usual case: the names start from the input folder, or from one above or inside it."""
    names = {name: _steps(name, box_file) for name in box_file.detections}
    lengths = {len(steps) for steps in names.values()}
    by_ending: dict[Steps, list[str]] = defaultdict(list)
    for path in photographs:
        steps = _steps(os.path.abspath(path), box_file, is_photograph=True)
        for length in lengths:
            if length <= len(steps):
                by_ending[steps[-length:]].append(path)

    name_of: dict[str, str] = {}
    for name, steps in names.items():
        paths = by_ending.get(steps, [])
        if len(paths) > 1:
            paths = [path for path in paths if _steps(photographs[path], box_file, True) == steps] or paths
        if len(paths) > 1:
            raise PartError(
                f"{name} in {box_file.path} could be {some_of(paths)}. Name it with its folder, or take one folder "
                "at a time."
            )
        if paths and name_of.setdefault(paths[0], name) != name:
            raise PartError(f"{box_file.path} names {paths[0]} twice, as {name_of[paths[0]]} and as {name}.")
    return name_of


def _paths_that_end_names(box_file: BoxFile, photographs: Mapping[str, str]) -> dict[str, str]:
    """Whole paths from another machine. They must agree from the input folder down, in its own name too."""
    depths = {path: len(_steps(from_input, box_file)) + 1 for path, from_input in photographs.items()}
    by_ending: dict[Steps, list[str]] = defaultdict(list)
    for name, depth in product(box_file.detections, set(depths.values())):
        if re.match(r"[/\\]|\w+:", name):
            by_ending[_steps(name, box_file)[-depth:]].append(name)

    name_of = {}
    for path, depth in depths.items():
        ending = _steps(os.path.abspath(path), box_file, is_photograph=True)[-depth:]
        names = [name for name in by_ending.get(ending, ()) if not _leads_elsewhere(name, path)]
        if len(names) > 1:
            raise PartError(f"{path} could be {some_of(names)} of {box_file.path}. Pass the folder that holds those.")
        if names:
            name_of[path] = names[0]
    if repeated := [name for name, count in Counter(name_of.values()).items() if count > 1]:
        paths = [path for path, name in name_of.items() if name == repeated[0]]
        raise PartError(f"{repeated[0]} in {box_file.path} could be {some_of(paths)}. Take one folder at a time.")
    return name_of


def _leads_elsewhere(name: str, path: str) -> bool:
    """Whether the first of its folders to differ, from the end, is another folder on this machine."""
    theirs, ours = re.split(r"[/\\]+", name)[:-1], os.path.dirname(os.path.abspath(path))
    for folder in filter(None, reversed(theirs)):
        ours, own_folder = os.path.split(ours)
        if folded(folder) != folded(own_folder):
            return not folder.endswith(":") and os.path.isdir(os.path.join(ours, folder))
    return False


def _steps(path: str, box_file: BoxFile, is_photograph: bool = False) -> Steps:
    *folders, name = folded(path).replace("\\", "/").split("/")
    folders = [folder for folder in folders if folder not in ("", ".", "..")]
    if box_file.names_lack_extensions:  # YOLO keeps labels/ beside images/.
        folders = [folder for folder in folders if folder not in ("images", "labels")]
        name = os.path.splitext(name)[0] if is_photograph else name
        name = name.lstrip("0") if name.isdecimal() else name  # COCO's id 42 is 000000000042.jpg.
    return (*folders, name)
