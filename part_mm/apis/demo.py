"""The whole workflow on synthetic birds."""

from pathlib import Path

import torch

from ..datasets.demo import SPECIES, write_demo_set
from ..datasets.images import fit_within, read_image, write_image
from ..engine.launch import Outcome
from ..engine.training import TrainOptions, train
from ..errors import PartError
from ..folders import make_folder
from ..inference.loading import recognizer_for
from ..pictures import contact_sheet, draw_parts
from .explain import explain_all
from .report import report


def write_demo_data(work_dir: str | Path | None = None) -> Path:
    """Draw the demo's birds into class folders, and return their root."""
    birds = _folder(work_dir) / "birds"
    if birds.exists():
        raise PartError(f"{birds} exists. Choose another --work-dir.")
    _draw(birds)
    return birds


def _folder(work_dir: str | Path | None) -> Path:
    return Path(work_dir) if work_dir else make_folder(Path("work_dirs/demo"), numbered=True)[0]


def _draw(birds: Path) -> None:
    print(f"Drawing {len(SPECIES)} species of synthetic birds into {birds}", flush=True)
    write_demo_set(birds)


def run_demo(work_dir: str | Path | None = None) -> Outcome:
    """Draw look-alike birds, train a small PART on them, and leave a report and pictures. It needs no network."""
    folder = _folder(work_dir)
    if any(folder.glob("*.pth")):
        raise PartError(f"{folder} holds an earlier run. Choose another --work-dir.")
    _draw(folder / "birds")
    outcome = train(TrainOptions("demo", data_root=str(folder / "birds"), work_dir=str(folder)))

    recognizer = recognizer_for(outcome.checkpoint, with_parts=True)
    unseen = [folder / "birds" / "test" / species / f"{i:03}.png" for i in range(3) for species in SPECIES]
    views = [recognizer.preprocessing.view(read_image(path)) for path in unseen]
    with torch.no_grad():
        feature_map = recognizer.network.extract_feat(recognizer.normalise(views))[0]
        _, parts = recognizer.network.head.parts.find(feature_map)
    pictures = [
        draw_parts(fit_within(view, 224), masks.numpy()) for view, masks in zip(views, parts.masks, strict=True)
    ]
    write_image(folder / "parts.png", contact_sheet(pictures, len(SPECIES)))
    report(outcome.checkpoint, folder / "birds", folder)
    (explained,) = explain_all(recognizer, unseen[0], folder)
    print(f"To look at: {folder / 'report.html'}, {explained.sheet}, and the parts in {folder / 'parts.png'}")
    return outcome
