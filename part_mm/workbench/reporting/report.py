"""The figures of the error report: which photographs are scored, and what the model makes of them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import torch
from scipy.special import softmax
from tqdm import tqdm

from ...datasets.catalog import Catalog, Photo, on_decided_held_out
from ...datasets.groups.seen import ALL_SEEN, Seen, on_unscored_classes
from ...datasets.names import spaced
from ...formats.fit_record import FitRecord
from ...formats.own_data import select_scored
from ...formats.taxonomy import Taxonomy
from ...photos.content import digests
from ...photos.images import UnreadableImage
from ...utils.errors import PartError
from ...utils.versions import REPORT_FORMAT
from ..evaluation.confusions import recorded_answers
from ..evaluation.grouped_figure import grouped_figure
from ..evaluation.intervals import leading, on_cut_bursts
from ..evaluation.scored import Scored, score_image
from ..recognizers.recognizer import Recognizer, ScoredData
from ..recognizers.scenes import describe, describer_for
from . import findings
from .wrong_labels import LIKELY_FROM, likely_wrong_labels


class Report(TypedDict):
    """As report.json has it."""

    format_version: int
    model: dict[str, str | None]
    data: str
    scored_on: str  # test, hold-out, cross-validated or all
    not_scored: int  # images that the model has learned from, with their copies and groups
    accuracy: dict[str, Any]
    history: list[dict[str, float]]
    recall: list[dict[str, Any]]
    confusion: dict[str, Any]
    confused_pairs: list[dict[str, Any]]
    likely_wrong_labels: list[dict[str, Any]]
    calibration: dict[str, Any]
    unreadable: list[dict[str, str]]
    notes: list[str]  # on how far the score can be trusted
    ranks: list[dict[str, Any]]  # of a taxonomy
    acceptance: dict[str, Any]
    cross_validated: dict[str, Any] | None  # the same model's top-1 among its training photographs
    background: dict[str, Any] | None  # its share of the margin


def assess(
    recognizer: Recognizer,
    name: str,
    data_root: str | Path,
    reading: Mapping[str, Any] | None,
    taxonomy: Taxonomy | None,
) -> tuple[Report, Path, list[Scored]]:
    """The figures, the root that their paths start from, and the scored images."""
    card, classes = recognizer.card, recognizer.classes
    catalog = recognizer.read_data(data_root, reading).with_classes(classes)
    chosen = select_scored(card, catalog)
    catalog = replace(chosen.split, skipped=[]).apply(catalog)

    data, unreadable = _score_all(recognizer, catalog)
    if not data.images:
        raise PartError(f"None of the images in {catalog.root} can be read. `part-mm check` tells why.")
    cross_validated = _cross_validated(card.fit, data)
    scored_on, images = _select(data, chosen.name, chosen.photos, cross_validated)
    groups, in_bursts = _groups(recognizer, catalog, scored_on, images, chosen.seen)
    notes = [*chosen.seen.notes, *on_decided_held_out(catalog)]
    score, grouped = findings.score(images, groups), grouped_figure(card)
    if note := on_cut_bursts(in_bursts, score.photographs, score.top1, grouped[1] if grouped else None):
        notes.insert(0, note)
    held = set(card.split.holdout)
    whole_groups = cross_validated or [image for image in data.images if image.split == "val" and image.path in held]
    if in_bursts and whole_groups:  # Those were kept from training with their whole bursts, so they may lead.
        other = "cross-validated" if cross_validated else "hold-out"
        other_groups, _ = _groups(recognizer, catalog, other, whole_groups, chosen.seen)
        score, is_grouped = leading(score, findings.score(whole_groups, other_groups), in_bursts)
        if is_grouped:
            scored_on, images, groups = other, whole_groups, other_groups
    notes += on_unscored_classes(list(map(spaced, classes)), (image.label for image in images))
    is_flattered = scored_on == "all" and card.seen is None  # Format 1 does not record what it has learned from.
    if is_flattered:
        notes.append("Every photograph was scored. Where the model was trained on them, the figures are too good.")
    scores = _scores_of_every_class(recognizer, catalog, images)
    try:
        held_out = recognizer.held_out_answers
    except PartError:  # A model from `train` has left its photographs behind. The page says so.
        held_out = None
    record = None if scored_on == "cross-validated" else card.fit  # to hold the score against
    figures = Report(
        format_version=REPORT_FORMAT.version,
        model={"name": name, "created": card.created},
        data=catalog.root.name,
        scored_on=scored_on,
        not_scored=0 if chosen.name == "train" and scored_on == "cross-validated" else chosen.left_out,
        accuracy=findings.accuracy(images, score),
        history=card.history,
        recall=findings.recall(images, classes),
        confusion=findings.confusion(images, classes),
        confused_pairs=findings.confused_pairs(images, classes),
        likely_wrong_labels=_wrong_labels(recognizer, data, cross_validated + ([] if is_flattered else images)),
        calibration={"temperature": card.temperature, **findings.calibration(images)},
        unreadable=unreadable,
        notes=notes,
        ranks=findings.ranks(images, groups, classes, taxonomy, scores) if taxonomy else [],
        acceptance=findings.acceptance(images, groups, classes, held_out),
        cross_validated=findings.cross_validated(record, images, groups),
        background=None,
    )
    return figures, catalog.root, images


def _score_all(recognizer: Recognizer, catalog: Catalog) -> tuple[ScoredData, list[dict[str, str]]]:
    """Every image of every split in the catalog's order, and those that cannot be read."""
    entries = [(split, photo) for split, photos in catalog.splits.items() for photo in photos]
    outputs = recognizer.cached_outputs([catalog.root / photo.path for _, photo in entries], catalog.banner)
    images, embeddings, unreadable = {}, {}, {}
    num_classes = len(catalog.classes)
    sums = np.zeros((2, num_classes, num_classes), np.float32)  # of each class's logits: in training, and unseen
    counts = np.zeros((2, num_classes, 1))
    for index, output in tqdm(outputs, "Scoring", len(entries), False, unit=" photographs", disable=None):
        split, (path, label) = entries[index]
        if isinstance(output, UnreadableImage):
            unreadable[index] = {"path": path, "problem": output.reason}
            continue
        image = score_image(path, split, label, output.logits, recognizer.temperature)
        images[index] = image._replace(familiarity=output.familiarity, unknown_below=recognizer.unknown_below)
        embeddings[index] = output.embedding
        sums[int(split != "train"), label] += output.logits
        counts[int(split != "train"), label] += 1

    readable = sorted(images)
    in_training, unseen = sums / np.maximum(counts, 1)
    data = ScoredData(
        images=[images[index] for index in readable],
        digests=digests(catalog.root / images[index].path for index in readable),
        embeddings=torch.from_numpy(np.array([embeddings[index] for index in readable])),
        mean_logits=np.where(counts[1] > 0, unseen, in_training),  # unseen, where a class has any
    )
    return data, [unreadable[index] for index in sorted(unreadable)]


