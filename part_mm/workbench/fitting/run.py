"""The steps of `fit`, in order: find parts, choose on samples, embed, learn, score the other splits, assemble."""

from dataclasses import dataclass

import numpy as np
import torch
from mmengine.dist import is_main_process
from mmpretrain.models import ImageClassifier

from ...compat.distributed import from_the_first_process
from ...datasets.catalog import on_decided_held_out
from ...datasets.groups.seen import WHY_UNSCORED, outside_training
from ...datasets.groups.splits import Split
from ...formats.fit_record import FitRecord
from ...formats.model_file import ModelCard, ModelFile
from ...utils.errors import CannotDownload, PartError, counted, some_of
from ..evaluation.cross_validation import Answers
from ..evaluation.label_margins import margins_with_and_without_burst
from ..recognizers import published
from ..recognizers.frozen import FrozenNetwork, SkipRandomWeights
from ..recognizers.frozen_features import POOLED
from ..recognizers.prototypes import Prototypes
from .assembling import Backbone, assemble
from .class_names import name_embeddings
from .embedding import Embedded, Embedder
from .finding_parts import find_prototypes
from .grouping import features_for
from .held_out import HeldOut
from .learning import Learned, learn
from .options import Progress
from .plan import FitPlan
from .sampling import choose_framing, worth_running
from .solving import Solution, solve_from_names


@dataclass
class Fitted:
    network: ImageClassifier  # with its `card`
    record: FitRecord
    learned: Learned
    groups: np.ndarray  # for each photograph of the record
    embedded: int  # photographs that were not in the cache
    notes: list[str]

    def model_file(self) -> ModelFile:
        model_file = ModelFile.of(self.network, self.network.card)
        model_file.name_embeddings = self.learned.name_embeddings
        return model_file


def run_fit(plan: FitPlan, progress: Progress) -> Fitted | None:
    """The model on the first process, and None on the others."""
    catalog = plan.catalog
    backbones = _load_backbones(plan)
    networks = {backbone.network.name: backbone.network for backbone in backbones}
    embedder = Embedder(plan, list(networks.values()), progress)
    offered = [network for name, network in networks.items() if name in plan.backbones]
    if not catalog.splits:
        return _from_names_alone(embedder, backbones) if is_main_process() else None

    prototypes = find_prototypes(embedder, also_wanted=features_for(offered))
    parts = embedder.part_cache = embedder.cache_of(prototypes) if prototypes else None
    choose_framing(embedder, offered)
    candidates = worth_running(embedder, offered)
    # Parts add nothing beside SigLIP 2. They are of the whole photograph, so beside a crop they would cost a pass.
    pooled = [POOLED] if parts and candidates == [parts.finder] and parts.finder.framing == 1 else []
    training = _embed_training(embedder, features_for(candidates) + pooled)
    embedder.part_cache = parts if pooled else None
    learned = None

    def learn_and_name_the_backbones() -> list[str]:  # The other processes need no more than their names.
        nonlocal learned
        progress("Solving", 0, 0)
        learned = learn(plan, training, candidates, list(range(len(catalog.classes))))
        return learned.solution.used_backbones

    used = [networks[name] for name in from_the_first_process(learn_and_name_the_backbones)]
    others = embedder.embed(outside_training(catalog), features_for(used) + pooled, "Scoring")
    if not is_main_process():
        return None

    assert learned is not None
    held_out = HeldOut.of(catalog, training, others, learned.solution, used)
    held_out.calibrate(learned.solution)
    training.unreadable += others.unreadable
    return _finished(embedder, backbones, prototypes, training, learned, held_out)


def _from_names_alone(embedder: Embedder, backbones: list[Backbone]) -> Fitted:
    names = name_embeddings(embedder.networks, embedder.plan.catalog.classes)
    learned = Learned(solve_from_names(names), groups=[], grouped_by=[], name_embeddings=names)
    held_out = HeldOut(torch.zeros(0, learned.solution.head.fc.in_features))
    return _finished(embedder, backbones, None, Embedded([], {}, []), learned, held_out)


def _finished(
    embedder: Embedder,
    backbones: list[Backbone],
    prototypes: Prototypes | None,
    training: Embedded,
    learned: Learned,
    held_out: HeldOut,
) -> Fitted:
    plan, solution = embedder.plan, learned.solution
    loaded = [backbone.network.name for backbone in backbones]
    in_order = dict.fromkeys(name for name in [*loaded, *plan.backbones] if name in plan.backbones)
    solution.blend = {name: solution.blend.get(name, 0.0) for name in in_order}
    solution.knows_strangers &= not plan.known_by_name  # Their photographs are unlike all that it has seen.
    answers = Answers.joined([solution.cross_validated, *held_out.answers(solution)])
    record = _record(training, held_out, answers, learned)

    network, config = assemble(plan, backbones, solution, prototypes, embedder.size)
    network.card = ModelCard.of(
        config,
        plan.catalog.classes,
        temperature=1.0 if solution.is_validated else None,  # The classifier's own scale is the calibration.
        split=Split(
            skipped=[problem.path for problem in training.unreadable],
            unscored=held_out.unscored,
            in_bursts=held_out.in_bursts,
            groups={held_out.photos[row].path: held_out.groups[row] for row in held_out.val_rows},
        ),
        likely_wrong_labels=_likely_wrong_labels(record, solution, held_out, answers),
        seen=sorted(set(training.digests)),
        fit=record,
        part_names=list(plan.parts.names) if prototypes else [],
        taxonomy=plan.taxonomy,
    )
    notes = _notes(plan, network.card)
    for name in plan.networks:
        if name not in loaded:
            notes.append(f"{name} is not tried again: the earlier model left it out, and it cannot be downloaded.")
    if learned.lacks_text_tower:
        notes.append("The classes' names are not used: SigLIP 2's text encoder cannot be downloaded.")
    groups = np.array([*record.groups, *held_out.groups], int)
    return Fitted(network.to(plan.device).eval(), record, learned, groups, len(embedder.computed), notes)


