"""The classes' names as embeddings, from a backbone that has a text tower. Cross-validation decides if they help."""

import hashlib
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from ..recognizers import published
from ..recognizers.feature_cache import FeatureCache
from ..recognizers.frozen import FrozenNetwork
from .plan import EarlierFit


def name_embeddings(
    networks: Sequence[FrozenNetwork], classes: Sequence[str], earlier: EarlierFit | None = None
) -> dict[str, Tensor]:
    """(K,C), under the name of the first backbone that can read them."""
    texts = [published.as_words(name) for name in classes]
    if not any(letter.isalpha() for text in texts for letter in text):
        return {}
    for network in networks:
        family = published.frozen_family(network.name)
        if family and family.reads_names:
            stored = {}
            if earlier and network.name in earlier.name_embeddings:
                earlier_texts = map(published.as_words, earlier.card.classes)
                stored = dict(zip(earlier_texts, earlier.name_embeddings[network.name].numpy(), strict=True))
            return {network.name: _text_embeddings(network, texts, stored)}
    return {}


def _text_embeddings(network: FrozenNetwork, texts: list[str], stored: Mapping[str, np.ndarray]) -> Tensor:
    family = published.frozen_family(network.name)
    assert family is not None
    key = f"{network.name}/text {network.weights}"
    digest_of = {text: hashlib.sha256(ascii(text).encode()).hexdigest()[:32] for text in texts}
    with FeatureCache() as cache:
        vectors = {text: stored.get(text, cache.get(digest, [key]).get(key)) for text, digest in digest_of.items()}
        if missing := [text for text, vector in vectors.items() if vector is None]:
            for text, vector in zip(missing, published.embed_texts(family, missing).numpy(), strict=True):
                vectors[text] = vector
                cache.put(digest_of[text], {key: vector})
    return torch.from_numpy(np.array([vectors[text] for text in texts]))
