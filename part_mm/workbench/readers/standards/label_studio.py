"""Label Studio's full JSON export: a list of tasks. A model's `predictions` and unsent `drafts` are no labels."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ...tables.cells import cell_text
from ...tables.detections import FRACTIONS, Detection
from ...tables.sheets import names_image
from .records import Annotation, Annotations, four_numbers, naming

UPLOAD = re.compile(r"(?:^|/)upload/(?:\d+/)?[0-9a-f]{8}-([^/]+)$")  # It puts a code before an uploaded file's name.
_SIDES = ("x", "y", "width", "height")


def fits(content: Any) -> bool:
    first = content[0] if isinstance(content, list) and content else None
    return isinstance(first, dict) and isinstance(first.get("data"), dict) and "annotations" in first


def linked_file(link: str) -> str:
    """The path in a link to a file on Label Studio's own disk, or elsewhere. Any other path stays as it is."""
    if local_file := link.partition("?d=")[2]:
        return unquote(local_file)
    return unquote(link.partition("?")[0]) if "://" in link else link


def read(path: Path, tasks: list[dict[str, Any]]) -> Annotations:
    """Each control of the labelling form, such as `species`, becomes a column."""
    annotations = []
    controls: dict[str, None] = {}
    for number, task in enumerate(tasks, 1):
        with naming(path, f"task {number}"):
            images = [key for key, value in task["data"].items() if names_image(linked_file(str(value)))]
            if len(images) != 1:
                raise ValueError(f"its data name {len(images)} images, and not one")
            file = linked_file(task["data"][images[0]])
            fields = {key: value for key, value in task["data"].items() if key != images[0]}
            for region in _agreed(task["annotations"], Annotation(number, file, {})):
                controls.update(dict.fromkeys(region.cells))
                annotations.append(region._replace(cells={**fields, **region.cells}) if region.cells else region)
    return Annotations.of(path, "Label Studio's JSON", "task", list(controls) or ["label"], annotations)


def _agreed(annotations: list[dict[str, Any]], task: Annotation) -> list[Annotation]:
    """The regions that every annotation has. One marked as ground truth outranks the rest."""
    finished = [each for each in annotations if each["result"] and not each.get("was_cancelled")]
    standing = [each for each in finished if not _is_rejected(each)]
    if not standing:
        return [task._replace(left_out="a reviewer rejected it" if finished else "")]
    trusted = [each for each in standing if each.get("ground_truth")] or standing
    versions = [_regions(each["result"], task) for each in trusted]
    agreed = [one for one in versions[-1] if all(any(_agree(one, other) for other in each) for each in versions)]
    disputed = max(map(len, versions)) - len(agreed)
    return [*agreed, *[task._replace(left_out="its annotators disagree")] * disputed]


def _is_rejected(annotation: dict[str, Any]) -> bool:
    """Its latest review counts."""
    reviews = sorted(annotation.get("reviews") or [], key=lambda review: review.get("created_at") or "")
    return annotation.get("last_action") == "rejected" or (bool(reviews) and reviews[-1].get("accepted") is False)


def _agree(one: Annotation, other: Annotation) -> bool:
    """The same answers to the controls that both answered and, for boxes, an intersection over union of a half."""
    shared = one.cells.keys() & other.cells.keys()
    if any(one.cells[key] != other.cells[key] for key in shared) or (not shared and one.cells != other.cells):
        return False
    a, b = one.box, other.box
    if a is None or b is None or a == b:
        return a == b
    width = max(0, min(a.x + a.width, b.x + b.width) - max(a.x, b.x))
    height = max(0, min(a.y + a.height, b.y + b.height) - max(a.y, b.y))
    union = a.width * a.height + b.width * b.height - width * height
    return 2 * width * height >= union


def _regions(results: list[dict[str, Any]], task: Annotation) -> list[Annotation]:
    """Results that share an id describe one region. A choice without a shape is of the whole photograph."""
    by_id = defaultdict(list)
    for index, result in enumerate(results):
        if "value" in result:  # A relation between regions has none.
            by_id[result.get("id", index)].append(result)
    of_whole, regions = {}, []
    for parts in by_id.values():
        cells = {part.get("from_name", "label"): label for part in parts if (label := _label(part["value"]))}
        shape = next((part for part in parts if part["value"].keys() & {"x", "points", "rle"}), None)
        if shape is None:
            of_whole.update(cells)
        elif not shape["value"].keys() >= set(_SIDES):
            regions.append(task._replace(cells=cells, left_out="a region that is no rectangle"))
        elif shape["value"].get("rotation") or shape.get("image_rotation"):
            regions.append(task._replace(cells=cells, left_out="a box that is turned"))
        else:
            regions.append(task._replace(cells=cells, box=_box(shape, _label(shape["value"]))))
    regions = [region._replace(cells={**of_whole, **region.cells}) for region in regions]
    return regions or [task._replace(cells=of_whole)]


def _label(value: dict[str, Any]) -> str:
    """Under `choices`, a key such as `rectanglelabels`, or `taxonomy`, whose items are paths from its root."""
    names = [name for key, items in value.items() if key == "choices" or key.endswith("labels") for name in items]
    return cell_text(names + [steps[-1] for steps in value.get("taxonomy", [])])


def _box(result: dict[str, Any], label: str) -> Detection:
    """Its numbers are percentages of the image as the browser showed it."""
    x, y, width, height = (number / 100 for number in four_numbers(result["value"][side] for side in _SIDES))
    across, down = result.get("original_width") or FRACTIONS[0], result.get("original_height") or FRACTIONS[1]
    return Detection(x * across, y * down, width * across, height * down, (across, down), label)
