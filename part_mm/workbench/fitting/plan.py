"""From the flags of `part-mm fit`, the data and any earlier model, to what will be done. It writes nothing."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...compat.distributed import from_the_first_process
from ...datasets.catalog import MAX_CLASSES, Catalog
from ...datasets.layouts import read_catalog
from ...datasets.reading import NONE, Reading
from ...formats.fit_record import FitRecord
from ...formats.model_file import ModelCard, ModelFile
from ...formats.own_data import reading_for
from ...formats.taxonomy import Taxonomy
from ...models.key_maps import within
from ...utils.errors import PartError, counted, some_of
from ..prediction.taxonomy import read_taxonomy
from ..readers.name_files import read_names
from ..recognizers import published
from ..recognizers.frozen import default_dtype
from ..recognizers.loading import require_fit_record
from ..recognizers.part_names import checked_part_names, numbered
from ..recognizers.prototypes import Prototypes
from ..tables.spellings import KnownNames, each_class_once
from .options import FitOptions, Framing

DEFAULT_BACKBONES = ("dinov2-small", "siglip2-base")
DEFAULT_PARTS = 8
PART_FINDER = "dinov2-small"
MAX_BACKBONES = 3
MAX_PARTS = 32
TIGHTEST_FRAMING = 0.2
_SETTLES_PARTS = 100  # If this many photographs showed no steady parts, an update does not look again.


class EarlierFit(NamedTuple):
    path: str | Path
    card: ModelCard
    record: FitRecord
    prototypes: Prototypes | None
    # By name: the arguments and the weights of each `FrozenNetwork`. They serve again, so an update downloads nothing.
    backbones: dict[str, tuple[dict[str, Any], dict[str, Tensor]]]
    name_embeddings: dict[str, Tensor]

    @classmethod
    def load(cls, path: str | Path) -> "EarlierFit":
        stored = ModelFile.load(path)
        record = require_fit_record(stored.card, path)
        prototypes = None
        if stored.card.part_names:
            prototypes = Prototypes(*(stored.weights[f"head.parts.{name}"] for name in Prototypes._fields))
        backbones = {
            arguments["name"]: (dict(arguments), within(stored.weights, f"backbone.members.{index}."))
            for index, arguments in enumerate(stored.card.config["model"]["backbone"]["members"])
        }
        return cls(path, stored.card, record, prototypes, backbones, stored.name_embeddings)


@dataclass
class PartsPlan:
    count: int
    names: list[str]
    finder: str | None  # the backbone that finds them. None: there will be no parts
    kept: Prototypes | None = None  # an earlier model's, which are not found again
    are_off: bool = False  # The user asked for none, now or of the earlier model.

    @property
    def are_to_be_found(self) -> bool:
        return self.finder is not None and self.kept is None


@dataclass
class FitPlan:
    catalog: Catalog  # It has no splits where there are only names.
    listed_classes: list[str]  # by --classes
    backbones: list[str]
    framing: float | None  # None: it is chosen for each backbone
    chosen_framing: dict[str, float]  # by backbone, now or by an earlier model. It is never chosen again
    parts: PartsPlan
    unknown_below: float | None
    skip_unreadable: bool
    reading: Mapping[str, Any]
    device: torch.device
    dtype: torch.dtype
    earlier: EarlierFit | None
    taxonomy: Taxonomy | None = None
    dispensable: Sequence[str] = ()  # backbones that the earlier model left out, and that are tried again if at hand

    @property
    def known_by_name(self) -> list[str]:
        """The listed classes that have no training photograph."""
        photographed = {photo.label for photo in self.catalog.splits.get("train", [])}
        without = [name for label, name in enumerate(self.catalog.classes) if label not in photographed]
        listed = KnownNames(self.listed_classes)
        return [name for name in without if listed.matches(name)]

    @property
    def names_reader(self) -> str | None:
        """The backbone that can compare a photograph with a class's name."""
        families = {name: published.frozen_family(name) for name in self.backbones}
        return next((name for name, family in families.items() if family and family.reads_names), None)

    @property
    def networks(self) -> list[str]:
        """Those to load: the backbones, and the part finder if it is not one of them."""
        if not self.catalog.splits:
            return [name for name in self.backbones if name == self.names_reader]
        if self.parts.finder is None or self.parts.finder in self.backbones:
            return self.backbones
        return [*self.backbones, self.parts.finder]


