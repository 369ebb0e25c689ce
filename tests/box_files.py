"""Synthetic scenes with tinted patches in them, and their boxes in each tool's format."""

import csv
import io
import json
from pathlib import Path

import numpy as np
from PIL import Image

from tests.helpers import TINTS, photo

WIDTH, HEIGHT = 320, 240
LEFT, RIGHT = (30, 40, 60, 50), (200, 150, 80, 60)  # x, y, width, height
# By path: the day, and the class in each box.
SEASON = {
    "north/IMG_1.png": ("2026:05:01", {LEFT: "red", RIGHT: "blue"}),
    "north/IMG_2.png": ("2026:05:02", {}),
    "south/IMG_1.png": ("2026:05:01", {RIGHT: "green"}),
}


def write_scene(path, contents, day=None, seed=0, orientation=1):
    """Each patch reaches beyond its box, as the crop does."""
    scene = np.full((HEIGHT, WIDTH, 3), 128, np.uint8)
    for number, ((x, y, width, height), name) in enumerate(contents.items()):
        patch = photo(1000 + 10 * seed + number, height + 28, width + 28) // 3 + np.uint8(TINTS[name])
        scene[y - 14 : y + height + 14, x - 14 : x + width + 14] = patch
    image, exif = Image.fromarray(scene[..., ::-1]), Image.Exif()
    if day:
        exif.get_ifd(0x8769)[36867] = f"{day} 06:30:00"
    exif[0x0112] = orientation
    turn = {1: None, 6: Image.Transpose.ROTATE_90}[orientation]
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    (image.transpose(turn) if turn else image).save(path, exif=exif.tobytes())


def write_season(root="season"):
    for seed, (path, (day, contents)) in enumerate(SEASON.items()):
        write_scene(Path(root, path), contents, day, seed, orientation=6 if path.startswith("south") else 1)
    return {path: contents for path, (_, contents) in SEASON.items()}


def fractions(box):
    return (np.array(box) / (WIDTH, HEIGHT, WIDTH, HEIGHT)).tolist()


def megadetector(boxes, path="md.json", extra=()):
    images = [
        {"file": name, "detections": [*(dict(category="1", conf=0.9, bbox=fractions(box)) for box in found), *extra]}
        for name, found in boxes.items()
    ]
    categories = {"1": "animal", "2": "person", "3": "vehicle"}
    content = {"images": images, "detection_categories": categories, "info": {"format_version": "1.4"}}
    Path(path).write_text(json.dumps(content))
    return path


def coco(boxes, path="coco.json", scale=1):
    images = [dict(id=i, file_name=name, width=WIDTH * scale, height=HEIGHT * scale) for i, name in enumerate(boxes)]
    annotations = [
        dict(image_id=i, category_id=list(TINTS).index(name), bbox=[scale * number for number in box])
        for i, found in enumerate(boxes.values())
        for box, name in found.items()
    ]
    categories = [dict(id=i, name=name) for i, name in enumerate(TINTS)]
    Path(path).write_text(json.dumps(dict(images=images, annotations=annotations, categories=categories)))
    return path


def yolo(boxes, folder="labels"):
    for name, found in boxes.items():
        lines = []
        for box, label in found.items():
            x, y, width, height = fractions(box)
            lines.append(f"{list(TINTS).index(label)} {x + width / 2} {y + height / 2} {width} {height}\n")
        if lines:
            file = Path(folder, name.removeprefix("images/")).with_suffix(".txt")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text("".join(lines))
    Path(folder).with_name("data.yaml").write_text(f"names: {list(TINTS)}\n")
    return folder


def table(boxes, path="boxes.csv"):
    """With corners, beside the image's own width and height."""
    rows = [
        f"{name},{WIDTH},{HEIGHT},{label},{x},{y},{x + width},{y + height}\n"
        for name, found in boxes.items()
        for (x, y, width, height), label in found.items()
    ]
    Path(path).write_text("".join(["filename,width,height,class,xmin,ymin,xmax,ymax\n", *rows]))
    return path


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def box_of(row):
    cells = [row[f"box_{name}"] for name in ("x", "y", "width", "height")]
    return tuple(map(int, cells)) if all(cells) else None
