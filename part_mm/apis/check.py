"""What a data root holds, and what is wrong with it."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..datasets.audit import Audit, audit
from ..datasets.catalog import Catalog
from ..datasets.layouts import read_catalog


@dataclass
class Check:
    catalog: Catalog
    audit: Audit

    @property
    def trainable(self) -> bool:
        return not self.audit.unreadable and len(self.catalog.classes) > 1

    def as_json(self) -> dict[str, Any]:
        catalog = self.catalog
        counts = Counter(photo.label for photo in catalog.photos())
        return {
            "format_version": 1,
            "layout": catalog.layout,
            "classes": catalog.classes,
            "splits": {name: len(photos) for name, photos in catalog.splits.items()},
            "counts": {name: counts[label] for label, name in enumerate(catalog.classes)},
            "problems": [problem._asdict() for problem in self.audit.problems],
            "trainable": self.trainable,
        }

    def __str__(self) -> str:
        facts = self.as_json()
        splits = ", ".join(f"{count:,} {name}" for name, count in facts["splits"].items())
        lines = [f"{self.catalog.root}: {facts['layout']} layout, {len(facts['classes']):,} classes, {splits}"]
        counts = sorted(facts["counts"].values())
        if len(counts) <= 40:
            lines += [f"{count:8,}  {name}" for name, count in facts["counts"].items()]
        else:
            lines.append(f"{counts[0]:,} to {counts[-1]:,} images a class; --json lists them")
        lines += [f"{path}: {problem}" for path, problem in self.audit.problems]
        verdict = "Ready to train."
        if len(counts) < 2:
            verdict = "Training needs at least two classes."
        elif self.audit.unreadable:
            verdict = f"Training would stop on {len(self.audit.unreadable):,} missing or unreadable images."
        return "\n".join([*lines, f"Problems: {len(self.audit.problems):,}. {verdict}"])


def check(data_root: str | Path) -> Check:
    catalog = read_catalog(data_root)
    return Check(catalog, audit(catalog))
