"""Scores a checkpoint on a test split, with MMPretrain's options."""

import copy
import re
from dataclasses import replace
from pathlib import Path

import mmengine
import torch
from mmengine.config import Config
from mmengine.dist import is_main_process
from mmengine.evaluator import DumpResults

from ..compat.autocast import autocast, fastest_dtype
from ..compat.checkpoints import read_checkpoint, weights_of, with_builtin_types
from ..compat.devices import describe, running_on
from ..compat.distributed import from_the_first_process, once_on_each_machine, print_once, set_launcher
from ..compat.runner import bare_model
from ..compat.strict import load_weights
from ..datasets.catalog import Catalog, on_decided_held_out, require_same_classes
from ..datasets.groups.seen import ALL_SEEN, WHY_UNSCORED
from ..datasets.groups.splits import Split
from ..datasets.layouts import read_catalog
from ..datasets.wrapping import innermost
from ..evaluation.metrics import Correctness
from ..evaluation.part_quality import require_landmarks
from ..formats.agreement import require_same_model
from ..formats.model_file import ModelCard, ModelFile
from ..formats.own_data import reading_for, select_scored
from ..formats.preprocessing import Preprocessing
from ..models.building import model_settings
from ..models.configs import set_normalisation
from ..utils.errors import PartError, counted
from ..utils.extensions import required_extension
from ..utils.files import CONFIG_DIR
from ..utils.versions import is_ours
from . import run_data, settings
from .hooks.guard import scored_split
from .launch import Outcome, build_runner, start_on, with_grouped_figure
from .options import EvaluateOptions
from .part_scoring import score_parts


def evaluate(options: EvaluateOptions) -> Outcome:
    _check_flags(options)
    cfg = settings.load_config(options.config) if options.config else None
    checkpoint = read_checkpoint(options.checkpoint)
    if any(key.startswith("transformer_g.") for key in weights_of(checkpoint)):
        raise PartError(f"{options.checkpoint} is the PART authors' format. Run `part-mm convert` on it first.")
    stored = ModelFile.read_from(checkpoint, options.checkpoint) if is_ours(checkpoint) or cfg is None else None
    card = stored.card if stored else None
    if card and card.fit:  # Its layers are registered as the workbench loads.
        required_extension("recognizer_for", "A model from `fit`")
    if cfg is None and card:
        cfg = _config_of(card, options)
    names = {**weights_of(checkpoint), **(stored.part_finder if stored else {})}
    if options.part_metrics and not any(name.startswith("head.parts.") for name in names):
        raise PartError(f"{options.checkpoint} lacks the weights that find parts.")
    device = start_on(options.device, options.launcher, cfg, options.cfg_options)
    dtype = fastest_dtype(device) if options.amp else torch.float32
    cfg, split = from_the_first_process(lambda: _plan(cfg, options, card, device))
    size = settings.input_size(cfg.test_dataloader.dataset)
    at_size = f" at {size} px" if size else ""
    print_once(f"Testing{at_size} on {describe(device)} in {str(dtype).removeprefix('torch.')}")
    if split is not None:
        once_on_each_machine(lambda: split.save(_split_file(cfg)))
    with running_on(device):
        runner = build_runner(cfg, options.verbose)
        # Loaded here and not by `load_from`, because mmengine cannot read other people's checkpoints safely.
        model = bare_model(runner)
        load_weights(model, stored.state_for(model) if stored else weights_of(checkpoint))
        if stored and options.config:
            require_same_model(stored, cfg.to_dict(), options.checkpoint)
        if dtype != torch.float32:  # mmengine's own switch knows one format for each kind of device.
            model.forward = autocast(device, dtype)(model.forward)
        if options.out and options.out_item != "metrics":
            runner.test_evaluator.metrics.append(DumpResults(out_file_path=options.out))
        each = Correctness()
        runner.test_evaluator.metrics.append(each)
        metrics = runner.test()
        scored = "val" if scored_split(runner.test_dataloader) == "val" else "test"
        if options.part_metrics and (steps := Preprocessing.of(cfg)):
            model.card = replace(card, preprocessing=steps) if card else ModelCard([], {}, steps)
            catalog = (split or Split()).apply(read_catalog(innermost(cfg.test_dataloader.dataset).data_root))
            protocol = score_parts(model, catalog, scored if scored in catalog.splits else "test")
            runner.logger.info("  ".join(f"{name}: {value:.4f}" for name, value in protocol.items()))
            metrics = {**metrics, **protocol}
    if options.out and options.out_item == "metrics" and is_main_process():
        mmengine.dump(with_builtin_types(metrics, tensors=True), options.out)
    if not options.verbose:
        for name, value in metrics.items():
            if name != "accuracy/top1" and isinstance(value, float):
                print_once(f"{name}: {value:.2f}")
    classes = runner.test_dataloader.dataset.metainfo.get("classes") or ()
    for remark in each.remarks(metrics.get("accuracy/top1"), classes):
        print_once(remark)
    return with_grouped_figure(Outcome(Path(options.checkpoint), scored, metrics), card, runner)


