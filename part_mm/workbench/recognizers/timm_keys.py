"""The weights of `fit`'s backbones, from Hugging Face's names to timm's."""

from ...models.key_maps import State, with_names

_DINOV2_FOR_TIMM = {
    "embeddings.cls_token": "cls_token",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.patch_embeddings.projection.": "patch_embed.proj.",
    "encoder.layer.": "blocks.",
    "layernorm.": "norm.",
    "attention.output.dense.": "attn.proj.",
    "attention.attention.query.": "attn.qkv.",
    "layer_scale": "ls",
    ".lambda1": ".gamma",
}
_SIGLIP_FOR_TIMM = {
    "embeddings.patch_embedding.": "patch_embed.proj.",
    "embeddings.position_embedding.weight": "pos_embed",
    "encoder.layers.": "blocks.",
    "final_layer_norm.": "norm.",
    "post_layernorm.": "norm.",
    "layer_norm": "norm",
    "self_attn.q_proj.": "attn.qkv.",
    "self_attn.out_proj.": "attn.proj.",
    "head.probe": "attn_pool.latent",
    "head.attention.out_proj.": "attn_pool.proj.",
    "head.attention.in_proj_": "attn_pool.kv.",
    "head.layernorm.": "attn_pool.norm.",
    "head.mlp.": "attn_pool.mlp.",
}


def dinov2_for_timm(state: State) -> State:
    return with_names(state, _DINOV2_FOR_TIMM, (".query.", ".key.", ".value."))


def siglip_for_timm(state: State) -> State:
    """Either tower, less its prefix."""
    renamed = with_names(state, _SIGLIP_FOR_TIMM, (".q_proj.", ".k_proj.", ".v_proj."))
    renamed["pos_embed"] = renamed["pos_embed"][None]
    if "attn_pool.latent" not in renamed:  # The text tower has no attention pool.
        return renamed
    for kind in "weight", "bias":
        joined = renamed[f"attn_pool.kv.{kind}"]
        renamed[f"attn_pool.q.{kind}"], renamed[f"attn_pool.kv.{kind}"] = joined.tensor_split([len(joined) // 3])
    return renamed


FOR_TIMM = {"dinov2": dinov2_for_timm, "siglip": siglip_for_timm}  # by `Frozen.keys`
