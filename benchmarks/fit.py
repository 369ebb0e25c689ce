"""What `part-mm fit` scores and costs.

    python benchmarks/fit.py DATA_ROOT... [--tables NAME...] [--strangers DIR] [--keep DIR]

Without a test split, every other file of each class is taken for one, in name order. The tables are:

accuracy   the defaults, beside the best plain probe of either backbone (see probes.py)
few-shot   1, 2 and 5 photographs a class, beside the names alone and the photographs alone: means of ten draws
day-one    a model from names, updated with 5, 20 and 60 labels drawn at random: means of ten draws
framing    DINOv2-S on the whole photograph, on its middle, and as `fit` chooses
unknown    how well strangers are told, where each quarter of the classes in turn is left out of training
speed      each command's CPU time by default, as a ratio to float32, on the first data set. Use OMP_NUM_THREADS=1
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from functools import cache, cached_property
from pathlib import Path
from statistics import fmean
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from intervals import paired_difference
from probes import best_of, embed, probe_answers, train_and_test
from sklearn.metrics import roc_auc_score
from torch import Tensor

import part_mm
from part_mm.compat.autocast import fastest_dtype
from part_mm.datasets.catalog import Catalog, Photo
from part_mm.datasets.layouts import read_catalog
from part_mm.photos.files import files_under
from part_mm.workbench.fitting.class_names import name_embeddings
from part_mm.workbench.fitting.plan import DEFAULT_BACKBONES
from part_mm.workbench.fitting.solving import solve
from part_mm.workbench.recognizers.frozen import FrozenNetwork
from part_mm.workbench.recognizers.loading import recognizer_for, require_fit_record
from part_mm.workbench.recognizers.published import load_network

DRAWS, SHOTS, LABELS = 10, (1, 2, 5), (5, 20, 60)
TIMED_CLASSES, TIMED_OF_A_CLASS = 3, 12
DINOV2, SIGLIP2 = DEFAULT_BACKBONES


def link(catalog: Catalog, photos: Iterable[Photo], out: Path) -> Path:
    for photo in photos:
        target = out / catalog.classes[photo.label].replace("/", "-") / Path(photo.path).name
        target.parent.mkdir(parents=True, exist_ok=True)
        target.symlink_to(catalog.root / photo.path)
    return out


def with_a_test_split(root: Path, out: Path) -> Path:
    catalog = read_catalog(root)
    if "test" in catalog.splits:
        return root
    for split, photos in zip(("train", "test"), train_and_test(catalog), strict=True):
        link(catalog, photos, out / split)
    return out


@cache
def network(name: str) -> FrozenNetwork:
    return load_network(name)[0]


def quietly(work: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    with redirect_stdout(sys.stderr):
        return work(*arguments, **options)


class Data:
    """A data set, with the groups and the scored photographs that `fit` finds by default."""

    def __init__(self, root: Path, keep: Path) -> None:
        self.name, self.keep = root.name, keep / root.name
        self.root = with_a_test_split(root, self.keep / "data")
        self.result = quietly(part_mm.fit, self.root, self.keep / "default")
        self.model = recognizer_for(self.result)
        self.record = require_fit_record(self.model.card, self.name)
        self.paths = [self.model.training_set.root / path for path in self.record.paths]
        self.labels, self.groups = torch.tensor(self.record.labels), torch.tensor(self.record.groups)
        self.train = torch.arange(len(self.groups))
        self.test = torch.tensor([row for row, split in enumerate(self.record.splits) if split == "test"])

    def embeddings(self, name: str, framing: float = 1.0) -> Tensor:
        network(name).framing = framing
        return torch.from_numpy(embed(network(name), self.paths))

    @cached_property
    def names(self) -> Tensor:
        return name_embeddings([network(SIGLIP2)], self.model.classes)[SIGLIP2]

    @cached_property
    def whole(self) -> dict[str, Tensor]:
        return {name: self.embeddings(name) for name in DEFAULT_BACKBONES}

    def shuffled(self, seed: int) -> Tensor:
        return torch.randperm(len(self.train), generator=torch.Generator().manual_seed(seed))

    def names_alone(self) -> str:
        logits = self.whole[SIGLIP2][self.test] @ self.names.T
        return f"{100 * (logits.argmax(1) == self.labels[self.test]).double().mean():.1f}"

    def top1(self, rows: Tensor, with_names: bool = True) -> tuple[float, float]:
        """Of a model that learns from those rows: on the test split, and on the rows themselves."""
        training = {name: each[rows] for name, each in self.whole.items()}
        groups = self.groups[rows].unique(return_inverse=True)[1]
        names = {SIGLIP2: self.names} if with_names else None
        solution = solve(training, self.labels[rows], groups, len(self.names), names, torch.arange(len(rows)))
        logits = solution.head(solution.neck(tuple(self.whole[name] for name in solution.used_backbones)))
        right = 100.0 * (logits.argmax(1) == self.labels)
        return float(right[self.test].mean()), float(right[rows].mean())


def accuracy(data: Data) -> str:
    """| Data | fit | The best probe | Difference (95% interval) | Cross-validated | Framings |"""
    labels, result = data.labels.numpy(), data.result
    embeddings = {name: data.embeddings(name).numpy() for name in DEFAULT_BACKBONES}
    answers = probe_answers(embeddings, labels, data.train.numpy(), data.test.numpy())
    rival = best_of(answers)
    theirs = answers[rival]
    ours = np.array(data.record.predicted)[data.test] == labels[data.test]
    difference = paired_difference(["".join(map(str, 1 * ours))], ["".join(map(str, 1 * theirs))])
    return (
        f"{result.test_top1:.1f} | {100 * theirs.mean():.1f}: {rival} | {difference} | "
        f"{result.cross_validated_top1:.1f} | {result.framing}"
    )


def few_shot(data: Data) -> str:
    """| Data | Names alone | One a class: alone; with names | Two | Five |"""
    cells = [data.names_alone()]
    for shots in SHOTS:
        orders = map(data.shuffled, range(DRAWS))
        draws = [torch.cat([rows[data.labels[rows] == k][:shots] for k in range(len(data.names))]) for rows in orders]
        means = [fmean(data.top1(rows, with_names)[0] for rows in draws) for with_names in (False, True)]
        cells.append(f"{means[0]:.1f}; {means[1]:.1f}")
    return " | ".join(cells)


def day_one(data: Data) -> str:
    """| Data | Names alone | 5 labels: top-1; % of them given back | 20 | 60 |"""
    cells = [data.names_alone()]
    for count in LABELS:
        top1, given_back = np.mean([data.top1(data.shuffled(seed)[:count]) for seed in range(DRAWS)], 0)
        cells.append(f"{top1:.1f}; {given_back:.1f}")
    return " | ".join(cells)


def framing(data: Data) -> str:
    """| Data | The whole photograph | The middle 60% | `fit` chooses |"""
    results = [
        quietly(part_mm.fit, data.root, data.keep / f"framing {asked}", backbone=DINOV2, parts=0, framing=asked)
        for asked in (1, 0.6, "auto")
    ]
    cells = [f"{result.test_top1:.1f}" for result in results[:2]]
    return " | ".join([*cells, f"{results[2].framing[DINOV2]:g}"])


def unknown(data: Data) -> str:
    """| Data | AUROC | Strangers called unknown, % | Known photographs called unknown, % | and unusual, % |"""
    embeddings = {name: data.embeddings(name, data.result.framing.get(name, 1)) for name in DEFAULT_BACKBONES}
    shuffled = torch.randperm(len(data.names), generator=torch.Generator().manual_seed(0))
    figures = []
    for quarter in range(4):
        is_known = ~torch.isin(data.labels, shuffled[quarter::4])
        rows = data.train[is_known[data.train]]
        classes, labels = data.labels[rows].unique(return_inverse=True)
        training = {name: each[rows] for name, each in embeddings.items()}
        solution = solve(training, labels, data.groups[rows], len(classes), {SIGLIP2: data.names[classes]})
        (new,) = solution.neck(tuple(embeddings[name][data.test] for name in solution.used_backbones))
        familiarities = solution.head.familiarity(new).numpy()
        figures.append(told_apart(familiarities[is_known[data.test]], familiarities[~is_known[data.test]]))
    return " | ".join(f"{figure:.1f}" for figure in np.mean(figures, 0))


def told_apart(known: np.ndarray, strangers: np.ndarray) -> np.ndarray:
    auroc = roc_auc_score([1] * len(known) + [0] * len(strangers), [*known, *strangers])
    return 100 * np.array(
        [auroc, np.mean(strangers < 0.05), np.mean(known < 0.05), np.mean((known >= 0.05) & (known < 0.1))]
    )


def against(data: Data, strangers: Path) -> None:
    """By kind, which is a stranger's folder, for the default backbones and for DINOv2-S alone."""
    small = quietly(part_mm.fit, data.root, data.keep / "small", backbone=DINOV2, parts=0)
    paths = [*(data.paths[row] for row in data.test), *files_under(strangers)]
    kinds = np.array(["known"] * len(data.test) + [path.parent.name for path in paths[len(data.test) :]])
    for name, model in ("The default", data.model), (DINOV2, recognizer_for(small)):
        outputs: dict[int, Any] = dict(model.cached_outputs(paths))
        values = np.array([outputs[row].familiarity for row in range(len(paths))])
        counts = [
            f"{kind} {np.sum(values[kinds == kind] < 0.05)} of {np.sum(kinds == kind)}" for kind in np.unique(kinds)
        ]
        print(f"{name}: AUROC {100 * roc_auc_score(kinds == 'known', values):.1f}; unknown: {', '.join(counts)}")


