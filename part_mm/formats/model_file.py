"""`model.pth`: the one record that loads and saves it."""

import hashlib
import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields
from datetime import datetime
from pathlib import Path
from typing import Any

from torch import Tensor

from ..compat.checkpoints import read_checkpoint, weights_of, with_builtin_types, write_checkpoint
from ..datasets.groups.splits import Split
from ..datasets.wrapping import dataset_under_test
from ..models.building import parts_of
from ..utils.errors import PartError
from ..utils.versions import MODEL_FORMAT, is_ours
from .fit_record import FitRecord
from .memory import Memory
from .migrations import current_checkpoint, missing_bias
from .preprocessing import Preprocessing
from .taxonomy import Taxonomy

MODEL_FILE = "model.pth"
_FINDER = ("head.parts.embed.", "head.parts.discovery.")
# A stored path starts from the file's own folder, so that a project can move and a shared model names no home.
_FOLDER_KEYS = "data_root", "common_data_root", "photographs_root", "work_dir", "data_prefix"
_FILE_KEYS = "split_file", "load_from", "checkpoint", "ann_file", "table", "decisions", "boxes", "teacher"
_HERE = "{model_dir}/"


@dataclass
class ModelCard:
    """What a checkpoint holds beside its weights."""

    classes: list[str]
    config: dict[str, Any]
    preprocessing: Preprocessing | None
    temperature: float | None = None  # None: there was no hold-out to fit it on
    history: list[dict[str, float]] = field(default_factory=list)  # for each epoch: epoch, loss and perhaps top1
    split: Split = field(default_factory=Split)
    likely_wrong_labels: list[tuple[str, int, int, float]] = field(default_factory=list)  # path, label, rival, margin
    seen: list[str] | None = None  # the digest of each photograph that any stage learned from. None: not recorded
    created: str | None = None  # ISO 8601
    fit: FitRecord | None = None  # for a model from `fit`
    part_names: list[str] = field(default_factory=list)  # for parts with identity
    taxonomy: Taxonomy | None = None
    memory: Memory | None = field(default=None, compare=False)  # for a finished run of `train`

    @property
    def identity(self) -> str:
        """The same for every copy of this model, whatever its parts are called, and for no other model."""
        made_of = self.created, self.classes, self.seen, self.history, self.fit and (self.fit.labels, self.fit.margins)
        return hashlib.sha256(ascii(made_of).encode()).hexdigest()[:16]

    def labels_by_path(self) -> dict[str, str]:
        """Of the photographs that `fit` learned from or scored."""
        if self.fit is None:
            return {}
        return {path: self.classes[label] for path, label in zip(self.fit.paths, self.fit.labels, strict=True)}

    @property
    def dataset(self) -> dict[str, Any]:
        """The config of the data set that it is tested on."""
        return dataset_under_test(self.config)

    @property
    def data_root(self) -> Path | None:
        """Where its photographs lay, as seen from where the file lies now."""
        root = self.dataset.get("data_root")
        return Path(root) if root else None

    @property
    def photographs_root(self) -> Path | None:
        """Where its photographs' paths start from, which may be inside the data root."""
        root = self.config.get("photographs_root")
        return Path(root) if root else None

    @classmethod
    def of(cls, cfg: Any, classes: Any, **rest: Any) -> "ModelCard":
        config = with_builtin_types(cfg.to_dict())
        now = datetime.now().astimezone().isoformat(timespec="microseconds")  # It tells two like fits apart.
        return cls(list(classes), config, Preprocessing.of(config), **{"created": now, **rest})

    def write_into(self, checkpoint: dict[str, Any], folder: Path) -> None:
        stored = {each.name: getattr(self, each.name) for each in fields(self)}
        stored.update(
            config=_with_paths(self.config, lambda path: _stored_path(path, folder)),
            preprocessing=self.preprocessing and asdict(self.preprocessing),
            split=asdict(self.split),
            doubts=stored.pop("likely_wrong_labels"),
            fit=self.fit and vars(self.fit),
            memory=self.memory and vars(self.memory),
            taxonomy=self.taxonomy and asdict(self.taxonomy),
        )
        # MMPretrain looks for the names in `meta`.
        checkpoint.setdefault("meta", {}).setdefault("dataset_meta", {"classes": tuple(self.classes)})
        checkpoint.update(stored, format_version=MODEL_FORMAT.version)

    @classmethod
    def read_from(cls, checkpoint: Mapping[str, Any], source: object) -> "ModelCard":
        if not is_ours(checkpoint):
            raise PartError(
                f"{source} was not written by part_mm. Pass a run's model.pth; "
                "for the PART authors' weights, run `part-mm convert` first."
            )
        MODEL_FORMAT.require_known(checkpoint["format_version"], source)
        stored = current_checkpoint(checkpoint)
        folder = Path(str(source)).expanduser().resolve().parent
        stored.update(
            config=_with_paths(stored["config"], lambda path: _live_path(path, folder)),
            preprocessing=stored["preprocessing"] and Preprocessing(**stored["preprocessing"]),
            split=Split(**stored["split"]),
            likely_wrong_labels=stored["doubts"],
            fit=stored["fit"] and FitRecord(**stored["fit"]),
            memory=stored["memory"] and Memory(**stored["memory"]),
            taxonomy=stored["taxonomy"] and Taxonomy(**stored["taxonomy"]),
        )
        return cls(**{each.name: stored[each.name] for each in fields(cls)})


