"""Fetches the published weights of `fit`'s backbones, each at a pinned revision."""

import hashlib
import math
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

import torch
import torch.nn.functional as F
from safetensors import safe_open
from torch import Tensor, nn

from ...compat.hub import require_usable_cache
from ...models.configs import timm_record
from ...models.families import FAMILIES, Frozen
from ...models.key_maps import State, within
from ...utils.errors import CannotDownload, PartError
from .frozen import FrozenNetwork, SkipRandomWeights
from .timm_keys import FOR_TIMM, siglip_for_timm

WEIGHTS_FILE, _VOCABULARY = "model.safetensors", "tokenizer.model"
# What timm 1.0 builds differently when it loads the weights itself. benchmarks/timm_families.py finds such models.
_ONLY_WHEN_PRETRAINED = {"fbnetc_100": dict(bn_eps=1e-3)}
_HUB, _FOLDER = "hf-hub:", "local-dir:"  # as timm spells them
_WORDS = "text_model.embeddings.token_embedding.weight"


def frozen_family(name: str) -> Frozen | None:
    return FAMILIES[name].frozen if name in FAMILIES else None


def is_a_folder(name: str) -> bool:
    return name.startswith(_FOLDER)


def to_download(name: str) -> str | None:
    """What `load_network` would fetch, in words. It refuses a name that has no weights."""
    import timm
    from huggingface_hub import try_to_load_from_cache

    if frozen := frozen_family(name):
        held = try_to_load_from_cache(frozen.repo, WEIGHTS_FILE, revision=frozen.revision)
        return None if isinstance(held, str) else f"{frozen.repo} ({frozen.megabytes:,} MB)"
    if is_a_folder(name):
        if not Path(name.removeprefix(_FOLDER), "config.json").is_file():
            raise PartError(f"--backbone {name} must name a folder with timm's config.json and the weights.")
        return None
    if name.startswith(_HUB):
        repo, _, revision = name.removeprefix(_HUB).partition("@")
        if not re.fullmatch(r"[\w.-]+/[\w.-]+", repo):
            raise PartError(f"--backbone {name} must be spelt {_HUB}OWNER/NAME.")
        return None if isinstance(try_to_load_from_cache(repo, WEIGHTS_FILE, revision=revision or None), str) else repo
    try:
        published = timm.get_pretrained_cfg(name, allow_unregistered=False) if ":" not in name else None
    except RuntimeError:
        published = None
    if not (published and (published.hf_hub_id or published.url)):
        ours = ", ".join(name for name, family in FAMILIES.items() if family.frozen)
        raise PartError(
            f"--backbone {name} is none of {ours}, nor a timm model with published weights. "
            f"For other weights in timm's form, pass {_HUB}OWNER/NAME or {_FOLDER}FOLDER."
        )
    if not published.hf_hub_id:  # A few lie elsewhere, and timm keeps those in torch's own cache.
        url = urlparse(str(published.url))
        is_cached = Path(torch.hub.get_dir(), "checkpoints", Path(url.path).name).exists()
        return None if is_cached else f"{name} (from {url.hostname})"
    return None if isinstance(try_to_load_from_cache(published.hf_hub_id, WEIGHTS_FILE), str) else published.hf_hub_id


def _fetch(frozen: Frozen, file: str) -> str:
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(frozen.repo, file, revision=frozen.revision)
    except Exception as error:  # The client blames the connection for a refusal too, so name both causes.
        require_usable_cache(frozen.repo)
        raise CannotDownload(
            f"Cannot download {frozen.repo} ({type(error).__name__}): Hugging Face is out of reach or does not serve "
            "it here. Try again, or choose another --backbone."
        ) from error


def _tensors(frozen: Frozen, prefix: str) -> State:
    with safe_open(_fetch(frozen, WEIGHTS_FILE), "pt") as file:
        names = [name for name in file.keys() if name.startswith(prefix) and name != _WORDS]  # noqa: SIM118
        return within({name: file.get_tensor(name) for name in names}, prefix)


def load_network(name: str) -> tuple[FrozenNetwork, dict[str, Any]]:
    """The network, and the arguments that build it again."""
    frozen = frozen_family(name)
    if frozen is None:
        state, arguments = _from_timm(name)
    else:
        state = FOR_TIMM[frozen.keys](_tensors(frozen, frozen.prefix))
        mean, std = map(list, frozen.normalisation)
        channels = FAMILIES[name].channels
        arguments = dict(name=name, size=frozen.size, mean=mean, std=std, channels=channels, weights=frozen.revision)
    with SkipRandomWeights():
        network = FrozenNetwork(**arguments)
    if network.finds_parts:
        network.fine_positions.data = _positions_like(network.fine_positions, state["pos_embed"])
        state["pos_embed"] = _positions_like(network.network.pos_embed, state["pos_embed"])
    network.network.load_state_dict(state)
    return network.eval().requires_grad_(False), arguments


