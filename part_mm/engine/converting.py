"""Turns the PART authors' checkpoints into `model.pth`."""

import re
from pathlib import Path

from mmpretrain.datasets import categories

from ..compat.checkpoints import read_checkpoint, weights_of
from ..compat.strict import load_weights
from ..formats.model_file import ModelCard, ModelFile
from ..models.building import build_model
from ..utils.errors import PartError, counted, some_of
from .settings import load_config

_DATA_SETS = {
    200: ("cub", categories.CUB_CATEGORIES),
    196: ("cars", categories.STANFORDCARS_CATEGORIES),
    100: ("aircraft", categories.FGVCAIRCRAFT_CATEGORIES),
}
# ours -> theirs, applied in order
_NAMES = {
    r"^backbone\.": "base.",
    r"^head\.parts\.embed\.": "base.layer4.1.",
    r"^neck\.transformer\.position\.(row|col)_table": r"positional_embedding.\1_embed.weight",
    r"^neck\.transformer\.": "transformer_g.encoder.",
    r"attention\.qkv\.": "self_attn.in_proj_",
    r"attention\.proj\.": "self_attn.out_proj.",
    r"\.fc([12])\.": r".linear\1.",
    r"^neck\.norm\.": "bottleneck.",
    r"^head\.fc\.": "classifier.",
}


def _their_name(name: str) -> str:
    for ours, theirs in _NAMES.items():
        name = re.sub(ours, theirs, name)
    return name


def convert_checkpoint(released: str | Path, out: str | Path) -> list[str]:
    """Write `out`, and return what the user should know about it."""
    if Path(out).exists():
        raise PartError(f"{out} exists. Choose another name, or remove it.")
    theirs = weights_of(read_checkpoint(released))
    if "classifier.weight" not in theirs or "base.conv1.weight" not in theirs:
        raise PartError(
            f"{released} is not a checkpoint of the PART authors: it lacks classifier.weight or base.conv1.weight."
        )
    if (count := len(theirs["classifier.weight"])) not in _DATA_SETS:
        raise PartError(f"{released} has {count} classes, so it is not for CUB (200), Cars (196) or Aircraft (100).")
    data, classes = _DATA_SETS[count]
    depth = 101 if any(name.startswith("base.layer3.6.") for name in theirs) else 50
    cfg = load_config(name := f"released/part_r{depth}_{data}")
    model = build_model(cfg.to_dict(), with_parts=True)
    state = model.state_dict()
    sources = {key: _their_name(key) for key in state if ".branches." not in key and "num_batches" not in key}
    if missing := [source for source in sources.values() if source not in theirs]:
        raise PartError(f"{released} lacks {counted(len(missing), 'tensor')} that the model needs: {some_of(missing)}.")
    load_weights(model, {**state, **{key: theirs[source] for key, source in sources.items()}})
    ModelFile.of(model, ModelCard.of(cfg, classes)).save(Path(out))

    unused = {key for key in theirs.keys() - sources.values() if "num_batches" not in key}
    groups = sorted({".".join(key.split(".")[: 3 if key.startswith("base.") else 1]) for key in unused})
    notes = [f"ResNet-{depth} for {data}. Evaluate it with: part-mm test {name} {out}"]
    if unused:
        notes.append(f"Ignored {counted(len(unused), 'tensor')}, unused in inference, under {some_of(groups, 30)}.")
    if data != "cub":
        notes.append("The authors' label list is unknown to us, so the official order of the classes is assumed.")
    return notes
