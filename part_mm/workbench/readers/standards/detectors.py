"""The JSON that detectors write. docs/season.md gives each format's coordinates."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...tables.detections import FRACTIONS, STORED_PIXELS, Detection
from .records import WEAKEST, BoxFile, confidence, four_numbers, naming

_CATEGORIES = {"1": "animal", "2": "person", "3": "vehicle"}


def read(path: Path, content: Any) -> BoxFile | None:
    """None if it is no detector's."""
    if isinstance(content, dict) and "file" in _first_of(content.get("images")):
        return _megadetector(path, content)
    if isinstance(content, dict) and "filepath" in _first_of(content.get("predictions")):
        return _speciesnet(path, content["predictions"])
    if _first_of(content).keys() >= {"file", "detections"}:
        return _megadetector_6(path, content)
    if _first_of(content).keys() >= {"image_id", "bbox", "score"}:
        return _coco_results(path, content)
    return None


def _first_of(records: Any) -> dict[str, Any]:
    return records[0] if isinstance(records, list) and records and isinstance(records[0], dict) else {}


def _each(records: list[Any]) -> Iterator[tuple[str, Any]]:
    """With its place. Each is let go once it is read, so that a million are not held twice."""
    records.reverse()
    for number in range(1, len(records) + 1):
        yield f"record {number}", records.pop()


def _megadetector(path: Path, content: dict[str, Any]) -> BoxFile:
    with naming(path, "its info"):
        advice = (content.get("info") or {}).get("detector_metadata") or {}
        weakest = confidence(advice.get("typical_detection_threshold", WEAKEST))
    box_file = BoxFile(path, "MegaDetector's results", {}, weakest=weakest)
    categories = content.get("detection_categories") or _CATEGORIES
    for place, image in _each(content["images"]):
        with naming(path, place):
            _add_fractions(box_file, image["file"], image.get("detections"), image.get("failure"), categories)
    return box_file


def _speciesnet(path: Path, predictions: list[dict[str, Any]]) -> BoxFile:
    """Its category 0 is no detection: it stands for the whole image, even where the detector has not run."""
    box_file = BoxFile(path, "SpeciesNet's results", {})
    for place, image in _each(predictions):
        with naming(path, place):
            found = image.get("detections")
            detections = found and [each for each in found if str(each["category"]) != "0"]
            failure = "the detector failed" if "DETECTOR" in image.get("failures", ()) else None
            if found and not detections and "model_version" not in image:
                failure = "only the classifier has run"
            _add_fractions(box_file, image["filepath"], detections, failure, _CATEGORIES)
    return box_file


def _add_fractions(box_file: BoxFile, name: str, found: Any, failure: Any, categories: dict[str, str]) -> None:
    """x, y, width and height from the top-left corner, in fractions of the upright image."""
    detections = box_file.detections.setdefault(name, [])
    if failure or found is None:
        box_file.failures[name] = str(failure or "no result")
    for each in found or []:
        if category := categories.get(str(each["category"])):
            detections.append(Detection(*four_numbers(each["bbox"]), FRACTIONS, category, confidence(each["conf"])))
        else:
            box_file.left_out.append("of a category that the file does not list")


def _megadetector_6(path: Path, images: list[dict[str, Any]]) -> BoxFile:
    """Two corners in pixels. Microsoft's command opens an image with Pillow, and does not turn it upright."""
    box_file = BoxFile(path, "MegaDetector 6's results, with corners in pixels", {})
    for place, image in _each(images):
        with naming(path, place):
            detections = box_file.detections.setdefault(image["file"], [])
            for each in image["detections"]:
                x, y, right, bottom = four_numbers(each["bbox"])
                category, score = sys.intern(each["category"]), confidence(each["confidence"])
                detections.append(Detection(x, y, right - x, bottom - y, STORED_PIXELS, category, score))
    return box_file


def _coco_results(path: Path, results: list[dict[str, Any]]) -> BoxFile:
    """A bare list of detections. Its image ids are of use where they are the files' names, as Ultralytics has them."""
    detections = defaultdict(list)
    for place, each in _each(results):
        with naming(path, place):
            category, score = sys.intern(str(each["category_id"])), confidence(each["score"])
            detections[str(each["image_id"])].append(Detection(*four_numbers(each["bbox"]), None, category, score))
    return BoxFile(path, "COCO's results", dict(detections), lists_every_photograph=False, names_lack_extensions=True)
