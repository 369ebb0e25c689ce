"""DINOv2's weights, as Hugging Face names them, for MMPretrain's `VisionTransformer`."""

import math

import torch
from mmpretrain.models.utils import resize_pos_embed
from torch import Tensor

_NAMES = {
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


def dinov2_weights(state: dict[str, Tensor], pos_embed: Tensor) -> dict[str, Tensor]:
    """Rename `state`, join q, k and v, and resize the position table to that of `pos_embed`."""
    renamed = {}
    for key, value in state.items():
        if key.endswith("mask_token") or ".key." in key or ".value." in key:
            continue
        if ".query." in key:
            value = torch.cat([state[key.replace("query", role)] for role in ("query", "key", "value")])
        for theirs, ours in _NAMES.items():
            key = key.replace(theirs, ours)
        renamed[key] = value
    source, target = (math.isqrt(table.shape[1] - 1) for table in (renamed["pos_embed"], pos_embed))
    renamed["pos_embed"] = resize_pos_embed(renamed["pos_embed"], (source, source), (target, target))
    return renamed
