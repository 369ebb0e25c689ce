"""One run of `part-mm fit`: it plans, says what it will do, fits, and leaves its files in a folder."""

import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from mmengine.dist import is_main_process
from mmpretrain.models import ImageClassifier
from tqdm import tqdm

from ...compat.devices import describe, usable_device
from ...compat.distributed import from_the_first_process, print_once, start_processes
from ...formats.model_file import MODEL_FILE
from ...utils.errors import Interrupted, PartError
from ...utils.folders import make_folder, occupying
from ..recognizers import published
from ..recognizers.scenes import describer_name
from .finding_parts import PART_SAMPLE
from .options import FitOptions, Progress
from .plan import FitPlan, plan_fit
from .result import FIT_FILE, PARTS_FILE, FitResult
from .run import Fitted, run_fit

DrawParts = Callable[[ImageClassifier, list[Path], Path], None]  # the model, some photographs, and the file to write
_PICTURED = 8


def fit_and_save(options: FitOptions, draw_parts: DrawParts) -> FitResult:
    """Under torchrun, the processes share the embedding, and each gets the result."""
    device = usable_device(options.device, mps=True)
    launcher = "pytorch" if int(os.environ.get("WORLD_SIZE", 1)) > 1 else "none"
    start_processes(launcher, dict(backend="nccl"), device)
    plan = plan_fit(options, device)
    describer = describer_name() if plan.catalog.splits and not plan.catalog.no_groups else None
    stored = plan.earlier.backbones if plan.earlier else ()
    needed = [name for name in dict.fromkeys([*plan.networks, describer]) if name and name not in stored]
    downloads = [download for name in needed if (download := published.to_download(name))]
    if options.work_dir and any(Path(options.work_dir).glob("*.pth")):
        raise PartError(
            f"{options.work_dir} holds an earlier model, which stays. Choose another --work-dir, or leave it out."
        )

    catalog = plan.catalog
    lines = catalog.describe() if catalog.splits else [f"Classes: {len(catalog.classes):,}, by their names"]
    print_once("\n".join(lines))
    backbones = " + ".join(name for name in plan.networks if name in plan.backbones)
    print_once(f"Backbones: {backbones}, frozen, on {describe(device)}, in {str(plan.dtype).removeprefix('torch.')}")
    if downloads:
        print_once(f"Downloading, once: {', '.join(downloads)}")
    wanted = Path(options.work_dir or Path("work_dirs", catalog.root.name))
    folder, is_new = from_the_first_process(lambda: make_folder(wanted, numbered=not options.work_dir))

    result = None
    if is_main_process():
        with occupying(folder, is_new):
            fitted = run_with_progress(plan, options.progress)
            assert fitted is not None
            result = FitResult.of(folder / MODEL_FILE, fitted, plan)
            fitted.model_file().save(result.checkpoint)
            if result.parts:
                draw_parts(fitted.network, [catalog.root / path for path in _to_picture(fitted)], folder / PARTS_FILE)
            result.save(folder / FIT_FILE)
        print_once(result.summary(fitted.learned.grouped_by))
    else:
        run_with_progress(plan, options.progress)
    shared = from_the_first_process(lambda: result)
    assert shared is not None
    return shared


def run_with_progress(plan: FitPlan, progress: Progress | None) -> Fitted | None:
    try:
        with closing(_ProgressBar()) as bar:
            return run_fit(plan, progress or bar.show)
    except KeyboardInterrupt:
        advice = "What was embedded is in the cache: the same command goes on from there."
        raise Interrupted(f"Interrupted. {advice}") from None


def _to_picture(fitted: Fitted) -> list[str]:
    """One photograph from each of some classes, from among those whose tokens the cache holds."""
    record = fitted.record
    cached = sorted(record.training_rows(), key=lambda row: record.digests[row])[:PART_SAMPLE]
    first_of_class: dict[int, int] = {}
    for row in cached:
        first_of_class.setdefault(record.labels[row], row)
    rows = list(dict.fromkeys([*first_of_class.values(), *cached]))
    return [record.paths[row] for row in rows[:_PICTURED]]


class _ProgressBar:
    """A bar for each stage, in a terminal."""

    def __init__(self) -> None:
        self.stage = ""
        self.bar = tqdm(disable=True)

    def show(self, stage: str, done: int, total: int) -> None:
        if stage != self.stage:
            self.bar.close()
            self.stage = stage
            self.bar = tqdm(
                desc=stage,
                total=total,
                leave=False,
                unit=" photographs",
                bar_format=None if total else "{desc}...",
                disable=None if is_main_process() else True,  # None: hidden unless in a terminal
                smoothing=0,
            )
        self.bar.update(done - self.bar.n)

    def close(self) -> None:
        self.bar.close()
