"""The error report: one self-contained page, and the same figures as JSON."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, TypedDict
from urllib.parse import quote

import numpy as np
import torch

from ..datasets.catalog import Catalog
from ..datasets.content import digests
from ..datasets.images import UnreadableImage, read_image
from ..datasets.layouts import read_catalog
from ..datasets.wrapping import innermost
from ..engine.embedding import model_features
from ..engine.run_data import unseen_split
from ..errors import PartError
from ..evaluation import findings
from ..evaluation.cross_check import unseen_margins
from ..evaluation.findings import Scored
from ..formats.model_file import ModelCard
from ..formats.outputs import require_ours_or_absent
from ..pages import charts
from ..pages.html import data_url, jpeg, render, write_text
from .load import as_model, preprocessing_of

REPORT_FORMAT = 1


class Report(TypedDict):
    """As report.json has it."""

    format_version: int
    model: dict[str, str | None]
    data: str
    scored_on: str  # test, hold-out, cross-validated or all
    not_scored: int  # images that the model has learned from
    accuracy: dict[str, Any]
    history: list[dict[str, float]]
    recall: list[dict[str, Any]]
    confusion: dict[str, Any]
    confused_pairs: list[dict[str, Any]]
    likely_wrong_labels: list[dict[str, Any]]
    calibration: dict[str, Any]
    unreadable: list[dict[str, str]]


def report(
    model: str | Path | Any,
    data_root: str | Path,
    out: str | Path,
    device: str | None = None,
    guide: str | Path | None = None,
    reading: Mapping[str, Any] | None = None,
) -> Report:
    """Write report.html and report.json into `out`, and return the figures.

    It links to the `guide` folder: by default `out`, or one called guide in or beside it, if a guide is there.
    """
    page, file = Path(out, "report.html"), Path(out, "report.json")
    require_ours_or_absent(page, "a page")
    require_ours_or_absent(file, "figures")
    link = _link_to_guide(Path(out), guide)
    name = "/".join(Path(model).absolute().parts[-2:]) if isinstance(model, str | Path) else "A loaded model"
    model = as_model(model, device, fold=True)
    card, _ = model.card, preprocessing_of(model)
    dataset = innermost(card.config.get("test_dataloader", {}).get("dataset", {}))
    catalog = read_catalog(
        data_root, level=dataset.get("level", "variant"), reading=reading or card.reading_for(data_root)
    )
    catalog = catalog.with_classes(card.classes)
    split = replace(unseen_split(catalog, card), skipped=[])
    catalog = split.apply(catalog)

    images, embeddings, mean_logits, unreadable = _score(
        model, catalog, catalog.banner if dataset.get("crop_banner", True) else 0
    )
    contents = dict(
        zip((image.path for image in images), digests(catalog.root / image.path for image in images), strict=True)
    )
    scored_on, scored, flattered = _choose_scored(images, contents, card)
    if not scored:
        raise PartError(f"None of the images in {catalog.root} can be read. `part-mm check` tells why.")
    if card.fit:
        suspects = findings.likely_wrong_labels(_as_fit_judged(images, contents, card), card.classes, None)
    else:
        suspects = findings.likely_wrong_labels(_before_memorising(images, embeddings, card), card.classes, mean_logits)
    figures = Report(
        format_version=REPORT_FORMAT,
        model={"name": name, "created": card.created},
        data=catalog.root.name,
        scored_on=scored_on,
        not_scored=len(split.unscored) + (len(images) - len(scored)) * (scored_on == "all"),
        accuracy=findings.accuracy(scored),
        history=card.history,
        recall=findings.recall(scored, card.classes),
        confusion=findings.confusion(scored, card.classes),
        confused_pairs=findings.confused_pairs(scored, card.classes, mean_logits),
        likely_wrong_labels=suspects,
        calibration={"temperature": card.temperature, **findings.calibration(scored)},
        unreadable=unreadable,
    )
    write_text(file, json.dumps(figures, indent=1))
    html = render(
        "report.html",
        **figures,
        flattered=flattered,
        guide=link,
        has_guide=card.fit is not None,
        thumbnail=cache(lambda path: data_url(jpeg(read_image(catalog.root / path, 480), 480))),
        curves=card.history and data_url(charts.training_curves(card.history), "png"),
        reliability=data_url(charts.reliability(figures["calibration"]["bins"]), "png"),
    )
    write_text(page, html)
    return figures


def _link_to_guide(out: Path, asked: str | Path | None) -> str | None:
    places = [Path(asked)] if asked else [out, out / "guide", out.absolute().parent / "guide"]
    found = next((place for place in places if (place / "guide.json").is_file()), None)
    if asked and not found:
        raise PartError(f"{asked} holds no guide. Write one with `part-mm guide`.")
    return quote(Path(os.path.relpath(found / "index.html", out)).as_posix()) if found else None


def _score(
    model: Any, catalog: Catalog, banner: int
) -> tuple[list[Scored], torch.Tensor, np.ndarray, list[dict[str, str]]]:
    """The images, their embeddings, the mean logits by class, and what cannot be read."""
    entries = [(split, photo) for split, photos in catalog.splits.items() for photo in photos]
    found, unreadable, count = {}, {}, len(catalog.classes)
    # The means are of images that the model never saw, where a class has any.
    sums, counts = np.zeros((2, count, count), np.float32), np.zeros((2, count, 1))
    for i, features in model_features(model, [catalog.root / photo.path for _, photo in entries], banner, "Scoring"):
        split, (path, label) = entries[i]
        if isinstance(features, UnreadableImage):
            unreadable[i] = {"path": path, "problem": features.reason}
            continue
        found[i] = (
            findings.score_image(path, split, label, features["logits"], model.card.temperature or 1.0),
            features["embedding"],
        )
        sums[int(split != "train"), label] += features["logits"]
        counts[int(split != "train"), label] += 1
    means = sums / np.maximum(counts, 1)
    embeddings = torch.from_numpy(np.array([found[i][1] for i in sorted(found)]))
    return (
        [found[i][0] for i in sorted(found)],
        embeddings,
        np.where(counts[1] > 0, means[1], means[0]),
        [unreadable[i] for i in sorted(unreadable)],
    )


def _choose_scored(images: list[Scored], contents: dict[str, str], card: ModelCard) -> tuple[str, list[Scored], bool]:
    """What is scored, those images, and whether the model may have learned from them."""
    for split, name in ("test", "test"), ("val", "hold-out"):
        if scored := [image for image in images if image.split == split]:
            return name, scored, False
    seen = set(card.seen or ())
    unseen = [image for image in images if contents[image.path] not in seen]
    if card.fit and len(unseen) < len(images):
        record, rows = card.fit, {digest: i for i, digest in enumerate(card.fit.digests[: len(card.fit.groups)])}
        judged = [(image, rows[contents[image.path]]) for image in images if contents[image.path] in seen]
        held_out = [
            image._replace(
                predicted=record.predicted[i], score=record.scores[i], rival=record.rivals[i], margin=record.margins[i]
            )
            for image, i in judged
            if record.predicted[i] >= 0
        ]
        if held_out:
            return "cross-validated", held_out + unseen, False
    return "all", unseen or images, card.seen is None or not unseen


def _as_fit_judged(images: list[Scored], contents: dict[str, str], card: ModelCard) -> list[Scored]:
    """With the margins that `fit` found for them, under the labels that they had then."""
    assert card.fit
    digest_of = dict(zip(card.fit.paths, card.fit.digests, strict=True))
    judged = {(digest, label): (label, 0.0) for digest, label in zip(card.fit.digests, card.fit.labels, strict=True)}
    judged |= {(digest_of[path], label): (rival, margin) for path, label, rival, margin in card.likely_wrong_labels}
    verdicts = (judged.get((contents[image.path], image.label), (image.rival, image.margin)) for image in images)
    return [image._replace(rival=rival, margin=margin) for image, (rival, margin) in zip(images, verdicts, strict=True)]


def _before_memorising(images: list[Scored], embeddings: torch.Tensor, card: ModelCard) -> list[Scored]:
    """Each training image with its lowest margin: now, early in training, or under a classifier that never saw it."""
    early = {(path, label): (rival, margin) for path, label, rival, margin in card.likely_wrong_labels}
    unseen = unseen_margins(embeddings, torch.tensor([image.label for image in images]), len(card.classes))
    judged = []
    for image, verdict in zip(images, unseen, strict=True):
        verdicts = [(image.rival, image.margin)]
        if image.split == "train":
            verdicts += [verdict, early.get((image.path, image.label), verdict)]
        rival, margin = min(verdicts, key=lambda pair: pair[1])
        judged.append(image._replace(rival=rival, margin=margin))
    return judged
