"""What `predict` makes of boxes and of `--precision`, and what boxes cost.

    python benchmarks/season.py boxes MODEL CUB_ROOT
    python benchmarks/season.py precision MODEL DATA_ROOT
    python benchmarks/season.py cost MODEL CUB_ROOT
    python benchmarks/season.py memory MODEL CUB_ROOT

`boxes` pastes each test photograph into a synthetic scene, of which the bird's box is a twentieth.
`memory` needs Linux. It stops each run after its first photographs, when every detection has been read.
"""

import argparse
import json
import math
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from intervals import paired_difference

import part_mm
from part_mm.datasets.catalog import Catalog, Photo
from part_mm.datasets.layouts import read_catalog
from part_mm.photos.boxes import Box, crop_with_margin
from part_mm.photos.images import read_image, resize, write_image
from part_mm.utils.text import read_list
from part_mm.workbench.prediction.answer import Prediction, Predictor
from part_mm.workbench.prediction.options import AnswerOptions
from part_mm.workbench.prediction.subjects import Subject
from part_mm.workbench.recognizers.loading import recognizer_for
from part_mm.workbench.recognizers.recognizer import Outputs

WHOLE_SCENES = 48  # that are also scored without their boxes
DETECTIONS, IN_A_PHOTOGRAPH = 1_000_000, 10


def birds_boxes(catalog: Catalog) -> dict[str, Box]:
    paths, boxes = (read_list(catalog.root / name) for name in ("images.txt", "bounding_boxes.txt"))
    return {f"images/{paths[key]}": Box(*(round(float(n)) for n in box.split())) for key, box in boxes.items()}


def background(width: int, height: int, random: np.random.Generator) -> np.ndarray:
    return resize(random.integers((40, 70, 50), (150, 190, 160), (30, 40, 3)).astype(np.uint8), width, height)


def paste(scene: np.ndarray, image: np.ndarray, box: Box, x: int, y: int) -> Box:
    scene[y : y + image.shape[0], x : x + image.shape[1]] = image
    return box._replace(x=x + box.x, y=y + box.y)


def detections_of(name: str, boxes: list[Box], width: int, height: int) -> dict[str, Any]:
    fractions = [np.round(np.divide(box, (width, height, width, height)), 4).tolist() for box in boxes]
    return {"file": name, "detections": [{"category": "1", "conf": 0.9, "bbox": bbox} for bbox in fractions]}


def save_detections(path: Path, images: list[dict[str, Any]]) -> Path:
    with path.open("w") as file:
        json.dump({"detection_categories": {"1": "animal"}, "images": images}, file, indent=1)
    return path


def answers_from_cache(model: Path, catalog: Catalog, photos: list[Photo], **options: Any) -> list[Prediction]:
    recognizer = recognizer_for(model)
    predictor = Predictor(recognizer, AnswerOptions(**options))
    outputs = dict(recognizer.cached_outputs([catalog.root / photo.path for photo in photos]))
    ordered = [outputs[index] for index in range(len(photos))]
    return [predictor.answer(Subject(None, outputs=each)) for each in ordered if isinstance(each, Outputs)]


def correct(predictions: list[Prediction], photos: list[Photo], classes: list[str]) -> str:
    pairs = zip(predictions, photos, strict=True)
    return "".join(str(int(prediction.top[0][0] == classes[photo.label])) for prediction, photo in pairs)


def score_boxes(model: Path, catalog: Catalog, scratch: Path) -> None:
    photos, box_of, random = catalog.splits["test"], birds_boxes(catalog), np.random.default_rng(0)
    scenes, images = [], []
    for number, photo in enumerate(photos):
        image, box = read_image(catalog.root / photo.path), box_of[photo.path]
        height = max(len(image), round(math.sqrt(20 * box.width * box.height * 3 / 4)))
        width = max(image.shape[1], round(20 * box.width * box.height / height))
        scene = background(width, height, random)
        x, y = random.integers(0, (width - image.shape[1] + 1, height - len(image) + 1)).tolist()
        scenes.append(scratch / f"{number}.jpg")
        images.append(detections_of(scenes[-1].name, [paste(scene, image, box, x, y)], width, height))
        write_image(scenes[-1], scene)

    own = correct(answers_from_cache(model, catalog, photos), photos, catalog.classes)
    detections = save_detections(scratch / "detections.json", images)
    boxed = correct(part_mm.predict(model, scenes, boxes=detections), photos, catalog.classes)
    step = len(photos) // WHOLE_SCENES
    whole = correct(part_mm.predict(model, scenes[::step]), photos[::step], catalog.classes)
    for name, right in ("Own photographs", own), ("Boxes", boxed), ("Whole scenes", whole):
        print(f"{name}: {100 * right.count('1') / len(right):.1f} on {len(right)}")
    print(f"Boxes over own photographs: {paired_difference([boxed], [own])}")


