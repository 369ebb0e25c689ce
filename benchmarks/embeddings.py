"""Tells a weak embedding from an under-trained classifier.

Each MODEL is a trained model file, or a config, which stands for the model at the start of its training. Its network
is held still, and classifiers learn from its embeddings of the training split, without augmentation.
"""

import argparse
import sys
from contextlib import redirect_stdout
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from mmengine.logging import MMLogger
from mmengine.optim import build_optim_wrapper
from mmengine.registry import PARAM_SCHEDULERS, init_default_scope
from mmpretrain.registry import MODELS
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor, nn

import part_mm
from part_mm.apis.inputs import normalise
from part_mm.datasets.catalog import Catalog
from part_mm.datasets.images import read_image
from part_mm.datasets.layouts import read_catalog
from part_mm.datasets.sampler import GroupBatchSampler
from part_mm.engine import settings
from part_mm.formats.preprocessing import Preprocessing
from part_mm.layers.classifier import embedding_norm, linear_classifier

BATCH = 16
SEEDS = (0, 1, 2)


def open_model(name: str, size: int) -> tuple[Any, Any]:
    """The model, and its `Preprocessing`."""
    if name.endswith(".pth"):
        model = part_mm.load_model(name)
        if model.card.preprocessing.crop != size:
            sys.exit(f"error: {name} was trained at {model.card.preprocessing.crop} px, and --size is {size}.")
        return model, model.card.preprocessing
    cfg = settings.load_config(name)
    settings.set_size(cfg, size)
    cfg.model.head.parts = None
    torch.manual_seed(0)
    model = MODELS.build(dict(**cfg.model, data_preprocessor=cfg.data_preprocessor))
    MMLogger.get_current_instance().setLevel("WARNING")  # or it lists every tensor
    model.init_weights()
    return model.eval(), Preprocessing.of(cfg)


@torch.no_grad()
def embed(model: Any, view: Preprocessing, catalog: Catalog, split: str) -> tuple[Tensor, Tensor, Tensor]:
    """The mean cell before the transformer (N,C), the embedding after it (N,C), and the labels (N,)."""
    photos, before, after = catalog.splits[split], [], []
    for start in range(0, len(photos), BATCH):
        views = [view.view(read_image(catalog.root / photo.path)) for photo in photos[start : start + BATCH]]
        feature_map, embedding = model.extract_feat(normalise(model, views))
        before.append(feature_map.mean((2, 3)))
        after.append(embedding)
    return torch.cat(before), torch.cat(after), torch.tensor([photo.label for photo in photos])


def converged(x: Tensor, labels: Tensor, x_test: Tensor) -> Tensor:
    """Logistic regression's labels for `x_test`. Five folds of the training split choose its penalty."""
    search = GridSearchCV(LogisticRegression(max_iter=500), dict(C=np.logspace(-3, 0, 4)))
    return torch.from_numpy(make_pipeline(StandardScaler(), search).fit(x, labels).predict(x_test))


def by_the_recipe(x: Tensor, labels: Tensor, x_test: Tensor, epochs: int, seed: int) -> Tensor:
    """The same from the paper's classifier, with its loss, optimiser, sampler and schedule, stretched to `epochs`."""
    cfg = settings.load_config("part_r50_cub")
    settings.set_epochs(cfg, epochs)
    torch.manual_seed(seed)
    classifier = nn.Sequential(embedding_norm(x.shape[1]), linear_classifier(x.shape[1], int(labels.max()) + 1))
    optimizer = build_optim_wrapper(classifier, dict(optimizer=cfg.optim_wrapper.optimizer))
    order = SimpleNamespace(dataset=SimpleNamespace(get_gt_labels=labels.numpy), seed=seed, rank=0, world_size=1)
    batches = GroupBatchSampler(order, BATCH)
    settings.drop_empty_warmup(cfg, len(batches))
    schedulers = [
        PARAM_SCHEDULERS.build(each, default_args=dict(optimizer=optimizer, epoch_length=len(batches)))
        for each in cfg.param_scheduler
    ]
    for epoch in range(epochs):
        order.epoch = epoch
        for batch in map(torch.tensor, batches):
            smoothing = cfg.model.head.loss.label_smooth_val
            optimizer.update_params(F.cross_entropy(classifier(x[batch]), labels[batch], label_smoothing=smoothing))
            for scheduler in (each for each in schedulers if not each.by_epoch):
                scheduler.step()
        for scheduler in (each for each in schedulers if each.by_epoch):
            scheduler.step()
    return classifier.eval()(x_test).argmax(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_root", type=Path)
    parser.add_argument("models", nargs="+", metavar="MODEL")
    parser.add_argument("--size", type=int, default=224, metavar="PX")
    parser.add_argument("--epochs", type=int, nargs="*", default=[20, 250], help="lengths of the paper's schedule")
    args = parser.parse_args()
    init_default_scope("mmpretrain")
    catalog = read_catalog(args.data_root)
    print("| Model | Embedding | Converged |", *(f"Paper's SGD, {epochs} epochs |" for epochs in args.epochs))
    for name in args.models:
        with redirect_stdout(sys.stderr):
            model, view = open_model(name, args.size)
        (*train, labels), (*test, truth) = (embed(model, view, catalog, split) for split in ("train", "test"))
        kinds = ["pooled", "after the transformer"] if model.neck.transformer.layers else ["pooled"]
        for kind, x, x_test in zip(kinds, train, test, strict=False):
            runs = [[converged(x, labels, x_test)]]
            runs += [[by_the_recipe(x, labels, x_test, epochs, seed) for seed in SEEDS] for epochs in args.epochs]
            top1 = [100 * (torch.stack(seeds) == truth).float().mean() for seeds in runs]
            print(f"| {name} | {kind}, {x.shape[1]} channels |", *(f"{each:.1f} |" for each in top1), flush=True)


if __name__ == "__main__":
    main()
