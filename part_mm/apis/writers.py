"""Predictions as CSV or JSON, written as they come."""

import csv
import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any, TextIO

from tqdm import tqdm

from ..datasets.spreadsheet import spreadsheet_text
from ..errors import PartError, some_of
from ..files import replacing
from ..formats.outputs import require_ours_or_absent
from .inputs import Source, each_source
from .load import as_model
from .prediction import NOT_SURE, Prediction, iter_predictions
from .sorting import best_to_label, copy_by_label


def write_csv(
    predictions: Iterable[Prediction], file: TextIO, top_k: int, with_guess: bool, with_familiarity: bool = False
) -> None:
    """Columns: path, label, score, the runners-up, the best guess where the label may not be it, error, familiarity."""
    runners_up = [f"{name}_{rank}" for rank in range(2, top_k + 1) for name in ("label", "score")]
    columns = [
        "path",
        "label",
        "score",
        *runners_up,
        *["best_guess"] * with_guess,
        "error",
        *["familiarity"] * with_familiarity,
    ]
    writer = csv.DictWriter(file, columns, lineterminator="\n")
    writer.writeheader()
    for prediction in predictions:
        row = {"path": prediction.path or "", "error": prediction.error or ""}
        for rank, (name, score) in enumerate(prediction.top, 1):
            suffix = f"_{rank}" if rank > 1 else ""
            row.update({f"label{suffix}": name, f"score{suffix}": f"{score:.4f}"})
        if prediction.top and with_guess:
            row.update(label=prediction.label or NOT_SURE, best_guess=prediction.top[0][0])
        if prediction.familiarity is not None:
            row["familiarity"] = f"{prediction.familiarity:.4f}"
        writer.writerow({column: spreadsheet_text(cell) for column, cell in row.items()})


def as_record(prediction: Prediction) -> dict[str, Any]:
    record = {**asdict(prediction), "top": [{"label": name, "score": score} for name, score in prediction.top]}
    return {key: value for key, value in record.items() if key != "familiarity" or value is not None}


def write_json(predictions: Iterable[Prediction], file: TextIO) -> None:
    file.write("[")
    for i, prediction in enumerate(predictions):
        file.write(("," if i else "") + "\n" + json.dumps(as_record(prediction)))
    file.write("\n]\n")


def check_output(out: Path | None) -> None:
    if out is not None:
        if out.suffix.lower() not in (".csv", ".json"):
            raise PartError(f"--out must end in .csv or .json, not be {out}.")
        require_ours_or_absent(out, "predictions")


def save_predictions(
    checkpoint: str | Path | Any,
    inputs: list[str],
    out: Path | None,
    top_k: int,
    threshold: float,
    device: str | None,
    copy_into: Path | None = None,
    to_label: int | None = None,
    **options: Any,
) -> None:
    """Stream predictions into `out`, or to standard output. Progress and bad files go to standard error."""
    check_output(out)

    def sources() -> Iterator[Source]:  # less the output, should it lie among the photographs
        ours = [path.absolute() for path in (out, copy_into) if path]
        return (path for path in each_source(inputs) if not any(map(Path(str(path)).absolute().is_relative_to, ours)))

    if not (total := sum(1 for _ in sources())):
        raise PartError(f"There are no files in {some_of(inputs)}.")
    model, failed = as_model(checkpoint, device, fold=True), 0
    if model.card.temperature is None:
        print(
            "Note: the scores are not calibrated, since this checkpoint has no temperature from a hold-out.",
            file=sys.stderr,
        )

    fitted = model.card.fit is not None

    def watched() -> Iterator[Prediction]:
        nonlocal failed
        shown = tqdm(sources(), "Predicting", total, unit=" images", disable=None)
        if to_label is None:
            found: Iterable[Prediction] = iter_predictions(model, shown, top_k, threshold, **options)
        else:
            found = best_to_label(model, shown, to_label, top_k, threshold, **options)
        for prediction in found:
            if copy_into and not prediction.error:
                copy_by_label(prediction, copy_into)
            if prediction.error:
                failed += 1
                tqdm.write(f"Cannot read {prediction.path}: {prediction.error}", sys.stderr)
            yield prediction
        if failed == total:
            raise PartError("None of the inputs is a readable image.")

    with ExitStack() as stack:
        file = sys.stdout
        if out is not None:
            partial = stack.enter_context(replacing(out))
            file = stack.enter_context(partial.open("w", encoding="utf-8", errors="backslashreplace", newline=""))
        if out is not None and out.suffix.lower() == ".json":
            write_json(watched(), file)
        else:
            write_csv(watched(), file, min(top_k, len(model.card.classes)), threshold > 0 or fitted, fitted)
    print(f"{total - failed:,} scored, {failed:,} unreadable" + (f": {out}" if out else ""), file=sys.stderr)
