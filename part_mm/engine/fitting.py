"""`part-mm fit`: embeds each photograph once, solves the classifier, finds the parts, and makes the model."""

import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.dist import get_rank, get_world_size, is_main_process
from mmpretrain.models import ImageClassifier
from mmpretrain.registry import MODELS
from torch import Tensor

from ..compat.distributed import from_every_process, from_the_first_process
from ..datasets.audit import refuse_unreadable
from ..datasets.bursts import find_groups
from ..datasets.catalog import Catalog, Photo, Problem
from ..datasets.content import digests
from ..datasets.copies import find_copies
from ..datasets.images import UnreadableImage
from ..datasets.splits import Split
from ..errors import PartError, some_of
from ..formats.feature_cache import FeatureCache
from ..formats.fit_record import FitRecord
from ..formats.model_file import ModelCard, ModelFile
from ..formats.preprocessing import Preprocessing
from ..layers.prototypes import STEADY, Prototypes, fit_prototypes, grid_labels, steadiness
from ..models import published
from ..models.families import IMAGENET
from ..models.frozen import FrozenBackbones, FrozenNetwork
from ..models.ridge_head import PrototypeParts
from .embedding import THUMBNAIL, TIME, network_features
from .solving import Solution, solve, suspect_labels

PART_FINDER = "dinov2-small"
PART_SAMPLE = 320  # the photographs that prototypes are found on
Progress = Callable[[str, int, int], None]  # what is being done, and how many of how many


@dataclass
class FitPlan:
    catalog: Catalog
    backbones: Sequence[str]
    num_parts: int
    part_names: Sequence[str]
    kept_parts: tuple[str, Prototypes] | None  # an earlier model's, and the backbone that they belong to
    extra_finder: str | None  # a backbone to add for parts, if none of the others can find them
    unknown_below: float | None
    skip_unreadable: bool
    reading: Mapping[str, Any]
    device: torch.device

    @property
    def finder(self) -> str | None:
        if self.kept_parts:
            return self.kept_parts[0]
        able = (name for name in self.backbones if (frozen := published.frozen_family(name)) and frozen.finds_parts)
        return next(able, self.extra_finder) if self.num_parts else None

    @property
    def networks(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [*self.backbones, self.finder])))


@dataclass
class Fitted:
    model: Any
    stored: ModelFile
    solution: Solution
    evidence: list[str]  # what made the groups
    embedded: int  # photographs that were not in the cache
    notes: list[str] = field(default_factory=list)


class _Embedder:
    """Shares the photographs among the processes, and gathers their features as arrays."""

    def __init__(self, plan: FitPlan, members: Sequence[FrozenNetwork], progress: Progress) -> None:
        self.plan, self.members, self.progress = plan, members, progress
        self.size = max(member.size for member in members if member.name in plan.backbones)
        self.computed, self.unreadable = 0, list[Problem]()

    def __call__(
        self, photos: list[Photo], wanted: Callable[[int], Collection[str]], title: str
    ) -> tuple[list[Photo], dict[str, np.ndarray]]:
        """The readable photographs and, by name, the rows of those that were asked for it."""
        own = range(get_rank(), len(photos), get_world_size())

        def work() -> tuple[dict[str, np.ndarray], dict[int, str], int]:
            catalog, counts, arrays, faults = self.plan.catalog, list[int](), dict[str, np.ndarray](), {}
            paths, places = [catalog.root / photos[i].path for i in own], _places(own, wanted)
            found = network_features(
                self.members, self.size, paths, lambda j: wanted(own[j]), catalog.banner, counts.append
            )
            for done, (j, features) in enumerate(found, 1):
                if isinstance(features, UnreadableImage):
                    faults[own[j]] = features.reason
                for name, value in () if isinstance(features, UnreadableImage) else features.items():
                    if name not in arrays:
                        arrays[name] = np.zeros((len(places[name]), *value.shape), value.dtype)
                    arrays[name][np.searchsorted(places[name], own[j])] = value
                if counts:  # What the cache held has gone by.
                    self.progress(title, done - len(paths) + counts[0], counts[0])
            return arrays, faults, counts[0] if counts else 0

        shares = from_every_process(work)
        faults = {i: reason for _, each, _ in shares for i, reason in each.items()}
        self.computed += sum(count for *_, count in shares) - len(faults)
        self.unreadable += [Problem(photos[i].path, reason) for i, reason in sorted(faults.items())]
        refuse_unreadable([] if self.plan.skip_unreadable else self.unreadable, self.plan.catalog.root, "fit")
        places = [_places(range(rank, len(photos), len(shares)), wanted) for rank in range(len(shares))]
        arrays = {}
        for name in {name for each, *_ in shares for name in each}:
            held = [(at[name], each.pop(name)) for at, (each, *_) in zip(places, shares, strict=True) if name in each]
            rows, values = (np.concatenate(each) if len(held) > 1 else each[0] for each in zip(*held, strict=True))
            order = [k for k in rows.argsort() if rows[k] not in faults]
            arrays[name] = values[order] if faults or len(held) > 1 else values
        return [photo for i, photo in enumerate(photos) if i not in faults], arrays


