"""Scores a checkpoint on a test split, with MMPretrain's options."""

import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mmengine
from mmengine.config import Config
from mmengine.dist import is_main_process
from mmengine.evaluator import DumpResults

from ..compat.checkpoints import read_checkpoint, weights_of
from ..compat.distributed import start_processes
from ..datasets.layouts import read_catalog
from ..datasets.splits import Split
from ..errors import PartError
from . import settings
from .card import ModelCard
from .guards import bare_model, require_same_classes
from .launch import Outcome, build_runner, decided_once, say
from .model_file import load_weights


@dataclass
class EvaluateOptions:
    """The flags of `part-mm test`."""

    config: str
    checkpoint: str
    data_root: str | None = None
    size: int | None = None
    split: str | None = None
    part_metrics: bool = False
    work_dir: str | None = None
    out: str | None = None
    out_item: str | None = None
    amp: bool = False
    show_dir: str | None = None
    show: bool = False
    interval: int = 1
    wait_time: float = 2
    no_pin_memory: bool = False
    tta: bool = False
    cfg_options: dict[str, Any] | None = None
    launcher: str = "none"


def evaluate(options: EvaluateOptions) -> Outcome:
    if options.out_item and not options.out:
        raise PartError("--out-item needs --out FILE.")
    wanted = (".json", ".yaml", ".yml", ".pkl") if options.out_item == "metrics" else (".pkl", ".pickle")
    if options.out and not options.out.endswith(wanted):
        raise PartError(f"--out must end in {' or '.join(wanted)}. For scores as JSON, add --out-item metrics.")
    if options.part_metrics and options.tta:
        raise PartError("--part-metrics measures one view of each image, so it cannot go with --tta.")
    cfg = settings.load_config(options.config)
    checkpoint = read_checkpoint(options.checkpoint)
    if any(key.startswith("transformer_g.") for key in weights_of(checkpoint)):
        raise PartError(f"{options.checkpoint} is the PART authors' format. Run `part-mm convert` on it first.")
    if options.part_metrics and "head.parts.embed.conv2.weight" not in {
        **weights_of(checkpoint),
        **checkpoint.get("part_finder", {}),
    }:
        raise PartError(f"{options.checkpoint} lacks the weights that find parts.")
    card = ModelCard.read_from(checkpoint, options.checkpoint) if "format_version" in checkpoint else None
    runner = build_runner(_prepare(cfg, options, card))
    # Loaded here and not by `load_from`, because mmengine cannot read other people's checkpoints safely.
    load_weights(bare_model(runner), checkpoint)
    if options.out and options.out_item != "metrics":
        runner.test_evaluator.metrics.append(DumpResults(out_file_path=options.out))
    metrics = runner.test()
    if options.out and options.out_item == "metrics" and is_main_process():
        mmengine.dump(metrics, options.out)
    return Outcome(Path(options.checkpoint), getattr(runner.test_dataloader.dataset, "split", "test"), metrics)


def _prepare(cfg: Config, options: EvaluateOptions, card: ModelCard | None) -> Config:
    settings.apply_overrides(cfg, options.cfg_options)  # first too, since they may say where the data are
    cfg.launcher, cfg.load_from, cfg.resume = options.launcher, None, False
    # A folder of its own: the runner writes its config there, and would replace the training run's.
    cfg.work_dir = (
        options.work_dir
        or str(Path(cfg.get("work_dir") or f"work_dirs/{Path(options.config).stem}").absolute()) + "_test"
    )
    # The checkpoint has the averaged weights already.
    cfg.custom_hooks = [hook for hook in cfg.get("custom_hooks") or [] if hook["type"] != "EMAHook"]
    start_processes(cfg)
    if options.data_root:
        settings.set_data(cfg, data_root=options.data_root)
    dataset = cfg.test_dataloader.dataset
    if dataset.type == "FineGrainedDataset":
        catalog = read_catalog(dataset.data_root, dataset.get("benchmark"), dataset.get("level", "variant"))
        settings.set_classes(cfg, len(catalog.classes))
        dataset.split = options.split or dataset.get("split", "test")
        if card is not None:
            require_same_classes(card.classes, catalog.classes)
            # The checkpoint's own hold-out: any other would hold images that it was trained on.
            path = Path(cfg.work_dir, "test_split.json").absolute()
            dataset.update(holdout=0.0, split_file=str(path) if card.split != Split() else None)
            decided_once(lambda: card.split.save(path))
    if size := options.size or (card and card.preprocessing and card.preprocessing.crop):
        say(f"Testing at {size} px" + ("" if options.size else ", as the checkpoint was trained"))
        settings.set_size(cfg, size)
    cfg.test_cfg.fp16 = options.amp
    if options.show or options.show_dir:
        shown = dict(
            show=options.show,
            wait_time=options.wait_time,
            out_dir=options.show_dir,
            interval=options.interval,
        )
        cfg.default_hooks.visualization = dict(type="NumberedVisualizationHook", enable=True, **shown)
    settings.fit_loaders(cfg, not options.no_pin_memory)
    settings.apply_overrides(cfg, options.cfg_options)
    if options.part_metrics:
        settings.add_part_metrics(cfg)
    if options.tta:
        _add_flip_tta(cfg)
    return cfg


def _add_flip_tta(cfg: Config) -> None:
    *steps, pack = copy.deepcopy(cfg.test_dataloader.dataset.pipeline)
    flips = [dict(type="RandomFlip", prob=prob) for prob in (0.0, 1.0)]
    both = dict(type="TestTimeAug", transforms=[flips, [pack]])
    cfg.test_dataloader.dataset.pipeline = cfg.get("tta_pipeline", [*steps, both])
    cfg.model.data_preprocessor = cfg.model.get("data_preprocessor") or cfg.get("data_preprocessor")
    cfg.model = dict(**cfg.get("tta_model", dict(type="AverageClsScoreTTA")), module=cfg.model)
    cfg.data_preprocessor = None
