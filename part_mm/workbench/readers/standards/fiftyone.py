"""The labels.json of FiftyOne's classification and detection exports."""

from pathlib import Path
from typing import Any

from ...tables.detections import FRACTIONS, Detection
from .records import Annotation, Annotations, confidence, four_numbers, naming


def fits(content: Any) -> bool:
    return isinstance(content, dict) and isinstance(content.get("labels"), dict)


def read(path: Path, content: dict[str, Any]) -> Annotations:
    """A file's value is a target, a record with one, or a list of those. With `classes`, a target is an index."""
    classes = dict(enumerate(content.get("classes") or []))
    annotations = []
    for number, (file, value) in enumerate(content["labels"].items(), 1):
        for item in value or [None] if isinstance(value, list) else [value]:
            with naming(path, f"record {number}"):
                record = item if isinstance(item, dict) else {"label": item}
                target, score = record["label"], record.get("confidence")
                label = classes[target] if classes and isinstance(target, int) else target
                box = None
                if record.get("bounding_box"):
                    score = None if score is None else confidence(score)
                    box = Detection(*four_numbers(record["bounding_box"]), FRACTIONS, str(label), score)
                annotations.append(Annotation(number, file, {"label": label, "confidence": score}, box))
    return Annotations.of(path, "FiftyOne's JSON", "record", ["label"], annotations)