def _places(rows: range, wanted: Callable[[int], Collection[str]]) -> dict[str, np.ndarray]:
    places: dict[str, list[int]] = {}
    for i in rows:
        for name in wanted(i):
            places.setdefault(name, []).append(i)
    return {name: np.array(each) for name, each in places.items()}


def run_fit(plan: FitPlan, progress: Progress) -> Fitted | None:
    """The model on the first process, and None on the others."""
    catalog, notes = plan.catalog, list[str]()
    finder = plan.finder
    loaded = {name: published.load_network(name) for name in plan.networks}
    members = sorted(
        (member.to(plan.device) for member, _ in loaded.values()), key=lambda m: sum(map(torch.numel, m.parameters()))
    )
    tried, embed = [member for member in members if member.name in plan.backbones], _Embedder(plan, members, progress)

    photos = catalog.splits["train"]
    contents = from_the_first_process(lambda: digests(catalog.root / photo.path for photo in photos))
    # Chosen by content, so that the same ones are chosen, and found in the cache, after an update.
    sample = set(np.argsort(contents)[:PART_SAMPLE].tolist()) if finder and not plan.kept_parts else set()
    usual = [
        THUMBNAIL,
        TIME,
        *(f"{m.name}/{kind}" for m in tried for kind in ("embedding", "scene")[: 1 + m.finds_parts]),
    ]
    more = [*usual, f"{finder}/tokens", f"{finder}/attention"]
    photos, features = embed(photos, lambda i: more if i in sample else usual, "Embedding")
    labels = torch.tensor([photo.label for photo in photos], dtype=torch.long)
    if absent := [
        name
        for name, count in zip(catalog.classes, labels.bincount(minlength=len(catalog.classes)), strict=True)
        if not count
    ]:
        raise PartError(f"No training photograph can be read for {some_of(absent)}. Add one, or remove the class.")

    kept: dict[str, Any] = {}

    def decide() -> list[str]:
        progress("Solving", 0, 0)
        paths = [catalog.root / photo.path for photo in photos]
        scenes = [features.get(f"{m.name}/scene", features[f"{m.name}/embedding"]) for m in tried]
        copies, declared = find_copies(features[THUMBNAIL], paths), [catalog.groups.get(photo.path) for photo in photos]  # type: ignore[arg-type]
        groups, kept["evidence"] = find_groups(labels.numpy(), copies, declared, features[TIME], scenes)
        embeddings = {m.name: torch.from_numpy(features[f"{m.name}/embedding"]) for m in tried}
        kept["groups"] = groups.tolist()
        kept["solution"] = solve(
            embeddings, labels, torch.from_numpy(groups), len(catalog.classes), name_embeddings(tried, catalog.classes)
        )
        return [name for name, weight in kept["solution"].blend.items() if weight]

    used = from_the_first_process(decide)
    split_of = {photo: name for name, each in catalog.splits.items() if name != "train" for photo in each}
    others, theirs = embed(
        list(split_of), lambda i: [THUMBNAIL, TIME, *(f"{name}/embedding" for name in used)], "Scoring"
    )
    if not is_main_process():
        return None

    solution: Solution = kept["solution"]
    learned = _copies_of_training(catalog, photos, others, features[THUMBNAIL], theirs.get(THUMBNAIL, ()))
    scored = [i for i, photo in enumerate(others) if photo.path not in learned]
    everyone = [*photos, *(others[i] for i in scored)]
    embeddings = torch.zeros(0, solution.head.fc.in_features)
    if scored:
        (embeddings,) = solution.neck(tuple(torch.from_numpy(theirs[f"{name}/embedding"][scored]) for name in used))
    splits = ["train"] * len(photos) + [split_of[others[i]] for i in scored]
    record, suspects = _record(catalog, everyone, splits, embeddings, solution, kept["groups"])

    prototypes = plan.kept_parts[1] if plan.kept_parts else None
    if f"{finder}/tokens" in features:
        progress("Finding parts", 0, 0)
        tokens, attention = (torch.from_numpy(features[f"{finder}/{k}"]).float() for k in ("tokens", "attention"))
        prototypes = _steady_parts(tokens, attention, plan.num_parts)
        if prototypes is None:
            notes.append(
                "No steady parts: they scatter over these photographs, as in a heap of things. Explanations use a grid."
            )
    elif plan.num_parts and finder is None:
        notes.append(f"No parts, since they need DINOv2. --parts {plan.num_parts} adds it for that alone.")
    if learned:
        notes.append(f"{len(learned):,} val or test photographs are copies of training ones, and are not scored.")
    if embed.unreadable:
        notes.append(
            f"Skipped {len(embed.unreadable):,} unreadable files: {some_of([p.path for p in embed.unreadable])}."
        )

    members = [m for m in members if m.name in used or (m.name == finder and prototypes is not None)]
    model, cfg = _assemble(plan, members, [loaded[m.name][1] for m in members], used, solution, prototypes, embed.size)
    card = ModelCard.of(
        cfg,
        catalog.classes,
        temperature=1.0 if solution.is_validated else None,  # The classifier's own scale is the calibration.
        split=Split(skipped=[problem.path for problem in embed.unreadable], unscored=sorted(learned)),
        likely_wrong_labels=suspects,
        seen=sorted(set(record.digests[: len(photos)])),
        fit=record,
        part_names=list(plan.part_names) if prototypes else [],
    )
    model.card = card
    return Fitted(
        model.to(plan.device).eval(), ModelFile.of(model, card), solution, kept["evidence"], embed.computed, notes
    )