def speed(root: Path, scratch: Path) -> None:
    """Each command starts from an empty cache."""
    catalog = read_catalog(root)
    for label in range(TIMED_CLASSES):
        link(catalog, [p for p in catalog.splits["train"] if p.label == label][:TIMED_OF_A_CLASS], scratch / "data")
    paths, model = sorted(files_under(scratch / "data")), scratch / "float32/fit/model.pth"
    commands: dict[str, Callable[[Path], Any]] = {
        "fit": lambda out: part_mm.fit(scratch / "data", out),
        "predict": lambda out: part_mm.predict(model, paths),
        "explain": lambda out: part_mm.explain(model, paths[0], out),
        "guide": lambda out: part_mm.guide(model, None, out),
    }

    def seconds(name: str, dtype: str) -> float:
        with patch.dict(os.environ, PART_MM_DTYPE=dtype, PART_MM_CACHE=str(scratch / f"cache {dtype} {name}")):
            start = time.process_time()
            quietly(commands[name], scratch / dtype / name)
            return time.process_time() - start

    network(DINOV2)  # It pays for the imports.
    has_bfloat16 = fastest_dtype(torch.device("cpu")) == torch.bfloat16
    print(f"| On {len(paths)} photographs | Core-seconds in float32 | bfloat16, as a ratio to that |\n|---|---|---|")
    for name in commands:
        exact = seconds(name, "float32")
        ratio = f"{seconds(name, 'bfloat16') / exact:.2f}" if has_bfloat16 else "Unmeasured: this CPU lacks it"
        print(f"| {name} | {exact:.1f} | {ratio} |", flush=True)


TABLES = {"accuracy": accuracy, "few-shot": few_shot, "day-one": day_one, "framing": framing, "unknown": unknown}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("roots", nargs="+", type=Path)
    parser.add_argument("--tables", nargs="+", choices=[*TABLES, "speed"], default=[*TABLES, "speed"])
    parser.add_argument("--strangers", type=Path, help="photographs of none of the last data set's classes")
    parser.add_argument("--keep", type=Path, help="a new folder to keep the models in")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        tables = [TABLES[name] for name in args.tables if name in TABLES]
        sets = [Data(root, args.keep or Path(scratch)) for root in args.roots] if tables else []
        for table in tables:
            heading = str(table.__doc__)
            print(f"\n{heading}\n{'|---' * (heading.count('|') - 1)}|")
            for data in sets:
                with torch.no_grad():
                    print(f"| {data.name} | {table(data)} |", flush=True)
            if table is unknown and args.strangers:
                against(sets[-1], args.strangers)
        if "speed" in args.tables:
            print()
            speed(args.roots[0], Path(scratch))


if __name__ == "__main__":
    main()
