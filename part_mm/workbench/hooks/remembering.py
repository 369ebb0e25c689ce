"""One more pass over a run's photographs when it ends, so that its model needs them no longer."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...compat.distributed import from_every_process
from ...compat.runner import bare_model, can_test, validates
from ...datasets.catalog import Catalog, Photo
from ...datasets.wrapping import dataset_under_test, innermost, labelled_paths
from ...engine.hooks.guard import scored_split
from ...formats.model_file import ModelCard
from ...photos.files import relative
from ...photos.images import read_photo
from ..evaluation.remembering import remember
from ..recognizers.batching import iter_features

Row = tuple[int, np.ndarray, np.ndarray]  # a file's index, embedding and logits
_GATHERED = 2048  # photographs at a time, since the logits of many classes are large


def add_memory(runner: Any, card: ModelCard) -> None:
    """Every process must call it. A model that `predict` cannot run gets none."""
    model, steps = bare_model(runner).eval(), card.preprocessing
    if steps is None or not hasattr(getattr(model, "head", None), "pre_logits"):
        return
    catalog = _photographs(runner, card)

    def network(views: list[np.ndarray]) -> dict[str, torch.Tensor]:
        images = torch.from_numpy(np.stack(views)).permute(0, 3, 1, 2)
        features = model.extract_feat(model.data_preprocessor({"inputs": images})["inputs"])
        outputs = {"embedding": model.head.pre_logits(features), "logits": model.head(features)}
        if not all(torch.is_tensor(each) and each.ndim == 2 for each in outputs.values()):  # as in DeiT's head
            return {}
        return {name: rows.float() for name, rows in outputs.items()}

    def own_share(paths: Sequence[Path], indices: range) -> list[Row]:
        def view(index: int) -> np.ndarray:
            return steps.view(read_photo(paths[index], catalog.banner))

        batch_size = runner.cfg.test_dataloader.get("batch_size") or 1
        rows = iter_features(indices[runner.rank :: runner.world_size], view, network, batch_size)
        return [(index, row["embedding"], row["logits"]) for index, row in rows if isinstance(row, dict) and row]

    def forward(paths: Sequence[Path]) -> Iterator[Row]:
        for start in range(0, len(paths), _GATHERED):
            for share in from_every_process(partial(own_share, paths, range(len(paths))[start : start + _GATHERED])):
                yield from share

    runner.logger.info("Embedding the photographs, for the model's nearest photographs, unknown and --precision")
    card.memory = remember(card, catalog, forward)
    card.config["photographs_root"] = str(catalog.root)


def _photographs(runner: Any, card: ModelCard) -> Catalog:
    dataset = innermost(runner.train_dataloader.dataset)
    root = Path(getattr(dataset, "data_root", None) or ".").absolute()

    def photos_of(loader: Any) -> list[Photo]:
        return [Photo(relative(Path(path), root), label) for path, label in labelled_paths(loader.dataset)]

    if hasattr(dataset, "catalog"):
        catalog = replace(dataset.catalog, splits=dict(dataset.catalog.splits), banner=dataset.banner)
        if dataset_under_test(card.config).get("split") == "val":  # --tune leaves the test split unread.
            catalog.splits.pop("test", None)
    else:
        catalog = Catalog("", root, card.classes, {})
        if validates(runner) and scored_split(runner.val_dataloader) == "val":
            catalog.splits["val"] = photos_of(runner.val_dataloader)
            if can_test(runner) and scored_split(runner.test_dataloader) != "val":
                catalog.splits["test"] = photos_of(runner.test_dataloader)
    catalog.splits["train"] = photos_of(runner.train_dataloader)
    return catalog
