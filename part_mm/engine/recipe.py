"""The weights that a run starts from, and whether its recipe suits its length."""

from pathlib import Path
from typing import Any

from mmengine.config import Config

from ..compat.checkpoints import read_checkpoint
from ..datasets.wrapping import innermost
from ..formats.model_file import ModelCard, card_if_ours
from ..models.families import PAPER_RATE
from ..utils.errors import PartError

SHORT_RUN = 50  # epochs: a fifth of the paper's


def read_pretrained(source: str | Path) -> tuple[dict[str, Any], ModelCard | None]:
    """The weights that a run starts from, with their card if they are ours."""
    try:
        checkpoint = read_checkpoint(source)
        card = card_if_ours(checkpoint, source)
    except PartError as error:
        raise PartError(f"{error} Pass other weights to --pretrained.") from error
    if card and card.fit:
        raise PartError(
            f"{source} is from `part-mm fit`, which leaves its backbones as they were published, so it holds nothing "
            f"to train on from. Update it with `part-mm fit DIR --from {source}`, or leave out --pretrained."
        )
    return checkpoint, card


def short_run_advice(cfg: Config) -> list[str]:
    """A line for a short run of the paper's recipe, which ends before its random transformer has caught up."""
    optimizer = cfg.optim_wrapper.get("optimizer", {})
    neck = cfg.model.get("neck") or {}
    has_papers_rate = optimizer.get("type") == "SGD" and optimizer.get("lr") == PAPER_RATE
    has_transformer = neck.get("type") == "RelationNeck" and neck.get("num_layers") != 0
    has_papers_start = neck.get("residual_scale", 1) == 1 and not neck.get("zero_init")
    epochs = cfg.train_cfg.get("max_epochs")
    if not (has_papers_rate and has_transformer and has_papers_start) or epochs is None or epochs > SHORT_RUN:
        return []
    benchmark = innermost(cfg.train_dataloader.dataset).get("benchmark") or "cub"
    return [f"The paper's recipe is for 250 epochs. For {epochs}, the config short/part_r50_{benchmark} learns more."]