def name_embeddings(members: Sequence[FrozenNetwork], classes: Sequence[str]) -> dict[str, Tensor]:
    """The classes' names, in the space of a backbone that can read them. Cross-validation decides if they help."""
    texts = list(map(published.as_words, classes))
    for member in members:
        frozen = published.frozen_family(member.name)
        if frozen and frozen.reads_names and any(letter.isalpha() for text in texts for letter in text):
            key, contents = (
                f"{member.name}/text {member.weights}",
                [hashlib.sha256(ascii(t).encode()).hexdigest()[:32] for t in texts],
            )
            with FeatureCache() as cache:
                found = [cache.get(content, [key]).get(key) for content in contents]
                new = [i for i, vector in enumerate(found) if vector is None]
                for i, vector in zip(
                    new, published.embed_texts(frozen, [texts[i] for i in new]) if new else (), strict=True
                ):
                    found[i] = vector.numpy()
                    cache.put(contents[i], {key: vector.numpy()})
            return {member.name: torch.from_numpy(np.array(found))}
    return {}


def _copies_of_training(catalog: Catalog, photos: list[Photo], others: list[Photo], *thumbnails: Any) -> set[str]:
    if catalog.is_benchmark or not others:  # An official split is scored whole.
        return set()
    both = [*photos, *others]
    groups = find_copies(
        [small for each in thumbnails for small in each], [catalog.root / photo.path for photo in both]
    )
    return {both[i].path for group in groups if group[0] < len(photos) for i in group if i >= len(photos)}