@dataclass
class ModelFile:
    card: ModelCard
    weights: dict[str, Tensor]  # what inference reads. An epoch's checkpoint has the part branches here too
    part_finder: dict[str, Tensor] = field(default_factory=dict)  # the few more that finding parts needs
    # From `fit`, by backbone: the classes' names (K,C) as its text tower gave them, for an update without a network.
    name_embeddings: dict[str, Tensor] = field(default_factory=dict)

    @classmethod
    def of(cls, model: Any, card: ModelCard) -> "ModelFile":
        state = {key: value.cpu() for key, value in model.state_dict().items()}
        state = {key: value for key, value in state.items() if not key.startswith("head.extra_losses.")}
        head = getattr(model, "head", None)
        if getattr(head, "needs_parts", False) or getattr(head, "keeps_parts", False):
            return cls(card, state)
        weights = {key: value for key, value in state.items() if not key.startswith("head.parts.")}
        return cls(card, weights, {key: value for key, value in state.items() if key.startswith(_FINDER)})

    @classmethod
    def load(cls, source: str | Path) -> "ModelFile":
        return cls.read_from(read_checkpoint(source), source)

    @classmethod
    def read_from(cls, checkpoint: Mapping[str, Any], source: object) -> "ModelFile":
        card = ModelCard.read_from(checkpoint, source)
        part_finder, name_embeddings = checkpoint.get("part_finder", {}), checkpoint.get("name_embeddings", {})
        return cls(card, weights_of(checkpoint), part_finder, name_embeddings)

    def save(self, path: Path) -> None:
        checkpoint = dict(state_dict=self.weights, part_finder=self.part_finder, name_embeddings=self.name_embeddings)
        self.card.write_into(checkpoint, path.parent)
        write_checkpoint(checkpoint, path)

    def state_for(self, model: Any) -> dict[str, Tensor]:
        """Its weights, with what finds parts where `model` has a place for it."""
        weights = missing_bias(self.card.config, model) | self.weights
        if not self.part_finder or parts_of(model) is None:
            return weights
        return {**model.head.parts.state_dict(prefix="head.parts."), **weights, **self.part_finder}


def card_if_ours(checkpoint: Mapping[str, Any], source: object) -> ModelCard | None:
    return ModelCard.read_from(checkpoint, source) if is_ours(checkpoint) else None


def _with_paths(value: Any, change: Callable[[str], str], key: object = None) -> Any:
    if isinstance(value, dict):
        return {name: _with_paths(item, change, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_with_paths(item, change) for item in value)
    return change(value) if key in _FOLDER_KEYS + _FILE_KEYS and isinstance(value, str) else value


def _stored_path(path: str, folder: Path) -> str:
    if not os.path.isabs(path) or Path(path).drive != folder.resolve().drive:
        return path
    return _HERE + Path(os.path.relpath(path, folder.resolve())).as_posix()


def _live_path(path: str, folder: Path) -> str:
    return os.path.normpath(folder / path.removeprefix(_HERE)) if path.startswith(_HERE) else path