def _check_flags(options: EvaluateOptions) -> None:
    if options.out_item and not options.out:
        raise PartError("--out-item needs --out FILE.")
    wanted = (".json", ".yaml", ".yml", ".pkl") if options.out_item == "metrics" else (".pkl", ".pickle")
    if options.out and not str(options.out).endswith(wanted):
        raise PartError(f"--out must end in {' or '.join(wanted)}. For scores as JSON, add --out-item metrics.")
    if options.out and not _may_be_replaced(Path(options.out)):
        raise PartError(f"{options.out} exists and does not hold test results. Choose another name.")
    if options.part_metrics and options.tta:
        raise PartError("--part-metrics measures one view of each image, so it cannot go with --tta.")


def _may_be_replaced(path: Path) -> bool:
    if not path.is_file():
        return not path.exists()
    with path.open("rb") as file:
        return re.search(rb"\A\Z|accuracy/top1|pred_score|sample_idx|img_path", file.read(4096)) is not None


def _config_of(card: ModelCard, options: EvaluateOptions) -> Config:
    """From a model file, which is data: it gives the layers, the view and the place of the photographs."""
    if card.preprocessing is None:
        raise PartError("This model has a test pipeline of its own. Name its config before the checkpoint.")
    cfg = settings.load_config(CONFIG_DIR / "_base_" / "default_runtime.py")
    stored = card.dataset
    kept = ("benchmark", "level", "crop_banner", "split") if stored.get("type") == "FineGrainedDataset" else ()
    dataset = dict(type="FineGrainedDataset", data_root=stored.get("data_root"), split="test")
    dataset.update({key: stored[key] for key in kept if key in stored}, pipeline=card.preprocessing.pipeline())
    if reading := reading_for(card, options.data_root or card.data_root):
        dataset.update(reading=reading)
    cfg.model = model_settings(card.config, with_parts=options.part_metrics)
    in_order = dict(type="DefaultSampler", shuffle=False)
    cfg.test_dataloader = dict(batch_size=16, num_workers=4, dataset=dataset, sampler=in_order)
    cfg.test_evaluator, cfg.test_cfg = [dict(type="Accuracy", topk=(1,))], {}
    cfg.work_dir = f"work_dirs/{Path(options.checkpoint).absolute().parent.name}"
    return cfg


