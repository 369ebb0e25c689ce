"""Published weights under the names of the networks that we load them into."""

import math
from collections.abc import Mapping

import torch
from mmpretrain.models.utils import resize_pos_embed
from torch import Tensor

State = dict[str, Tensor]

_DINOV2_FOR_MMPRETRAIN = {
    "embeddings.cls_token": "cls_token",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.patch_embeddings.": "patch_embed.",
    "encoder.layer.": "layers.",
    "layernorm.": "ln1.",
    ".norm1.": ".ln1.",
    ".norm2.": ".ln2.",
    "attention.output.dense.": "attn.proj.",
    "attention.attention.query.": "attn.qkv.",
    "layer_scale1.lambda1": "attn.gamma1.weight",
    "layer_scale2.lambda1": "ffn.gamma2.weight",
    "mlp.fc1.": "ffn.layers.0.0.",
    "mlp.fc2.": "ffn.layers.1.",
}


def within(state: Mapping[str, Tensor], prefix: str) -> State:
    return {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}


def dinov2_for_mmpretrain(state: State) -> State:
    return with_names(state, _DINOV2_FOR_MMPRETRAIN, (".query.", ".key.", ".value."))


def with_names(state: State, names: Mapping[str, str], qkv: tuple[str, str, str]) -> State:
    """Also joins q, k and v, which Hugging Face keeps apart."""
    renamed = {}
    for key, value in state.items():
        if key.endswith("mask_token") or qkv[1] in key or qkv[2] in key:
            continue
        if qkv[0] in key:
            value = torch.cat([state[key.replace(qkv[0], role)] for role in qkv])
        for theirs, ours in names.items():
            key = key.replace(theirs, ours)
        renamed[key] = value
    return renamed


def with_positions_for(state: State, pos_embed: Tensor, prefix_tokens: int) -> State:
    """`state` with its table of positions resized to the square grid of `pos_embed`."""
    if "pos_embed" not in state or state["pos_embed"].shape[2:] != pos_embed.shape[2:]:
        return state
    source, target = (math.isqrt(table.shape[1] - prefix_tokens) for table in (state["pos_embed"], pos_embed))
    table = resize_pos_embed(state["pos_embed"], (source, source), (target, target), num_extra_tokens=prefix_tokens)
    return {**state, "pos_embed": table}
