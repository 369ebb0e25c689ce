"""The result of `part-mm check`, as JSON and in words."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from ...datasets.catalog import MAX_CLASSES, Catalog
from ...datasets.groups.audit import Audit, notes_on
from ...utils.errors import counted
from ...utils.versions import CHECK_FORMAT


@dataclass
class Check:
    catalog: Catalog
    audit: Audit

    @property
    def trainable(self) -> bool:
        classes_fit = 1 < len(self.catalog.classes) <= MAX_CLASSES
        return classes_fit and not self.audit.unreadable and "train" in self.catalog.splits

    def as_json(self) -> dict[str, Any]:
        catalog = self.catalog
        counts = Counter(photo.label for photo in catalog.photos())
        return {
            "format_version": CHECK_FORMAT.version,
            "layout": catalog.layout,
            "classes": catalog.classes,
            "splits": {name: len(photos) for name, photos in catalog.splits.items()},
            "counts": {name: counts[label] for label, name in enumerate(catalog.classes)},
            "reason": catalog.reason,
            "notes": catalog.notes,
            "problems": [problem._asdict() for problem in [*self.audit.problems, *catalog.warnings]],
            "not_scored": self.audit.with_training(catalog),
            "trainable": self.trainable,
        }

    def __str__(self) -> str:
        facts = self.as_json()
        lines = self.catalog.describe()
        counts = sorted(facts["counts"].values())
        if len(counts) <= 40:
            lines += [f"{count:8,}  {name}" for name, count in facts["counts"].items()]
        else:
            lines.append(f"{counts[0]:,} to {counts[-1]:,} images a class; --json lists them")
        others = self.audit.problems[len(self.audit.unreadable) :]
        lines += [f"{path}: {problem}" for path, problem in self.audit.unreadable]
        lines += notes_on(others, "--json lists them")
        verdict = "Ready to train."
        if len(counts) < 2:
            verdict = "Training needs at least two classes."
        elif len(counts) > MAX_CLASSES:
            verdict = f"`fit` would stop: {len(counts):,} classes are over its limit of {MAX_CLASSES:,}."
        elif "train" not in self.catalog.splits:
            verdict = "There is nothing to train on. `test` and `report` can score it."
        elif self.audit.unreadable:
            verdict = f"Training would stop on {counted(len(self.audit.unreadable), 'missing or unreadable image')}."
        elif self.catalog.warnings:
            verdict = "Ready to train, once you have looked at the notes above."
        return "\n".join([*lines, f"Problems: {len(facts['problems']):,}. {verdict}"])
