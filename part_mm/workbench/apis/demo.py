"""The whole workflow on synthetic birds."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from ...apis.making import train
from ...utils.errors import PartError
from ...utils.folders import make_folder
from .pages import explain, report

if TYPE_CHECKING:
    from ...engine.launch import Outcome


def demo(work_dir: str | Path | None = None, data_only: bool = False) -> "Outcome | None":
    """Draw look-alike birds, train a small PART on them, and picture its parts. It needs no network.

    Args:
        work_dir: The default is a new folder in work_dirs.
        data_only: Draw the birds into the folder birds there, and train nothing.
    """
    from ..demo_birds import SPECIES, write_demo_set

    folder = Path(work_dir) if work_dir else make_folder(Path("work_dirs/demo"), numbered=True)[0]
    birds = folder / "birds"
    if data_only and birds.exists():
        raise PartError(f"{birds} exists. Choose another --work-dir.")
    if not data_only and any(folder.glob("*.pth")):
        raise PartError(f"{folder} holds an earlier run. Choose another --work-dir.")
    print(f"Drawing {len(SPECIES)} species of synthetic birds into {birds}", flush=True)
    write_demo_set(birds)
    if data_only:
        print(f"To train on them: part-mm train demo --data-root {shlex.quote(str(birds))} --no-groups")
        return None

    from ..pages.parts_picture import write_discovered_parts

    outcome = train("demo", birds, work_dir=folder, reading=dict(no_groups=True))  # Each bird is drawn anew.
    unseen = [birds / "test" / species / f"{i:03}.png" for i in range(3) for species in SPECIES]
    write_discovered_parts(outcome.checkpoint, unseen, len(SPECIES), folder / "parts.png")
    report(outcome.checkpoint, birds, folder)
    (explained,) = explain(outcome.checkpoint, unseen[0], folder)
    print(f"To look at: {folder / 'report.html'}, {explained.sheet}, and the parts in {folder / 'parts.png'}")
    return outcome