def plan_fit(options: FitOptions, device: torch.device, catalog: Catalog | None = None) -> FitPlan:
    """`catalog` stands for a data root."""
    earlier = EarlierFit.load(options.from_model) if options.from_model else None
    settings = earlier.card.config if earlier else {}
    drop = [options.drop] if isinstance(options.drop, str) else list(options.drop or ())
    given = {**(options.reading or {}), **({"drop": drop} if drop else {})}
    reading = reading_for(earlier.card, options.data_root, given) if earlier else Reading().changed(given).as_dict()
    listed = _listed_classes(options, settings)
    catalog = catalog or _catalog(options, reading, listed)
    known = KnownNames([*catalog.classes, *catalog.dropped, *listed, *(earlier.card.classes if earlier else ())])
    if mistyped := [name for name in drop if not known.matches(name) and drop != [NONE]]:
        raise PartError(f"--drop: there is no class {mistyped[0]!r}. The nearest is {known.nearest(mistyped[0])!r}.")
    dropped = KnownNames(reading.get("drop", ()))
    listed = [name for name in listed if not dropped.matches(name)]
    catalog = _with_listed(catalog, listed)
    if len(catalog.classes) > MAX_CLASSES:
        raise PartError(f"{catalog.root} has {len(catalog.classes):,} classes, over the limit of {MAX_CLASSES:,}.")
    if catalog.splits:
        catalog.require_training()
    if not options.skip_unreadable:
        catalog.require_files()
    if options.unknown_below is not None and not 0 <= options.unknown_below <= 1:
        raise PartError(f"--unknown-below {options.unknown_below} must be from 0 to 1.")

    backbones = _backbones(options.backbone, earlier)
    plan = FitPlan(
        catalog=catalog,
        listed_classes=listed,
        backbones=backbones,
        framing=settings.get("asked_framing") if options.framing is None else _framing(options.framing),
        chosen_framing=dict(settings.get("chosen_framing", {})) if options.framing is None else {},
        parts=_plan_parts(options, backbones, earlier),
        unknown_below=settings.get("asked_unknown_below") if options.unknown_below is None else options.unknown_below,
        skip_unreadable=options.skip_unreadable,
        reading=reading,
        device=device,
        dtype=default_dtype(device, options.dtype),
        earlier=earlier,
    )
    if options.taxonomy is None:
        plan.taxonomy = earlier.card.taxonomy if earlier else None
    elif options.taxonomy != NONE:
        plan.taxonomy = read_taxonomy(options.taxonomy, catalog.classes, reading.get("encoding"))
    if earlier and options.backbone is None:
        plan.dispensable = [name for name in backbones if name not in earlier.backbones]
    elif earlier:  # A folder that is named again may hold other weights by now.
        for name in filter(published.is_a_folder, backbones):
            earlier.backbones.pop(name, None)
    _require_names_to_serve(plan, options)
    return plan


def _listed_classes(options: FitOptions, earlier_settings: Mapping[str, Any]) -> list[str]:
    if options.classes is None:
        return earlier_settings.get("listed_classes", [])
    if not isinstance(options.classes, str | Path):
        return each_class_once(map(str, options.classes))
    return [] if options.classes == NONE else read_names(Path(options.classes), (options.reading or {}).get("encoding"))


def _catalog(options: FitOptions, reading: Mapping[str, Any], listed: list[str]) -> Catalog:
    if options.data_root is not None:
        return from_the_first_process(lambda: read_catalog(options.data_root, reading=reading))
    if options.from_model:
        raise PartError(
            "An update learns from all the photographs again. Name their folder: part-mm fit DIR --from MODEL"
        )
    if len(listed) < 2:
        raise PartError("Name a folder of photographs, or pass --classes FILE with the names of two or more classes.")
    if idle := sorted(reading.keys() - {"encoding"}):
        raise PartError(f"--{idle[0].replace('_', '-')} cannot act without a folder of photographs.")
    source = Path(options.classes) if isinstance(options.classes, str | Path) else Path("names")
    return Catalog("names", source.with_suffix(""), [], {})


