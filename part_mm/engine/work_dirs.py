"""Finds the earlier run that a command means, and checks that it may be resumed."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..compat.checkpoints import read_checkpoint
from ..datasets.catalog import Catalog
from ..formats.model_file import MODEL_FILE, card_if_ours
from ..photos.content import digests
from ..photos.files import natural
from ..utils.errors import PartError, some_of
from ..utils.nested import differences, flattened
from ..utils.versions import PLAN_FORMAT
from .hooks.checkpoint import latest_checkpoint, require_whole_state

PLAN_FILE = "plan.json"
# What makes a run the same run, and what may differ within that.
_DEFINING = re.compile(
    r"(model|data_preprocessor|optim_wrapper|train_dataloader\.(dataset|sampler|batch_sampler))\.|randomness.seed"
)
_FREE = re.compile(
    r"\b(init_cfg|with_cp|predict_parts|data_root|split_file|holdout|_scope_|reading|metainfo|fused)\b"
    r"|optim_wrapper\.(type|dtype)$|^model\.data_preprocessor"
)


class AnotherRun(PartError):
    """A checkpoint is not of the run that was asked for."""


def runs_on(data_root: Path, *names: str) -> list[Path]:
    """The folders under work_dirs/ with one of these names whose run had these data, or a moved copy. Newest first."""
    pattern = re.compile(f"({'|'.join(map(re.escape, names))})(_\\d+)?")
    found = {path: _data_root_of(path) for path in Path("work_dirs").glob("*") if pattern.fullmatch(path.name)}
    alike = [path for path, root in found.items() if root is None or root.name == data_root.name]
    alike = [path for path in alike if found[path] is not None or any(path.glob("*.pth"))]
    return sorted(alike, key=lambda path: (found[path] == data_root, natural(path.name)), reverse=True)


def _data_root_of(folder: Path) -> Path | None:
    try:
        if (folder / PLAN_FILE).is_file():
            return PLAN_FORMAT.read(folder / PLAN_FILE, lambda data_root, lines: Path(data_root))
        file = latest_checkpoint(folder) or folder / MODEL_FILE  # format 1 kept no plan
        card = card_if_ours(read_checkpoint(file), file)
        return card.data_root if card else None
    except (ValueError, KeyError):
        return None


def read_to_resume(path: Path) -> dict[str, Any]:
    try:
        checkpoint = read_checkpoint(path)
    except PartError as error:
        others = sorted({*path.parent.glob("epoch_*.pth")} - {path}, key=lambda other: natural(other.name))
        if others:
            raise PartError(f"{error} Go on from the one before it with --resume {others[-1]}.") from error
        raise PartError(f"{error} Start again in a new --work-dir.") from error
    require_whole_state(checkpoint, path)
    return checkpoint


def require_same_run(
    checkpoint: Mapping[str, Any], path: Path, config: Mapping[str, Any], catalog: Catalog, batch: int
) -> None:
    """Name all that has changed since the checkpoint was written."""
    before, now = (
        {key: value for key, value in flattened(each).items() if _DEFINING.match(key) and not _FREE.search(key)}
        for each in (checkpoint.get("config", config), config)
    )
    changes = differences(before, now)
    if (was := checkpoint["meta"].get("global_batch") or batch) != batch:
        changes.append(f"the global batch was {was}, now {batch}")
    if "training_files" in checkpoint:
        photos = catalog.splits["train"]
        found = digests(catalog.root / photo.path for photo in photos)
        files = [(Path(photo.path).name, photo.label, digest) for photo, digest in zip(photos, found, strict=True)]
        old, new = Counter(map(tuple, checkpoint["training_files"])), Counter(files)
        for which, words in (new - old, "new, changed or relabelled"), (old - new, "gone"):
            if which and "train_dataloader.dataset.indices" not in now:
                changes.append(f"training photographs are {words} ({some_of([name for name, *_ in which])})")
    if changes:
        raise AnotherRun(
            f"{path} is of another run: {'; '.join(changes[:6])}{' and more' * (len(changes) > 6)}. Resume with the "
            f"same data and global batch, and the same flags or the config saved in {path.parent}. To go on with the "
            "changes, start a new run with --pretrained and that file."
        )
