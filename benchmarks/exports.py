"""What an export saves: the CPU time of `predict` for one photograph, start-up included, against its model.pth.

    python benchmarks/exports.py MODEL PHOTOGRAPHS [--int8]

With `--int8`, it also measures how far that graph's answers move with their batch. It needs Linux or macOS.
"""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np

import part_mm
from part_mm.photos.files import files_under
from part_mm.photos.images import looks_like_image, read_image
from part_mm.workbench.recognizers.exported import ExportedModel

TARGET = 0.5  # of the model's CPU time
RUNS, BATCH = 3, 8


def cpu_seconds(model: Path, photograph: Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "part_mm", "predict", model, photograph], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def largest_move(export: Path, photographs: list[Path]) -> float:
    """Of any output of the graph itself, between one batch and a batch for each photograph."""
    model = ExportedModel(export)
    images = model.preprocessing.normalised([model.preprocessing.view(read_image(path)) for path in photographs])
    together = model.session.run(None, {"images": images})
    alone = zip(*(model.session.run(None, {"images": image[None]}) for image in images), strict=True)
    return max(float(np.abs(rows - np.concatenate(each)).max()) for rows, each in zip(together, alone, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("photographs", type=Path)
    parser.add_argument("--int8", action="store_true")
    arguments = parser.parse_args()
    photographs = list(islice(filter(looks_like_image, files_under(arguments.photographs)), BATCH))

    with tempfile.TemporaryDirectory() as scratch:
        models = [arguments.model, Path(scratch, "float32.onnx")]
        print(part_mm.export(arguments.model, models[-1]))
        if arguments.int8:
            models.append(Path(scratch, "int8.onnx"))
            print(part_mm.export(arguments.model, models[-1], int8=True))
            print(f"In int8, a batch moves an output by at most {largest_move(models[-1], photographs):.2g}")
        runs = [[cpu_seconds(model, photographs[0]) for model in models] for _ in range(RUNS)]
    medians = [statistics.median(seconds) for seconds in zip(*runs, strict=True)]
    for model, seconds in zip(models, medians, strict=True):
        print(f"{model.name}: {seconds:.2f} s of CPU, {seconds / medians[0]:.2f} of the model's (target: {TARGET})")


if __name__ == "__main__":
    main()
