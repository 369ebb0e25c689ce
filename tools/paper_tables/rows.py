"""A row of `tools/run_table.py`: which of its runs are finished and still valid, and what the rest will cost."""

import hashlib
import itertools
import multiprocessing
import shutil
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmengine.config import Config

from paper_tables import user_code
from paper_tables.estimate import Estimate, estimate
from paper_tables.run_inputs import INPUTS_FILE, RunInputs
from part_mm.engine import settings
from part_mm.engine.options import TrainOptions
from part_mm.formats.results import RESULT_FILE, Result
from part_mm.utils.errors import PartError, counted
from part_mm.utils.files import find_config, shipped_configs
from part_mm.utils.user_code import named_modules
from part_mm.utils.user_modules import import_users_modules


@dataclass
class Row:
    config: str
    options: TrainOptions
    imported: Sequence[str]  # by --import
    modules: dict[str, Path]  # the files of the user's own modules, by name
    inputs: RunInputs
    folder: Path
    seeds: Sequence[int]
    runs: dict[Path, Result] = field(default_factory=dict)  # the finished ones, by their folder

    @classmethod
    def open(
        cls, options: TrainOptions, imported: Sequence[str], parent: Path, seeds: Sequence[int], keep_older: bool
    ) -> "Row":
        """The row of `options.config`, whose folder is under `parent`."""
        config = str(options.config)
        modules = _find_modules(options, imported)
        inputs = user_code.inputs_of(config, modules)
        folder = _choose_folder(parent / folder_name(config), inputs, keep_older)
        row = cls(config, options, imported, modules, inputs, folder, seeds)
        row.read_results()
        return row

    def read_results(self) -> None:
        for work_dir in self.unfinished().values():
            if (work_dir / RESULT_FILE).exists():
                self.runs[work_dir] = Result.load(work_dir / RESULT_FILE)

    def unfinished(self) -> dict[int, Path]:
        """Each such run's folder, by its seed."""
        return {seed: work_dir for seed, work_dir in self._work_dirs().items() if work_dir not in self.runs}

    def by_seed(self) -> dict[int, Result]:
        """The finished runs."""
        return {seed: self.runs[work_dir] for seed, work_dir in self._work_dirs().items() if work_dir in self.runs}

    def _work_dirs(self) -> dict[int, Path]:
        return {seed: self.folder / f"seed{seed}" for seed in self.seeds}

    def before_run(self) -> None:
        """Record what the row is trained with, which must still be what it was opened with."""
        if changes := user_code.inputs_of(self.config, self.modules).changes_since(self.inputs):
            raise PartError(f"While the table ran, {' and '.join(changes)} changed. Start it again.")
        if not self.folder.exists():
            self.inputs.save(self.folder / INPUTS_FILE)


def folder_name(config: str) -> str:
    """A shipped config's name. A user's gains a digest of its settings, since an edited one is another experiment."""
    path = find_config(config).resolve()
    for name, shipped in shipped_configs().items():
        if shipped.resolve() == path:
            return name
    return f"{path.stem}_{hashlib.sha256(repr(settings.load_config(path).to_dict()).encode()).hexdigest()[:8]}"


def asked_config(options: TrainOptions) -> Config:
    cfg = settings.load_config(find_config(str(options.config)))
    settings.apply_overrides(cfg, options.cfg_options)
    return cfg


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)  # The table alone goes to standard output.


def say_cost(rows: Sequence[Row], processes: int) -> None:
    """Time a few steps of each config that has runs to do."""
    rows = [row for row in rows if row.unfinished()]
    if not rows:
        say("Every run has finished, so there is nothing to train.")
        return
    say("The cost of what is left, from a few steps of each config:")
    total_steps = 0
    total_hours = 0.0
    total_disk = 0
    for row in rows:
        try:
            cost = _in_a_new_process(_estimate, row.options, row.imported)
        except BrokenProcessPool:
            raise PartError(f"{row.config} was killed, most likely for want of memory. Try --low-memory.") from None
        work_dirs = row.unfinished().values()
        runs_left = sum(_share_left(work_dir, cost.epochs) for work_dir in work_dirs)
        steps = round(cost.steps * runs_left)
        hours = cost.seconds * runs_left / 3600
        disk = sum(max(0, cost.disk_bytes - _bytes_in(work_dir)) for work_dir in work_dirs)
        memory = f"{cost.peak_bytes / 1e9:.1f} GB of memory" if cost.peak_bytes else "unknown memory"
        seeds = f"{len(work_dirs)} of {counted(len(row.seeds), 'seed')}"
        say(f"  {row.config}, {seeds}: {steps:,} steps, {hours:,.2f} hours, {memory}, {disk / 1e9:,.2f} GB of disk")
        total_steps += steps
        total_hours += hours
        total_disk += disk
    nearest_folder = next(folder for folder in rows[0].folder.absolute().parents if folder.exists())
    free = shutil.disk_usage(nearest_folder).free
    say(f"In all: {total_steps:,} steps and about {total_hours:,.2f} hours on {cost.device}.")
    say(f"The runs will leave {total_disk / 1e9:,.2f} GB on a disk that has {free / 1e9:,.2f} GB free.")
    if total_disk > free:
        say("Note: that will not fit. Choose another --work-dir, or delete the epoch_N.pth of runs that have finished.")
    if processes > 1:
        say(f"That is for one process. With {processes} GPUs, the hours and the memory of each are less.")


def _share_left(work_dir: Path, epochs: int) -> float:
    """Of a run that may have been interrupted."""
    done = max((int(path.stem.removeprefix("epoch_")) for path in work_dir.glob("epoch_*.pth")), default=0)
    return max(0.0, 1 - done / epochs)


def _bytes_in(work_dir: Path) -> int:
    return sum(path.stat().st_size for path in work_dir.glob("*.pth"))


def _estimate(options: TrainOptions, imported: Sequence[str]) -> Estimate:
    multiprocessing.set_start_method(None, force=True)  # as in a run of its own, or mmengine would warn
    import_users_modules(imported)
    return estimate(options)


def _in_a_new_process(function: Callable, *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _find_modules(options: TrainOptions, imported: Sequence[str]) -> dict[str, Path]:
    named = named_modules(asked_config(options))
    if not named and not imported:
        return {}
    return _in_a_new_process(user_code.find_files, find_config(str(options.config)), named, imported)


def _choose_folder(wanted: Path, inputs: RunInputs, keep_older: bool) -> Path:
    """The first of `wanted`, `wanted_2` and so on that is new, or whose runs had these inputs."""
    reason = None
    for number in itertools.count(1):
        folder = wanted if number == 1 else wanted.with_name(f"{wanted.name}_{number}")
        if not folder.exists():
            break
        unrecorded = RunInputs(inputs.settings, {}, "")  # Runs of format 2 and before have no such file.
        earlier = RunInputs.load(folder / INPUTS_FILE) if (folder / INPUTS_FILE).exists() else unrecorded
        if changes := inputs.changes_since(earlier):
            reason = f"{' and '.join(changes)} changed after {folder} was trained, so its runs are not reused."
        elif earlier.part_mm != inputs.part_mm and not keep_older:
            reason = (
                f"part_mm's own model code changed after {folder} was trained, so its runs are not reused. "
                "To reuse them all the same, pass --keep-older-runs."
            )
        else:
            return folder
    if reason:
        say(f"Note: {reason}")
    return folder
