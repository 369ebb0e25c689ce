"""The steps of `fit`, in order: embed, group, solve, score the other splits, find parts, assemble."""

from dataclasses import dataclass

import numpy as np
import torch
from mmengine.dist import is_main_process
from mmpretrain.models import ImageClassifier
from torch import Tensor

from ..compat.distributed import from_the_first_process
from ..datasets.bursts import find_groups
from ..datasets.catalog import Catalog, Photo
from ..datasets.content import digests
from ..datasets.copies import find_copies
from ..datasets.seen import copies_of_training
from ..datasets.splits import Split
from ..errors import PartError, some_of
from ..evaluation.cross_validation import Answers
from ..evaluation.wrong_labels import margins_with_and_without_burst
from ..formats.fit_record import FitRecord
from ..formats.model_file import ModelCard
from ..inference.frozen_features import THUMBNAIL, TIME
from ..layers.prototypes import STEADY, Prototypes, fit_prototypes, grid_labels, steadiness
from ..layers.ridge import CHUNK, Ridge
from ..models import published
from ..models.frozen import FrozenNetwork
from .assembling import Backbone, assemble
from .embedding import Embedded, Embedder, Progress, name_embeddings
from .plan import FitPlan
from .solving import Solution, solve

PART_SAMPLE = 320  # the photographs that prototypes are found on


@dataclass
class Fitted:
    network: ImageClassifier  # with its `card`
    record: FitRecord
    solution: Solution
    grouped_by: list[str]  # the kinds of evidence that joined any photographs
    embedded: int  # photographs that were not in the cache
    notes: list[str]


@dataclass
class _Solved:
    solution: Solution
    groups: list[int]  # for each training photograph
    grouped_by: list[str]


@dataclass
class _HeldOut:
    """The val and test photographs that are scored."""

    photos: list[Photo]
    splits: list[str]
    embeddings: Tensor  # (n,D), after the neck
    copies: set[str]  # the paths of those that copy a training photograph, and are not among `photos`


def run_fit(plan: FitPlan, progress: Progress) -> Fitted | None:
    """The model on the first process, and None on the others."""
    catalog = plan.catalog
    backbones = _load_backbones(plan)
    networks = [backbone.network for backbone in backbones]
    candidates = [network for network in networks if network.name in plan.backbones]
    embedder = Embedder(plan, networks, progress)

    training = _embed_training(plan, embedder, candidates)
    solved = None

    def solve_and_name_the_backbones() -> list[str]:  # The other processes need no more than their names.
        nonlocal solved
        progress("Solving", 0, 0)
        solved = _solve(catalog, training, candidates)
        return solved.solution.used_backbones

    used = from_the_first_process(solve_and_name_the_backbones)
    split_of = {photo: split for split, photos in catalog.splits.items() if split != "train" for photo in photos}
    wanted = [THUMBNAIL, TIME, *(f"{name}/embedding" for name in used)]
    others = embedder.embed(list(split_of), lambda _: wanted, "Scoring")
    if not is_main_process():
        return None

    assert solved is not None
    solution = solved.solution
    held_out = _held_out(catalog, training, others, split_of, solution)
    answers = _all_answers(solution, held_out)
    record = _record(catalog, training, held_out, answers, solved)
    prototypes = plan.parts.kept or _find_parts(plan, training, progress)

    network, config = assemble(plan, backbones, solution, prototypes, embedder.size)
    skipped = [problem.path for problem in (*training.unreadable, *others.unreadable)]
    network.card = ModelCard.of(
        config,
        catalog.classes,
        temperature=1.0 if solution.is_validated else None,  # The classifier's own scale is the calibration.
        split=Split(skipped=skipped, unscored=sorted(held_out.copies)),
        likely_wrong_labels=_likely_wrong_labels(record, solution, held_out, answers),
        seen=sorted({record.digests[row] for row in record.training_rows()}),
        fit=record,
        part_names=list(plan.parts.names) if prototypes else [],
    )
    notes = _notes(plan, network.card)
    embedded = training.computed + others.computed
    return Fitted(network.to(plan.device).eval(), record, solution, solved.grouped_by, embedded, notes)


def _load_backbones(plan: FitPlan) -> list[Backbone]:
    """On the device, the cheapest first."""
    backbones = [Backbone(*published.load_network(name)) for name in plan.networks]
    for backbone in backbones:
        backbone.network.to(plan.device)
    return sorted(backbones, key=lambda backbone: sum(weight.numel() for weight in backbone.network.parameters()))


def _embed_training(plan: FitPlan, embedder: Embedder, candidates: list[FrozenNetwork]) -> Embedded:
    catalog = plan.catalog
    photos = catalog.splits["train"]
    of_all = [THUMBNAIL, TIME]
    for network in candidates:
        of_all.append(f"{network.name}/embedding")
        if network.finds_parts:
            of_all.append(f"{network.name}/scene")
    of_part_sample = [*of_all, f"{plan.parts.finder}/tokens", f"{plan.parts.finder}/attention"]

    part_sample = set()
    if plan.parts.are_to_be_found:
        # Chosen by content, so that the same ones are chosen, and found in the cache, after an update.
        contents = from_the_first_process(lambda: digests(catalog.root / photo.path for photo in photos))
        part_sample = set(np.argsort(contents)[:PART_SAMPLE].tolist())
    training = embedder.embed(photos, lambda index: of_part_sample if index in part_sample else of_all, "Embedding")

    present = {photo.label for photo in training.photos}
    if absent := [name for label, name in enumerate(catalog.classes) if label not in present]:
        raise PartError(f"No training photograph can be read for {some_of(absent)}. Add one, or remove the class.")
    return training