@torch.no_grad()
def _record(
    catalog: Catalog, photos: list[Photo], splits: list[str], others: Tensor, solution: Solution, groups: list[int]
) -> tuple[FitRecord, list[tuple[str, int, int, float]]]:
    """Every photograph's verdict, and the likely wrong labels."""
    labels, v = torch.tensor([photo.label for photo in photos]), solution.verdicts
    columns = [(v.predicted, v.score, v.rival, v.margin)]
    for embeddings, own in zip(others.split(1024), labels[len(groups) :, None].split(1024), strict=True):
        logits = solution.head((embeddings,))
        (score, predicted), (best, rival) = logits.softmax(1).max(1), logits.scatter(1, own, -torch.inf).max(1)
        columns.append((predicted, score, rival, logits.gather(1, own)[:, 0] - best))
    predicted, scores, rivals, margins = map(torch.cat, zip(*columns, strict=True))
    paths = [photo.path for photo in photos]
    record = FitRecord(
        paths,
        digests(catalog.root / p for p in paths),
        splits,
        labels.tolist(),
        predicted.tolist(),
        scores.tolist(),
        rivals.tolist(),
        margins.tolist(),
        groups,
        solution.choice.penalty,
        solution.blend,
    )
    suspects = suspect_labels(solution, others, labels, margins, rivals)
    return record, [(paths[row], photos[row].label, rival, margin) for row, rival, margin in suspects]


def _steady_parts(tokens: Tensor, attention: Tensor, num_parts: int) -> Prototypes | None:
    if (prototypes := fit_prototypes(tokens, attention, num_parts)) is None:
        return None
    return prototypes if steadiness(grid_labels(tokens, attention, prototypes)) >= STEADY else None


def _assemble(
    plan: FitPlan,
    members: list[FrozenNetwork],
    arguments: list[dict],
    used: list[str],
    solution: Solution,
    prototypes: Prototypes | None,
    size: int,
) -> tuple[ImageClassifier, Config]:
    """The model, and the config that builds and tests it."""
    head, parts = solution.head, None
    if prototypes:
        parts = dict(zip(("num_parts", "channels"), prototypes.centres.shape, strict=True))
        head.parts = PrototypeParts(**parts)
        head.parts.load_state_dict(prototypes._asdict())
    if plan.unknown_below is not None or not solution.knows_strangers:
        head.unknown_below = plan.unknown_below or 0.0
    sizes = dict(num_classes=head.num_classes, in_channels=head.fc.in_features, gallery_size=len(head.gallery))
    pipeline = Preprocessing(size, size, *map(list, IMAGENET)).pipeline()  # type: ignore[arg-type]
    dataset = dict(
        type="FineGrainedDataset",
        data_root=str(plan.catalog.given),
        split="test",
        reading=dict(plan.reading),
        pipeline=pipeline,
    )
    cfg = dict(
        model=dict(
            type="ImageClassifier",
            backbone=dict(
                type="FrozenBackbones", members=arguments, used=used, finder=plan.finder if prototypes else None
            ),
            neck=dict(type="BlendNeck", channels=[m.channels for m in members if m.name in used]),
            head=dict(type="RidgeHead", **sizes, parts=parts, unknown_below=head.unknown_below),
        ),
        data_preprocessor=dict(mean=list(IMAGENET[0]), std=list(IMAGENET[1]), to_rgb=True),
        test_dataloader=dict(batch_size=16, dataset=dataset, sampler=dict(type="DefaultSampler", shuffle=False)),
        test_evaluator=[dict(type="Accuracy", topk=(1,))],
        test_cfg={},
        custom_imports=dict(imports=["part_mm"]),
        default_scope="mmpretrain",
        photographs_root=str(plan.catalog.root),
        asked_parts=plan.num_parts,
        asked_unknown_below=plan.unknown_below,
    )
    preprocessor = MODELS.build(dict(type="ClsDataPreprocessor"))
    return ImageClassifier(
        FrozenBackbones(members, used, plan.finder if prototypes else None),
        solution.neck,
        head,
        data_preprocessor=preprocessor,
    ), Config(cfg)
