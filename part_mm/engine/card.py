"""What `model.pth` holds beside its weights. The format is described in docs/architecture.md."""

from dataclasses import asdict, dataclass, field
from typing import Any

from mmengine.config import Config

from ..compat.checkpoints import plain
from ..datasets.splits import Split
from ..datasets.transforms import ResizeCrop
from ..errors import PartError

FORMAT_VERSION = 1


@dataclass
class Preprocessing:
    """Resize to `resize` x `resize`, crop the central `crop`, then subtract `mean` and divide by `std` (RGB, 0-255)."""

    resize: int
    crop: int
    mean: list[float]
    std: list[float]

    @classmethod
    def of(cls, cfg: Config) -> "Preprocessing | None":
        """None when the config's test pipeline is not ours."""
        pipeline = (cfg.get("test_dataloader") or {}).get("dataset", {}).get("pipeline", [])
        plumbing = ("LoadPhoto", "LoadImageFromFile", "PackInputs", "PackPhoto")
        steps = [step for step in pipeline if step["type"] not in plumbing]
        colours = cfg.model.get("data_preprocessor") or cfg.get("data_preprocessor") or {}
        if [step["type"] for step in steps] != ["ResizeCrop"] or not (colours.get("to_rgb") and colours.get("mean")):
            return None
        view = ResizeCrop(**{key: value for key, value in steps[0].items() if key != "type"})
        return cls(view.frame, view.size, list(colours["mean"]), list(colours["std"]))


@dataclass
class ModelCard:
    classes: list[str]
    config: dict[str, Any]
    preprocessing: Preprocessing | None
    temperature: float | None = None  # None: there was no hold-out to fit it on
    history: list[dict[str, float]] = field(default_factory=list)  # for each epoch: epoch, loss and perhaps top1
    split: Split = field(default_factory=Split)
    doubts: list[tuple[str, int, int, float]] = field(default_factory=list)  # see MarginHook

    @classmethod
    def of(cls, cfg: Config, classes: Any, **rest: Any) -> "ModelCard":
        return cls(list(classes), plain(cfg.to_dict()), Preprocessing.of(cfg), **rest)

    def write_into(self, checkpoint: dict[str, Any]) -> None:
        fields = asdict(self)
        # MMPretrain looks for the names in `meta`.
        checkpoint.setdefault("meta", {}).setdefault("dataset_meta", {"classes": tuple(fields["classes"])})
        checkpoint.update(fields, format_version=FORMAT_VERSION)

    @classmethod
    def read_from(cls, checkpoint: dict[str, Any], source: object) -> "ModelCard":
        if "format_version" not in checkpoint:
            raise PartError(
                f"{source} was not written by part_mm. Pass a run's model.pth; "
                "for the PART authors' weights, run `part-mm convert` first."
            )
        if checkpoint["format_version"] > FORMAT_VERSION:
            raise PartError(
                f"{source} has format {checkpoint['format_version']}, from a newer part_mm. Upgrade part_mm."
            )
        preprocessing = checkpoint["preprocessing"] and Preprocessing(**checkpoint["preprocessing"])
        return cls(
            checkpoint["classes"],
            checkpoint["config"],
            preprocessing,
            checkpoint["temperature"],
            checkpoint["history"],
            Split(**checkpoint["split"]),
            checkpoint.get("doubts", []),
        )
