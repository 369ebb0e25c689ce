"""`run_table.py --part-metrics`: what `test --part-metrics` gives for each finished run."""

import sys
import tempfile
from contextlib import redirect_stdout

from paper_tables.rows import Row, asked_config, say
from part_mm.engine import run_data, settings
from part_mm.engine.options import EvaluateOptions
from part_mm.engine.testing import evaluate
from part_mm.evaluation.part_quality import require_landmarks
from part_mm.formats.model_file import MODEL_FILE
from part_mm.formats.results import RESULT_FILE
from part_mm.utils.user_modules import import_users_modules

PART_METRICS = {"NMI": "parts/nmi", "ARI": "parts/ari"}  # each column's heading, and its key in a result


def _has_parts(row: Row) -> bool:
    head = asked_config(row.options).model.get("head") or {}
    return bool(head.get("parts"))


def require_keypoints(row: Row) -> None:
    """Before hours of training, and not after."""
    if not _has_parts(row):
        return
    cfg = asked_config(row.options)
    settings.apply_data_flags(cfg, row.options.data_root, row.options.reading)
    require_landmarks(run_data.read_data(cfg).root)


def add_part_metrics(row: Row) -> None:
    """Score the runs that lack them. The figures join each run's `result.json`, so that this is done once."""
    if not _has_parts(row):
        return
    import_users_modules(row.imported)
    for work_dir, result in row.runs.items():
        if result.metrics.keys() >= set(PART_METRICS.values()):
            continue
        say(f"Scoring the parts of {work_dir}")
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch, redirect_stdout(sys.stderr):
            options = EvaluateOptions(
                work_dir / MODEL_FILE,
                split="val" if result.split == "val" else None,
                part_metrics=True,
                device=row.options.device,
                work_dir=scratch,
            )
            metrics = evaluate(options).metrics
        result.metrics |= {key: float(value) for key, value in metrics.items() if key.startswith("parts/")}
        result.save(work_dir / RESULT_FILE)