def _solve(catalog: Catalog, training: Embedded, candidates: list[FrozenNetwork]) -> _Solved:
    features = training.features
    labels = torch.tensor([photo.label for photo in training.photos])
    embeddings = {network.name: features[f"{network.name}/embedding"] for network in candidates}
    groups, grouped_by = find_groups(
        labels.numpy(),
        copies=find_copies(list(features[THUMBNAIL]), [catalog.root / photo.path for photo in training.photos]),
        declared=[catalog.groups.get(photo.path) for photo in training.photos],
        times=features[TIME],
        scenes=[features.get(f"{name}/scene", embedding) for name, embedding in embeddings.items()],
    )
    solution = solve(
        {name: torch.from_numpy(embedding) for name, embedding in embeddings.items()},
        labels,
        torch.from_numpy(groups),
        len(catalog.classes),
        name_embeddings(candidates, catalog.classes),
    )
    return _Solved(solution, groups.tolist(), grouped_by)


def _held_out(
    catalog: Catalog, training: Embedded, others: Embedded, split_of: dict[Photo, str], solution: Solution
) -> _HeldOut:
    thumbnails = [*training.features[THUMBNAIL], *others.features.get(THUMBNAIL, ())]
    copies = copies_of_training(catalog, training.photos, others.photos, thumbnails)
    rows = [row for row, photo in enumerate(others.photos) if photo.path not in copies]
    embeddings = torch.zeros(0, solution.head.fc.in_features)
    if rows:
        of_backbones = [others.features[f"{name}/embedding"][rows] for name in solution.used_backbones]
        (embeddings,) = solution.neck(tuple(map(torch.from_numpy, of_backbones)))
    photos = [others.photos[row] for row in rows]
    return _HeldOut(photos, [split_of[photo] for photo in photos], embeddings, copies)


@torch.no_grad()
def _all_answers(solution: Solution, held_out: _HeldOut) -> Answers:
    """Cross-validated for the training photographs, and then the model's own for the held-out ones."""
    labels = torch.tensor([photo.label for photo in held_out.photos], dtype=torch.long)
    answers = [solution.cross_validated]
    for rows in torch.arange(len(labels)).split(CHUNK):
        answers.append(Answers.of(solution.head((held_out.embeddings[rows],)), labels[rows]))
    return Answers.joined(answers)


def _record(catalog: Catalog, training: Embedded, held_out: _HeldOut, answers: Answers, solved: _Solved) -> FitRecord:
    photos = [*training.photos, *held_out.photos]
    return FitRecord(
        paths=[photo.path for photo in photos],
        digests=digests(catalog.root / photo.path for photo in photos),
        splits=["train"] * len(training.photos) + held_out.splits,
        labels=[photo.label for photo in photos],
        predicted=answers.predicted.tolist(),
        scores=answers.score.tolist(),
        rivals=answers.rival.tolist(),
        margins=answers.margin.tolist(),
        groups=solved.groups,
        penalty=solved.solution.hyperparameters.penalty,
        blend=solved.solution.blend,
    )


def _likely_wrong_labels(
    record: FitRecord, solution: Solution, held_out: _HeldOut, answers: Answers
) -> list[tuple[str, int, int, float]]:
    """Path, label, rival and margin of each photograph that leans to another class."""
    embeddings = torch.cat([solution.head.gallery, held_out.embeddings.half()])
    ridge = Ridge(embeddings, torch.tensor(record.labels), solution.head.num_classes)
    margins = margins_with_and_without_burst(ridge, solution.hyperparameters, answers)
    return [
        (path, label, rival, margin)
        for path, label, (rival, margin) in zip(record.paths, record.labels, margins, strict=True)
        if margin < 0
    ]


def _find_parts(plan: FitPlan, training: Embedded, progress: Progress) -> Prototypes | None:
    finder = plan.parts.finder
    if f"{finder}/tokens" not in training.features:
        return None
    progress("Finding parts", 0, 0)
    tokens = torch.from_numpy(training.features[f"{finder}/tokens"]).float()
    attention = torch.from_numpy(training.features[f"{finder}/attention"]).float()
    return _steady_parts(tokens, attention, plan.parts.count)


def _steady_parts(tokens: Tensor, attention: Tensor, num_parts: int) -> Prototypes | None:
    prototypes = fit_prototypes(tokens, attention, num_parts)
    if prototypes is None or steadiness(grid_labels(tokens, attention, prototypes)) < STEADY:
        return None
    return prototypes


def _notes(plan: FitPlan, card: ModelCard) -> list[str]:
    notes = []
    if plan.parts.are_to_be_found and not card.part_names:
        notes.append(
            "No steady parts: they scatter over these photographs, as in a heap of things. Explanations use a grid."
        )
    if plan.parts.count and plan.parts.finder is None:
        notes.append(f"No parts, since they need DINOv2. --parts {plan.parts.count} adds it for that alone.")
    if copies := card.split.unscored:
        notes.append(f"{len(copies):,} val or test photographs are copies of training ones, and are not scored.")
    if skipped := card.split.skipped:
        notes.append(f"Skipped {len(skipped):,} unreadable files: {some_of(skipped)}.")
    return notes