def _from_timm(name: str) -> tuple[State, dict[str, Any]]:
    """timm reads only a config and tensors, and builds the network from its own code."""
    import timm

    try:
        published: Any = timm.create_model(name, pretrained=True, num_classes=0).eval()
        building = _how_to_build(name, published)
    except Exception as error:
        require_usable_cache(name)
        raise CannotDownload(
            f"Cannot get {name} from timm ({type(error).__name__}: {error}). Try another --backbone."
        ) from error
    state = published.state_dict()
    data = timm.data.resolve_model_data_config(published)
    size = data["input_size"][1]
    mean, std = ([255 * value for value in data[key]] for key in ("mean", "std"))
    if len(mean) == 1:
        mean, std = mean * 3, std * 3
    try:
        with torch.no_grad():
            channels = published(torch.zeros(1, 3, size, size)).shape[1]
    except (RuntimeError, AssertionError) as error:
        raise PartError(
            f"--backbone {name} cannot take a photograph of three colour channels and {size} x {size} pixels "
            f"({error}). Choose a backbone for colour photographs."
        ) from error
    weights = weights_digest(state)
    if building:  # Its features depend on these too.
        weights += f" {building.get('architecture', '')}{building['options']}"
    return state, dict(name=name, size=size, mean=mean, std=std, channels=channels, weights=weights, **building)


def _how_to_build(name: str, published: Any) -> dict[str, Any]:
    """What `FrozenNetwork` needs beyond the name, to build the same network without the hub or the folder."""
    if not name.startswith((_HUB, _FOLDER)):
        options: dict[str, Any] = _ONLY_WHEN_PRETRAINED.get(name.partition(".")[0], {})
        return dict(options=options) if options else {}
    _, architecture, options = timm_record(name)
    shape = {key: published.pretrained_cfg[key] for key in ("input_size", "fixed_input_size")}
    options = {**_ONLY_WHEN_PRETRAINED.get(architecture, {}), **options, "pretrained_cfg_overlay": shape}
    return dict(architecture=architecture, options=options)


def _positions_like(table: Tensor, published: Tensor) -> Tensor:
    """The published table of positions, resampled to the square grid of `table` (1,1+cells,C)."""
    from timm.layers import resample_abs_pos_embed

    side = math.isqrt(table.shape[1])
    return resample_abs_pos_embed(published, [side, side])


def weights_digest(state: State) -> str:
    hashed = hashlib.sha256()
    for key, value in state.items():
        hashed.update(key.encode())
        hashed.update(value.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return hashed.hexdigest()[:32]


def as_words(name: str) -> str:
    """A class's name as a caption: "001.Black_footed_Albatross" and "n02085620-BlackDog" lose their codes."""
    name = re.sub(r"^(\d+\.|n\d{8}-|0\d+_)(?=[^\W\d])", "", name)
    return " ".join(re.sub(r"[_-]|(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name).lower().split())


@torch.no_grad()
def embed_texts(frozen: Frozen, texts: Sequence[str]) -> Tensor:
    """SigLIP 2's text tower, (K,C) of length 1. Only the rows that it needs of its 800 MB vocabulary are read."""
    state = siglip_for_timm(_tensors(frozen, "text_model."))
    _, length, width = state["pos_embed"].shape
    blocks = _text_blocks(within(state, "blocks."), width)
    sentences = _tokenised(frozen, texts, length)
    with safe_open(_fetch(frozen, WEIGHTS_FILE), "pt") as file:
        vocabulary = file.get_slice(_WORDS)
        vectors = {token: vocabulary[token] for token in {token for tokens in sentences for token in tokens}}

    last_tokens = []
    for start in range(0, len(sentences), 16):
        batch = [torch.stack([vectors[token] for token in tokens]) for tokens in sentences[start : start + 16]]
        last_tokens.append(blocks(torch.stack(batch) + state["pos_embed"])[:, -1])
    pooled = F.layer_norm(torch.cat(last_tokens), (width,), state["norm.weight"], state["norm.bias"], 1e-6)
    return F.normalize(F.linear(pooled, state["head.weight"], state["head.bias"]), dim=1)


def _text_blocks(state: State, width: int) -> nn.Module:
    from timm.models.vision_transformer import Block

    depth = len({key.split(".")[0] for key in state})
    layers: Any = dict(act_layer=partial(nn.GELU, approximate="tanh"), norm_layer=partial(nn.LayerNorm, eps=1e-6))
    with SkipRandomWeights():
        blocks = nn.Sequential(*(Block(width, width // 64, qkv_bias=True, **layers) for _ in range(depth)))
    blocks.load_state_dict(state)
    return blocks.eval()


def _tokenised(frozen: Frozen, texts: Sequence[str], length: int) -> list[list[int]]:
    """Each text's tokens, with its end marked, and padded to `length`."""
    from sentencepiece import SentencePieceProcessor

    # As bytes, since on Windows sentencepiece cannot open a path with an accent.
    tokenizer = SentencePieceProcessor(model_proto=Path(_fetch(frozen, _VOCABULARY)).read_bytes())
    sentences = []
    for text in texts:
        tokens = [*tokenizer.encode(text.encode(errors="replace"))[: length - 1], tokenizer.eos_id()]
        sentences.append(tokens + [tokenizer.pad_id()] * (length - len(tokens)))
    return sentences
