"""COCO's JSON, with the fields that COCO Camera Traps adds. iNaturalist's files have this form too."""

from pathlib import Path
from typing import Any

from ...tables.cells import cell_text
from ...tables.detections import FRACTIONS, Detection
from .records import Annotation, Annotations, confidence, four_numbers, naming

_READ_HERE = ("id", "file_name", "width", "height", "corrupt", "category")


def fits(content: Any) -> bool:
    """A test split may come without annotations."""
    return isinstance(content, dict) and "images" in content and bool(content.keys() & {"annotations", "categories"})


def read(path: Path, content: dict[str, Any]) -> Annotations:
    with naming(path, "its lists"):
        images = {image["id"]: image for image in content["images"]}
        names = {category["id"]: cell_text(category["name"]) for category in content["categories"]}
        if len(images) < len(content["images"]) or len(names) < len(content["categories"]):
            raise ValueError("two images or two categories have one id")
        bare = {key: Annotation(0, image["file_name"], _fields(image)) for key, image in images.items()}
        records = list(content.get("annotations", []))

    annotations = []
    for number, record in enumerate(records, 1):
        with naming(path, f"annotation {number}"):
            image, name = images[record["image_id"]], names[record["category_id"]]
            bare.pop(record["image_id"], None)
            left_out = "a crowd" if int(record.get("iscrowd") or 0) else ""
            left_out = "marked as corrupt" if image.get("corrupt") else left_out
            cells = {"category": name, **_fields(image)}
            annotations.append(Annotation(number, image["file_name"], cells, _box(record, image, name), left_out))
    sheet = Annotations.of(path, "COCO's JSON", "annotation", ["category"], [*annotations, *bare.values()])
    sheet.omits_only_the_empty = "annotations" in content
    return sheet


def _fields(image: dict[str, Any]) -> dict[str, Any]:
    """Such as `seq_id` and `location`, which may be groups."""
    return {key: value for key, value in image.items() if key not in _READ_HERE}


def _box(record: dict[str, Any], image: dict[str, Any], name: str) -> Detection | None:
    """The top-left corner and the size: as fractions, or in pixels of an image of the stated size."""
    score = None if record.get("score") is None else confidence(record["score"])
    if record.get("bbox_relative"):
        return Detection(*four_numbers(record["bbox_relative"]), FRACTIONS, name, score)
    if not record.get("bbox"):
        return None
    frame = int(image.get("width") or 0), int(image.get("height") or 0)
    return Detection(*four_numbers(record["bbox"]), frame if min(frame) > 0 else None, name, score)
