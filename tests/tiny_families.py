"""Small stand-ins for DINOv2 and SigLIP 2, in files with the names that Hugging Face gives their tensors."""

import io
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import sentencepiece
import torch
from safetensors.torch import save_file

from part_mm.models.families import FAMILIES, Family
from part_mm.workbench.recognizers import published

WIDTH = 64


def _layers(prefix, names, random):
    attention, norms, output = names
    shapes = {
        **{f"{each}": (WIDTH, WIDTH) for each in (*attention, output)},
        "mlp.fc1": (4 * WIDTH, WIDTH),
        "mlp.fc2": (WIDTH, 4 * WIDTH),
    }
    state = {}
    for i in range(2):
        for name, shape in shapes.items():
            state |= {
                f"{prefix}{i}.{name}.weight": random(*shape) / 20,
                f"{prefix}{i}.{name}.bias": random(shape[0]) / 20,
            }
        for name in norms:
            state |= _norm(f"{prefix}{i}.{name}", random)
    return state


def _norm(name, random):
    return {f"{name}.weight": 1 + random(WIDTH) / 10, f"{name}.bias": random(WIDTH) / 10}


def _linear(name, random, *shape):
    return {f"{name}.weight": random(*shape) / 20, f"{name}.bias": random(shape[0]) / 20}


def dinov2_state(random):
    names = (
        [f"attention.attention.{role}" for role in ("query", "key", "value")],
        ("norm1", "norm2"),
        "attention.output.dense",
    )
    state = _layers("encoder.layer.", names, random) | _norm("layernorm", random)
    state |= {f"encoder.layer.{i}.layer_scale{j}.lambda1": 1 + random(WIDTH) / 10 for i in (0, 1) for j in (1, 2)}
    state |= _linear("embeddings.patch_embeddings.projection", random, WIDTH, 3, 14, 14)
    return state | {
        f"embeddings.{name}": random(1, n, WIDTH) / 10
        for name, n in dict(cls_token=1, mask_token=1, position_embeddings=17).items()
    }


def siglip_state(random, words):
    names = [f"self_attn.{role}_proj" for role in "qkv"], ("layer_norm1", "layer_norm2"), "self_attn.out_proj"
    vision = (
        _layers("encoder.layers.", names, random) | _norm("post_layernorm", random) | _norm("head.layernorm", random)
    )
    vision |= _linear("embeddings.patch_embedding", random, WIDTH, 3, 16, 16) | _linear(
        "head.attention.out_proj", random, WIDTH, WIDTH
    )
    vision |= _linear("head.mlp.fc1", random, 4 * WIDTH, WIDTH) | _linear("head.mlp.fc2", random, WIDTH, 4 * WIDTH)
    vision |= {
        "head.attention.in_proj_weight": random(3 * WIDTH, WIDTH) / 8,
        "head.attention.in_proj_bias": random(3 * WIDTH) / 20,
    }
    vision |= {"head.probe": random(1, 1, WIDTH), "embeddings.position_embedding.weight": random(9, WIDTH) / 10}
    text = (
        _layers("encoder.layers.", names, random)
        | _norm("final_layer_norm", random)
        | _linear("head", random, WIDTH, WIDTH)
    )
    text |= {
        "embeddings.position_embedding.weight": random(24, WIDTH),
        "embeddings.token_embedding.weight": random(words, WIDTH),
    }
    return {f"vision_model.{key}": value for key, value in vision.items()} | {
        f"text_model.{key}": value for key, value in text.items()
    }


@contextmanager
def tiny_families(folder):
    generator, vocabulary = torch.Generator().manual_seed(0), io.BytesIO()

    def random(*shape):
        return torch.randn(*shape, generator=generator)

    sentences = iter(["the quick brown fox jumps over the lazy dog"])
    settings = dict(model_type="char", vocab_size=30, pad_id=0, eos_id=1, unk_id=2, bos_id=-1, minloglevel=2)
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=sentences, model_writer=vocabulary, **settings)
    small, families = dict(embed_dim=WIDTH, depth=2, num_heads=1), {}
    for name, real, size, state in (
        ("tiny-dino", "dinov2-small", 56, dinov2_state(random)),
        ("tiny-siglip", "siglip2-base", 48, siglip_state(random, 30)),
    ):
        (folder / name).mkdir()
        save_file(state, folder / name / "model.safetensors")
        (folder / name / "tokenizer.model").write_bytes(vocabulary.getvalue())
        frozen = FAMILIES[real].frozen
        options = {**frozen.timm_options, **small, "img_size": size}
        # With random weights, a cosine does not say what a burst is.
        frozen = replace(frozen, repo=f"tests/{name}", size=size, timm_options=options, burst_cosine=None)
        families[name] = Family(name, WIDTH, frozen=frozen)
    fetch = published._fetch

    def from_folder(frozen, file):
        return str(folder / frozen.repo[6:] / file) if frozen.repo.startswith("tests/") else fetch(frozen, file)

    with patch.dict(FAMILIES, families), patch.object(published, "_fetch", from_folder):
        yield