def _load_backbones(plan: FitPlan) -> list[Backbone]:
    """On the device, the cheapest first."""
    backbones = []
    for name in plan.networks:
        try:
            backbones.append(_load_backbone(plan, name))
        except CannotDownload:
            if name not in plan.dispensable:
                raise
    for backbone in backbones:
        backbone.network.to(plan.device)
        backbone.network.framing = plan.framing or plan.chosen_framing.get(backbone.network.name, 1.0)
    return sorted(backbones, key=lambda backbone: sum(weight.numel() for weight in backbone.network.parameters()))


def _load_backbone(plan: FitPlan, name: str) -> Backbone:
    if plan.earlier is None or name not in plan.earlier.backbones:
        return Backbone(*published.load_network(name))
    arguments, weights = plan.earlier.backbones[name]
    with SkipRandomWeights():
        network = FrozenNetwork(**arguments)
    network.load_state_dict(weights, assign=True)
    return Backbone(network.eval().requires_grad_(False), arguments)


def _embed_training(embedder: Embedder, wanted: list[str]) -> Embedded:
    catalog = embedder.plan.catalog
    training = embedder.embed(catalog.splits["train"], wanted, "Embedding")
    present = {photo.label for photo in training.photos}
    by_name = set(embedder.plan.known_by_name)
    if absent := [name for label, name in enumerate(catalog.classes) if label not in present and name not in by_name]:
        raise PartError(
            f"No training photograph can be read for {some_of(absent)}. Add one, or withdraw it with --drop."
        )
    return training


def _record(training: Embedded, held_out: HeldOut, answers: Answers, learned: Learned) -> FitRecord:
    photos = [*training.photos, *held_out.photos]
    blend = learned.solution.blend
    return FitRecord(
        paths=[photo.path for photo in photos],
        digests=[*training.digests, *held_out.digests],
        splits=["train"] * len(training.photos) + held_out.splits,
        labels=[photo.label for photo in photos],
        predicted=answers.predicted.tolist(),
        scores=answers.score.tolist(),
        rivals=answers.rival.tolist(),
        margins=answers.margin.tolist(),
        groups=learned.groups,
        penalty=learned.solution.hyperparameters.shrinkages[max(blend, key=blend.__getitem__)],
        blend=blend,
        best_classes=answers.best_classes.tolist(),
        best_scores=answers.best_scores.tolist(),
    )


def _likely_wrong_labels(
    record: FitRecord, solution: Solution, held_out: HeldOut, answers: Answers
) -> list[tuple[str, int, int, float]]:
    """Path, label, rival and margin of each photograph that leans to another class."""
    if not record.paths:
        return []
    embeddings = torch.cat([solution.head.gallery, held_out.embeddings.half()])
    labels = torch.tensor(record.labels)
    margins = margins_with_and_without_burst(embeddings, labels, solution.head.num_classes, answers)
    return [
        (path, label, rival, margin)
        for path, label, (rival, margin) in zip(record.paths, record.labels, margins, strict=True)
        if margin < 0
    ]


def _notes(plan: FitPlan, card: ModelCard) -> list[str]:
    notes = on_decided_held_out(plan.catalog)
    if card.taxonomy and (new := [name for name in card.classes if name not in card.taxonomy.taxa]):
        notes.append(
            f"The model's taxonomy lacks {some_of(new)}, so each stands alone. Pass --taxonomy FILE to mend it."
        )
    if not plan.catalog.splits:
        return notes
    if by_name := plan.known_by_name:
        notes.append(
            f'Known by name alone: {some_of(by_name)}. Until each has a photograph, no answer is "unknown". '
            "--drop NAME withdraws a class."
        )
    if plan.parts.are_to_be_found and not card.part_names:
        notes.append(
            "No steady parts: they scatter over these photographs, as in a heap or on a shelf. Explanations use a grid."
        )
    if plan.parts.count and plan.parts.finder is None:
        notes.append(f"No parts, since they need DINOv2. --parts {plan.parts.count} adds it for that alone.")
    if unscored := card.split.unscored:
        photographs = counted(len(unscored), "val or test photograph is", "val or test photographs are")
        notes.append(f"{photographs} not scored: {WHY_UNSCORED}.")
    if skipped := card.split.skipped:
        notes.append(f"Skipped {counted(len(skipped), 'unreadable file')}: {some_of(skipped)}.")
    return notes