def _with_listed(catalog: Catalog, listed: list[str]) -> Catalog:
    """A listed class that the data have too keeps the data's spelling."""
    in_data = KnownNames(catalog.classes)
    return replace(catalog, classes=[*catalog.classes, *(name for name in listed if not in_data.matches(name))])


def _require_names_to_serve(plan: FitPlan, options: FitOptions) -> None:
    by_name = plan.known_by_name
    if by_name and plan.names_reader is None:
        raise PartError(
            f"There is no photograph of {some_of(by_name)}, and {' + '.join(plan.backbones)} cannot read a name. "
            "Add siglip2-base to --backbone."
        )
    if wordless := [name for name in by_name if not any(letter.isalpha() for letter in name)]:
        raise PartError(f"There is no photograph of {some_of(wordless)}, and only a name in words can stand for one.")
    if by_name and plan.unknown_below:
        raise PartError(
            f'"unknown" needs photographs of every class, and {some_of(by_name)} have none. Pass --unknown-below 0.'
        )
    if not plan.catalog.splits and options.part_names:
        raise PartError("--part-names cannot act, since parts are found on photographs.")


def _framing(asked: Framing) -> float | None:
    if asked == "auto":
        return None
    with suppress(TypeError, ValueError):
        if TIGHTEST_FRAMING <= float(asked) <= 1:
            return float(asked)
    raise PartError(f"--framing {asked} must be auto, or a share from {TIGHTEST_FRAMING} to 1.")


def _backbones(asked: str | Sequence[str] | None, earlier: EarlierFit | None) -> list[str]:
    if asked is None:
        return list(earlier.record.blend if earlier else DEFAULT_BACKBONES)
    if isinstance(asked, str):
        asked = asked.split("+")
    names = list(dict.fromkeys(name.strip() for name in asked))
    if not 1 <= len(names) <= MAX_BACKBONES:
        raise PartError(f"--backbone takes 1 to {MAX_BACKBONES} names, with + between them.")
    return names


def _plan_parts(options: FitOptions, backbones: list[str], earlier: EarlierFit | None) -> PartsPlan:
    count = _default_part_count(earlier) if options.parts is None else options.parts
    if not 0 <= count <= MAX_PARTS:
        raise PartError(f"--parts {count} must be from 0 to {MAX_PARTS}.")
    if earlier and earlier.prototypes and count == len(earlier.card.part_names):
        finder = earlier.card.config["model"]["backbone"]["finder"]
        plan = PartsPlan(count, earlier.card.part_names, finder, earlier.prototypes)
    else:
        finders = [name for name in backbones if (family := published.frozen_family(name)) and family.finds_parts]
        if options.parts or options.part_names:  # Only on request is another backbone run for the parts alone.
            finders.append(PART_FINDER)
        plan = PartsPlan(count, [numbered(k) for k in range(1, count + 1)], finders[0] if count and finders else None)

    was_off = earlier is not None and earlier.card.config["parts_are_off"]
    plan.are_off = options.parts == 0 or (options.parts is None and was_off)
    if options.part_names is not None:
        if len(options.part_names) != count:
            given, parts = counted(len(options.part_names), "name"), counted(count, "part")
            raise PartError(f"--part-names gives {given} for {parts}. An empty name keeps the number.")
        typed = [new.strip() or old for new, old in zip(options.part_names, plan.names, strict=True)]
        plan.names = checked_part_names(typed)
    return plan


def _default_part_count(earlier: EarlierFit | None) -> int:
    if earlier is None:
        return DEFAULT_PARTS
    if earlier.card.part_names:
        return len(earlier.card.part_names)
    if len(earlier.record.training_rows()) >= _SETTLES_PARTS:
        return 0
    return earlier.card.config["asked_parts"]