def _plan(
    cfg: Config, options: EvaluateOptions, card: ModelCard | None, device: torch.device
) -> tuple[Config, Split | None]:
    """In the order of a training plan: config, automatic choices, flags, --cfg-options."""
    if not cfg.get("test_dataloader"):
        raise PartError(f"{options.config} has no test_dataloader.")
    settings.apply_data_flags(cfg, options.data_root, options.reading)
    asked = copy.deepcopy(cfg)
    settings.apply_overrides(asked, options.cfg_options)
    catalog = run_data.read_data(asked, "test_dataloader")
    cfg.pop("train_dataloader", None)
    # The checkpoint has the averaged weights already.
    cfg.custom_hooks = [hook for hook in cfg.get("custom_hooks") or [] if hook["type"] != "EMAHook"]
    trained_at = card.preprocessing.crop if card and card.preprocessing else None
    if card and card.fit and options.size not in (None, trained_at):
        raise PartError(f"This model was fitted at {trained_at} px, and its classifier holds at no other --size.")
    if size := options.size or trained_at:
        settings.set_size(cfg, size)
    settings.set_classes(cfg, len(card.classes if card else catalog.classes))
    if card and card.preprocessing:
        set_normalisation(cfg, card.preprocessing.mean, card.preprocessing.std)
    for note in settings.fit_loaders(cfg, device.type == "cuda", not options.no_pin_memory):
        print_once(f"Note: {note}")
    cfg.test_cfg = cfg.get("test_cfg") or {}
    if options.show or options.show_dir:
        hook = dict(type="NumberedVisualizationHook", enable=True, out_dir=options.show_dir, interval=options.interval)
        cfg.default_hooks.visualization = dict(hook, show=options.show, wait_time=options.wait_time)
    settings.apply_overrides(cfg, options.cfg_options)

    cfg.train_dataloader = cfg.train_cfg = cfg.optim_wrapper = cfg.param_scheduler = None
    cfg.val_dataloader = cfg.val_cfg = cfg.val_evaluator = None
    cfg.load_from, cfg.resume = None, False
    # A folder of its own: the runner writes its config there, and would replace the training run's.
    beside = Path(cfg.get("work_dir") or f"work_dirs/{Path(str(options.config)).stem}").absolute()
    cfg.work_dir = options.work_dir or f"{beside}_test"
    run_data.name_cub_classes(cfg)
    split = _choose_photographs(cfg, options, card, catalog)
    set_launcher(cfg, options.launcher, device)
    print_once("\n".join(catalog.describe()))
    if options.part_metrics:
        if not cfg.model.get("head", {}).get("parts"):
            raise PartError("This model has no parts to measure.")
        if Preprocessing.of(cfg) is None:
            raise PartError("--part-metrics must know where the view lies: use a pipeline that resizes and crops.")
        require_landmarks(catalog.root)
    if options.tta:
        _add_flip_tta(cfg)
    return cfg, split


def _choose_photographs(
    cfg: Config, options: EvaluateOptions, card: ModelCard | None, catalog: Catalog
) -> Split | None:
    """The checkpoint's own hold-out, since any other would hold what it was trained on, and nothing it has seen."""
    dataset = innermost(cfg.test_dataloader.dataset)
    is_our_data_set = settings.is_ours(dataset)
    if is_our_data_set:
        dataset.split = options.split or dataset.get("split", "test")
    elif options.split == "val" and cfg.test_dataloader.dataset.get("split") != "val":
        raise PartError("--split val cannot act on this config's data set. Leave out the config.")
    if card is None or not catalog.splits:
        return None
    if is_our_data_set:
        catalog = catalog.with_classes(card.classes)
    require_same_classes(card.classes, catalog.classes)
    selection = select_scored(card, catalog, dataset.split if is_our_data_set else "test")
    for note in [*selection.seen.notes, *on_decided_held_out(catalog)]:
        print_once(f"Note: {note}")
    if options.split == "val" and is_our_data_set and selection.name != "val":
        raise PartError(f"The checkpoint has no hold-out in {catalog.root}, so --split val has nothing to score.")
    if not selection.photos:
        raise PartError(ALL_SEEN)
    if selection.left_out:
        print_once(f"{counted(selection.left_out, 'photograph is', 'photographs are')} not scored: {WHY_UNSCORED}.")
    split = selection.split
    if not is_our_data_set:
        if not split.unscored:
            return None
        run_data.wrap_stock(cfg.test_dataloader, "test", str(_split_file(cfg)), str(catalog.root))
        return Split(unscored=split.unscored)
    dataset.update(holdout=0.0, split_file=str(_split_file(cfg)), classes=card.classes)
    if selection.name == "train" and card.seen is not None:  # New photographs in no split are all test ones.
        dataset.split = "train"
        return Split(skipped=[*split.skipped, *selection.seen.paths, *split.unscored])
    return split


def _split_file(cfg: Config) -> Path:
    return Path(cfg.work_dir, "test_split.json").absolute()


def _add_flip_tta(cfg: Config) -> None:
    dataset = innermost(cfg.test_dataloader.dataset)
    *steps, pack = copy.deepcopy(dataset.pipeline)
    flips = [dict(type="RandomFlip", prob=prob) for prob in (0.0, 1.0)]
    dataset.pipeline = cfg.get("tta_pipeline", [*steps, dict(type="TestTimeAug", transforms=[flips, [pack]])])
    cfg.model.data_preprocessor = cfg.model.get("data_preprocessor") or cfg.get("data_preprocessor")
    cfg.model = dict(**cfg.get("tta_model", dict(type="AverageClsScoreTTA")), module=cfg.model)
    cfg.data_preprocessor = None