def score_precision(model: Path, catalog: Catalog, scratch: Path) -> None:
    photos = catalog.splits["test"]
    predictions = answers_from_cache(model, catalog, photos, precision=0.95)
    right = np.array([mark == "1" for mark in correct(predictions, photos, catalog.classes)])
    accepted = np.array([prediction.accepted for prediction in predictions])
    print(f"Accepted {accepted.sum()} of {len(photos)} ({accepted.mean():.1%}); right {right[accepted].mean():.1%}")


def time_boxes(model: Path, catalog: Catalog, scratch: Path) -> None:
    photos, box_of, random = catalog.splits["test"][:40], birds_boxes(catalog), np.random.default_rng(0)
    scenes, images = [], []
    crops: list[Path] = []
    for start in range(0, len(photos), IN_A_PHOTOGRAPH):
        scene = background(4000, 3000, random)
        boxes = []
        for place, photo in enumerate(photos[start : start + IN_A_PHOTOGRAPH]):
            image = read_image(catalog.root / photo.path)
            boxes.append(paste(scene, image, box_of[photo.path], 100 + place % 5 * 750, 600 + place // 5 * 1200))
        scenes.append(scratch / f"scene{start}.jpg")
        write_image(scenes[-1], scene)
        images.append(detections_of(scenes[-1].name, boxes, 4000, 3000))
        for box in boxes:
            crops.append(scratch / f"crop{len(crops)}.jpg")
            write_image(crops[-1], crop_with_margin(scene, box))

    recognizer, detections = recognizer_for(model, fold=True), save_detections(scratch / "detections.json", images)
    part_mm.predict(recognizer, crops[:2])
    runs = {"boxes": (scenes, detections), "crops": (crops, None)}
    for name in "boxes", "crops", "crops", "boxes":
        started = time.process_time()
        part_mm.predict(recognizer, runs[name][0], boxes=runs[name][1])
        print(f"{len(crops)} {name}: {time.process_time() - started:.1f} core-seconds")


def peak_gigabytes(model: Path, folder: Path, out: Path, *flags: object) -> float:
    command = [sys.executable, "-m", "part_mm", "predict", model, folder, "--out", out, *flags]
    journal = out.with_name(f"{out.name}.unfinished")
    with subprocess.Popen(list(map(str, command))) as process:
        while process.poll() is None and not (journal.exists() and journal.read_bytes().count(b"\n") > 16):
            time.sleep(0.5)
        kilobytes = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]
        process.send_signal(signal.SIGINT)
    return int(kilobytes) * 1024 / 1e9


def measure_memory(model: Path, catalog: Catalog, scratch: Path) -> None:
    random, images = np.random.default_rng(0), []
    for number in range(DETECTIONS // IN_A_PHOTOGRAPH):
        name = f"site{number // 1000}/IMG_{number % 1000:04}.jpg"
        (scratch / "season" / name).parent.mkdir(parents=True, exist_ok=True)
        os.symlink(catalog.root / catalog.splits["test"][0].path, scratch / "season" / name)
        boxes = [Box(*numbers) for numbers in random.integers(1000, 5000, (IN_A_PHOTOGRAPH, 4)).tolist()]
        images.append(detections_of(name, boxes, 10_000, 10_000))
    detections = save_detections(scratch / "detections.json", images)
    plain = peak_gigabytes(model, scratch / "season", scratch / "plain.csv")
    boxed = peak_gigabytes(model, scratch / "season", scratch / "boxed.csv", "--boxes", detections)
    megabytes = detections.stat().st_size / 1e6
    print(f"Plain: {plain:.2f} GB. With {DETECTIONS:,} detections in {megabytes:.0f} MB: {boxed:.2f} GB")


if __name__ == "__main__":
    benchmarks = dict(boxes=score_boxes, precision=score_precision, cost=time_boxes, memory=measure_memory)
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("model", type=Path)
    parser.add_argument("data_root", type=Path)
    args = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as folder:
            benchmarks[args.benchmark](args.model, read_catalog(args.data_root), Path(folder))
    except part_mm.PartError as error:
        sys.exit(f"error: {error}")