def _select(
    data: ScoredData, split: str, photos: list[Photo], cross_validated: list[Scored]
) -> tuple[str, list[Scored]]:
    """What `test` scores, with its name. Where that lies in no split, the cross-validated answers are added."""
    paths = {photo.path for photo in photos}
    unseen = [image for image in data.images if image.split == split and image.path in paths]
    if split == "train" and cross_validated:
        return "cross-validated", cross_validated + unseen
    if not unseen:
        raise PartError(ALL_SEEN)
    return {"test": "test", "val": "hold-out", "train": "all"}[split], unseen


def _cross_validated(record: FitRecord | None, data: ScoredData) -> list[Scored]:
    """The training photographs that `fit` answered without having seen them, under today's paths and labels."""
    digest_of = dict(zip(record.paths, record.digests, strict=True)) if record else {}
    answers = {digest_of[answer.path]: answer for answer in recorded_answers(record) if answer.split == "train"}
    return [
        answers[digest]._replace(path=image.path, label=image.label)
        for image, digest in zip(data.images, data.digests, strict=True)
        if image.split == "train" and digest in answers
    ]


def _groups(
    recognizer: Recognizer, catalog: Catalog, scored_on: str, images: list[Scored], seen: Seen
) -> tuple[list[int], int]:
    """The scored images' groups, for the interval, and how many of the images lie in training's bursts."""
    if scored_on == "cross-validated" and (record := recognizer.card.fit):
        as_fitted = dict(zip(record.digests, record.groups, strict=False))  # The training photographs come first.
        contents = digests(catalog.root / image.path for image in images)
        return [as_fitted.get(digest, -1 - row) for row, digest in enumerate(contents)], 0
    describer = None if catalog.is_official else describer_for(catalog, recognizer.device, recognizer.network.modules())
    if describer is None:
        return [seen.groups.get(image.path, -1 - row) for row, image in enumerate(images)], 0
    scored = describe(catalog, [Photo(image.path, image.label) for image in images], describer, recognizer.dtype)
    in_bursts = scored.in_bursts_of(describe(catalog, seen.learned, describer, recognizer.dtype))
    return scored.groups(catalog).numbers.tolist(), len(in_bursts)


def _scores_of_every_class(
    recognizer: Recognizer, catalog: Catalog, images: list[Scored]
) -> Iterator[tuple[int, np.ndarray]]:
    """By row, one at a time, since all together may not fit in memory. Cross-validation has kept only the best few."""
    record = recognizer.card.fit
    learned = {record.digests[row]: row for row in record.training_rows()} if record else {}
    files = [catalog.root / image.path for image in images]
    rows = []
    for row, digest in enumerate(digests(files)):
        if digest not in learned:
            rows.append(row)
        elif record and record.best_classes:
            stored = learned[digest]
            yield row, np.bincount(record.best_classes[stored], record.best_scores[stored], len(catalog.classes))
    for index, outputs in recognizer.cached_outputs([files[row] for row in rows], catalog.banner):
        if not isinstance(outputs, UnreadableImage):
            yield rows[index], softmax(outputs.logits / recognizer.temperature)


def _wrong_labels(recognizer: Recognizer, data: ScoredData, answers: list[Scored]) -> list[dict[str, Any]]:
    learned = set(data.digests if recognizer.card.seen is None else recognizer.card.seen)
    split_of = {}
    for image, digest in zip(data.images, data.digests, strict=True):  # Class folders in no split are read as train.
        split_of[image.path] = "new" if image.split == "train" and digest not in learned else image.split
    return [
        {
            "path": wrong.path,
            "split": split_of[wrong.path],
            "label": recognizer.classes[wrong.label],
            "suggested": recognizer.classes[wrong.rival],
            "suspicion": wrong.suspicion,
            "is_likely": wrong.suspicion >= LIKELY_FROM,
        }
        for wrong in likely_wrong_labels(recognizer.label_margins(data), answers)
    ]
