"""Wrote the files in format4/. Run it with commit 89b5999's part_mm on the path; later code must only read them.

python -m tests.released.write_format4 SCRATCH OUT
"""

import json
import os
import shutil
import sys
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from unittest.mock import patch

from tests.released.write_format1 import RESNET
from tests.released.write_format2 import BACKBONES, answers, narrow_families
from tests.released.write_format3 import SEASON

MODELS = ["fitted/model.pth", "names/model.pth", "day_one/model.pth", "trained/model.pth", "model.onnx", "int8.onnx"]


def predictions(model):
    import part_mm

    found = part_mm.predict(model, ["photos/test", "stranger.png"])
    return json.loads(json.dumps([asdict(each) for each in found]))


def write_inputs():
    import numpy as np

    from part_mm.datasets.decision_table import DECISIONS_FILE, Decision, append
    from part_mm.photos.content import digest
    from part_mm.photos.images import read_image, write_image
    from tests.helpers import write_overlapping

    write_overlapping(Path("photos"), dict(train=[14, 13, 12, 11], test=[2, 2, 2, 2]))
    for path in Path("photos").glob("*/*/*.png"):
        write_image(path, read_image(path)[::3, ::3])
    write_image(Path("stranger.png"), np.indices((16, 22)).sum(0)[..., None].repeat(3, 2).astype(np.uint8) % 2 * 255)
    rows = [("label", "train/amber/0.png", "rust", "first-1"), ("exclude", "train/olive/0.png", "", "second-2")]
    decisions = [Decision(act, path, label, digest(f"photos/{path}"), key, "0") for act, path, label, key in rows]
    append(Path("photos", DECISIONS_FILE), decisions)
    for name in "amber", "teal":  # The other two classes are known by their names alone.
        Path("few", name).mkdir(parents=True)
        for file in "1.png", "2.png":
            shutil.copy(f"photos/train/{name}/{file}", f"few/{name}/{file}")

    scenes = {"north/1.png": ("amber", "teal"), "north/2.png": ("rust", "olive"), "south/1.png": ("teal", "rust")}
    for name, pair in scenes.items():
        write_image(Path("season", name), np.hstack([read_image(f"photos/test/{each}/1.png") for each in pair]))
        os.utime(Path("season", name), ns=(0, 0))  # The journal knows a file by its time, which git does not keep.
    halves = [dict(category="1", conf=0.9, bbox=[left, 0, 0.5, 1]) for left in (0, 0.5)]
    found = [{"file": name, "detections": halves} for name in scenes]
    Path("detections.json").write_text(json.dumps({"images": found, "detection_categories": {"1": "animal"}}))
    Path("checklist.csv").write_text("site,species\nnorth,amber\nnorth,rust\nnorth,teal\nsouth,teal\nsouth,olive\n")
    Path("taxonomy.csv").write_text("species,genus,code\namber,Warm,A\nrust,Warm,R\nolive,Cool,O\nteal,Cool,T\n")


def write_fitted():
    import torch

    import part_mm
    from part_mm.cli import main as cli
    from part_mm.fitting.options import FitOptions
    from part_mm.models.families import FAMILIES
    from part_mm.prediction.journal import Journal
    from part_mm.server.updates import run_update

    siglip = FAMILIES["tiny-siglip"]
    FAMILIES["tiny-siglip"] = replace(siglip, frozen=replace(siglip.frozen, reads_names=True))
    names = torch.nn.functional.normalize(torch.randn(4, 8, generator=torch.Generator().manual_seed(0)), dim=1)
    with (
        patch("part_mm.fitting.finding_parts.STEADY", 0),
        patch("part_mm.recognizers.published.embed_texts", return_value=names),
    ):
        settings = dict(backbone=BACKBONES, parts=2, taxonomy="taxonomy.csv", framing=0.8)
        first = part_mm.fit("photos", "first", **settings).checkpoint
        earlier = part_mm.load_model(first).card.identity
        run_update(FitOptions("photos", from_model=first), Path("fitted"), earlier, lambda *progress: None)
        part_mm.fit(None, "names", classes=["amber", "olive", "rust", "teal"], backbone=BACKBONES)
        part_mm.fit("few", "day_one", from_model="names/model.pth", parts=0)
    part_mm.export("fitted/model.pth", "model.onnx")
    part_mm.export("fitted/model.pth", "int8.onnx", int8=True)
    Path("answers.json").write_text(json.dumps(answers("fitted/model.pth"), indent=1) + "\n")
    cli([*SEASON, "--out", "rows.csv", "--summary", "summary.csv"])

    add = Journal.add

    def stop_at_the_third(journal, *line):
        if len(journal.lines) == 2:
            raise KeyboardInterrupt
        add(journal, *line)

    with patch.object(Journal, "add", stop_at_the_third), suppress(KeyboardInterrupt):
        cli([*SEASON, "--out", "stopped.csv"])


def write_trained():
    import part_mm

    settings = {**RESNET, "default_hooks.checkpoint.max_keep_ckpts": 2}
    flags = dict(size=32, epochs=2, batch_size=8, holdout=0.45, precision="float32", cfg_options=settings)
    part_mm.train("demo", "photos", work_dir="trained", **flags)
    shutil.copy("trained/demo.py", "trained/config.txt")


def main(scratch, out):
    import torch

    torch.backends.mkldnn.enabled = False  # oneDNN crashes on convolutions this narrow
    (scratch / "hub").mkdir(parents=True)
    out.mkdir()
    os.chdir(scratch)
    os.environ.update(PART_MM_CACHE="cache", PART_MM_SCENES="none", PART_MM_DTYPE="float32")
    write_inputs()
    write_trained()
    with narrow_families(Path("hub")):
        write_fitted()
        Path("predictions.json").write_text(json.dumps({model: predictions(model) for model in MODELS}) + "\n")

    for folder in "photos", "few", "season":
        shutil.copytree(folder, out / folder)
    kept = [
        *MODELS,
        *("stranger.png", "detections.json", "checklist.csv", "rows.csv", "summary.csv", "stopped.csv.unfinished"),
        *("answers.json", "predictions.json", "fitted/fit.json", "fitted/update.json"),
        *(f"trained/{name}" for name in ("epoch_1.pth", "config.txt", "plan.json", "split.json", "result.json")),
    ]
    for name in kept:
        (out / name).parent.mkdir(exist_ok=True)
        shutil.copy(name, out / name)


if __name__ == "__main__":
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))
