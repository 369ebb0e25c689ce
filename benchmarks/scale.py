"""How time and memory grow with the data, on synthetic images and features."""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

import cv2
import numpy as np
import torch

from part_mm.engine.launch import build_runner
from part_mm.engine.options import TrainOptions
from part_mm.engine.training import make_plan, set_up
from part_mm.formats.model_file import ModelCard, ModelFile
from part_mm.photos.boxes import Box, crop_with_margin
from part_mm.photos.files import MAX_FILES
from part_mm.photos.images import write_image
from part_mm.utils.errors import PartError
from part_mm.workbench.apis.fitting import check
from part_mm.workbench.demo_birds import SPECIES, draw_bird
from part_mm.workbench.fitting.solving import solve


def make_data(root: Path, classes: int, per_class: int) -> Path:
    """Class folders whose images are hard links to 500 drawings."""
    random = np.random.default_rng(0)
    drawings = [root / ".drawings" / f"{i}.jpg" for i in range(500)]
    for path in drawings:
        write_image(path, draw_bird(next(iter(SPECIES)), random, 48))
    for k in range(classes):
        for i in range(per_class):
            folder = root / ("train", "test")[i % 2] / str(k)
            folder.mkdir(parents=True, exist_ok=True)
            os.link(drawings[(k * per_class + i) % 500], folder / f"{i}.jpg")
    return root


def measure(root: Path, work_dir: Path) -> list[float]:
    stamps = [time.process_time()]
    options = TrainOptions("demo", str(root), size=32, holdout=0, work_dir=str(work_dir), no_validate=True)
    options.cfg_options = {"train_dataloader.batch_sampler.images_per_class": 4}
    plan, _ = make_plan(options)
    runner = build_runner(set_up(plan, plan.work_dir))
    sampler, _ = runner.train_dataloader.batch_sampler, runner.test_dataloader
    stamps.append(time.process_time())
    sum(map(len, sampler))
    stamps.append(time.process_time())
    runner.test()
    stamps.append(time.process_time())
    card = ModelCard.of(runner.cfg, runner.test_dataloader.dataset.CLASSES)
    ModelFile.of(runner.model, card).save(work_dir / "model.pth")
    return np.diff(stamps).tolist()


def predict_peak_mb(model: Path, images: Path) -> float:
    # From the child's own account: the rusage of a fresh child starts at its parent's size.
    code = "import sys; from part_mm.cli import main; main(sys.argv[1:]); print(open('/proc/self/status').read())"
    command = [sys.executable, "-c", code, "predict", str(model), str(images), "--out", str(model.with_suffix(".csv"))]
    status = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def solving() -> None:
    """With the widths of the default backbones."""
    count, classes = 200_000, 2_000
    torch.manual_seed(0)
    labels = torch.arange(count) % classes
    features = {str(w): torch.randn(count, w).add_(torch.randn(classes, w)[labels], alpha=0.15) for w in (384, 768)}
    start = time.process_time()
    solution = solve(features, labels, torch.arange(count), classes)
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    top1 = 100 * float((solution.cross_validated.predicted == labels).float().mean())
    print(f"Solving {count:,} in {classes:,} classes: {seconds:.0f} core-seconds, peak {peak:.1f} GB, top-1 {top1:.1f}")


def frames() -> None:
    """From a fixed camera: one scene, and a small thing that moves."""
    random = np.random.default_rng(0)
    scene = draw_bird(next(iter(SPECIES)), random, 96)
    for count in 200, 2_000, 20_000:  # The first also pays for the imports.
        with tempfile.TemporaryDirectory() as scratch:
            for i in range(count):
                place, colour = random.integers(8, 88, 2).tolist(), random.integers(0, 256, 3).tolist()
                write_image(Path(scratch, "ab"[i % 2], f"{i}.jpg"), cv2.circle(scene.copy(), place, 4, colour, -1))
            start = time.process_time()
            check(scratch)
            print(f"check, {count:,} frames: {time.process_time() - start:.1f} core-seconds")


def write_boards(root: Path, count: int) -> None:
    """Ten pieces in each photograph of one board. A piece often stands where it stood in another photograph."""
    random = np.random.default_rng(0)
    squares = np.indices((1360, 2040)) // np.array([170, 255])[:, None, None]
    board = np.array([[150, 180, 200], [60, 110, 70]], np.uint8)[squares.sum(0) % 2]
    pieces = [draw_bird(species, random, 120) for species in SPECIES]
    rows = ["path,label,box_x,box_y,box_width,box_height"]
    for i in range(count):
        name, image = f"{'test' if i % 5 == 0 else 'train'}/{i}.jpg", board.copy()
        boxes = []
        for square in random.choice(64, 10, replace=False):
            x, y, label = 60 + 255 * (square % 8), 25 + 170 * (square // 8), random.integers(len(pieces))
            image[y : y + 120, x : x + 120] = pieces[label]
            boxes.append((label, Box(x + random.integers(2), y + random.integers(2), 120, 120)))
        write_image(root / "boxes" / name, image)
        for number, (label, box) in enumerate(boxes):
            rows.append(",".join(map(str, (name, label, *box))))
            write_image(root / f"crops/{label}/{i}-{number}.jpg", crop_with_margin(image, box))
    (root / "boxes/labels.csv").write_text("\n".join(rows))


def boxes() -> None:
    """From a fixed camera, beside their crops as files."""
    for count in 2, 21, 210:  # The first also pays for the imports.
        with tempfile.TemporaryDirectory() as scratch:
            write_boards(Path(scratch), count)
            for form in "boxes", "crops":
                start = time.process_time()
                copies = check(Path(scratch, form)).audit.copies
                seconds = time.process_time() - start
                print(f"check, {10 * count:,} {form}: {seconds:.1f} core-seconds, {len(copies)} sets of copies")


def limit() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for k in range(MAX_FILES // 1000 + 1):
            os.mkdir(folder := f"{scratch}/{k}")
            Path(folder, "0.jpg").touch()
            for i in range(1, 1000):
                os.link(f"{folder}/0.jpg", f"{folder}/{i}.jpg")
        start = time.perf_counter()
        try:
            check(scratch)
        except PartError as error:
            print(f"After {time.perf_counter() - start:.1f} s: {error}")


def training() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        print("| Images | Classes | Start-up | An epoch's sampling | Evaluation |  (core-seconds)")
        for classes in 20, 200, 2000:  # The first also pays for the imports.
            root = make_data(Path(scratch, "data"), classes, 30)
            with redirect_stdout(sys.stderr):
                times = measure(root, Path(scratch, f"run{classes}"))
            print(f"| {30 * classes:,} | {classes:,} | " + " | ".join(f"{t:.2f}" for t in times) + " |", flush=True)
            shutil.rmtree(root)
        for count in 1_000, 100_000:
            images = make_data(Path(scratch, f"predict{count}"), 1, count)
            print(
                f"predict, {count:,} images: peak {predict_peak_mb(Path(scratch, 'run200/model.pth'), images):.0f} MB"
            )


def main() -> None:
    jobs = {job.__name__: job for job in (training, solving, frames, boxes, limit)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", nargs="?", choices=jobs, default="training")
    jobs[parser.parse_args().job]()


if __name__ == "__main__":
    main()
