import math
import re

import pytest
import torch
import yaml
from mmengine.config import Config, ConfigDict
from mmengine.optim import build_optim_wrapper
from mmengine.registry import init_default_scope
from mmengine.runner import Runner
from mmpretrain.registry import MODELS

from part_mm.engine import settings
from part_mm.engine.launch import build_runner
from part_mm.engine.options import TrainOptions
from part_mm.utils.files import CONFIG_DIR, shipped_configs
from tests.helpers import prepare


def kinds_of_config():
    """One of each set of configs that differ in their data or depth alone."""
    repeats = "_cars|_aircraft|r101|parts[2-5]|shuffled|released/ablations/[gp]"
    return [name for name in shipped_configs() if not re.search(repeats, name)]


def described(name):
    cfg = settings.load_config(name)
    model, parts = cfg.model, cfg.model.head.parts
    found = parts and (parts.discovery.get("num_candidates", 64), parts.discovery.get("num_parts", 4))
    return model.neck.num_layers, model.neck.num_heads, model.neck.position, found, settings.images_per_class(cfg)


# From Tables IV to VI: layers, heads, position, (candidates, parts), images a class.
PAPERS_ROWS = {
    "part_r50_cub": (3, 4, "relative", (64, 4), 4),
    "ablations/baseline": (0, 4, "relative", None, 4),
    "ablations/baseline_shuffled": (0, 4, "relative", None, None),
    **{f"ablations/global_{p}": (3, 2, p, None, 4) for p in ("none", "sine", "relative", "learned")},
    **{f"ablations/parts{n}_heads2": (3, 2, "relative", (64, n), 4) for n in (1, 2, 3)},
    **{f"ablations/parts{n}_heads4": (3, 4, "relative", (64, n), 4) for n in (3, 5)},
    "ablations/parts3_heads2_candidates32": (3, 2, "relative", (32, 3), 4),
    "ablations/concat": (3, 2, "relative", (64, 1), 4),
}


def test_each_ablation_is_its_row_of_the_paper():
    names = ["part_r50_cub", *(name for name in shipped_configs() if name.startswith("ablations/"))]
    assert {name: described(name) for name in names} == PAPERS_ROWS


@pytest.mark.parametrize("data", ["cub", "cars", "aircraft"])
@pytest.mark.parametrize("depth", [50, 101])
@pytest.mark.parametrize("folder", ["", "released/"])
def test_a_benchmarks_config_is_the_papers_recipe(folder, depth, data):
    cfg = settings.load_config(f"{folder}part_r{depth}_{data}")
    assert (cfg.model.backbone.depth, cfg.model.init_cfg.checkpoint) == (depth, f"hf://timm/resnet{depth}.tv_in1k")
    assert cfg.model.head.num_classes == {"cub": 200, "cars": 196, "aircraft": 100}[data]
    assert [(d.benchmark, d.split, settings.input_size(d)) for d in settings.datasets(cfg)] == [
        (data, split, 448) for split in ("train", "val", "test")
    ]
    assert cfg.optim_wrapper.optimizer == dict(type="SGD", lr=8e-4, momentum=0.9, weight_decay=5e-4, fused=True)
    assert (cfg.train_dataloader.batch_size, cfg.train_cfg.max_epochs, cfg.model.head.part_weight) == (16, 250, 0.1)
    assert (cfg.model.neck.position, cfg.model.head.parts.type) == (
        ("learned", "ReleasedPartBranches") if folder else ("relative", "PartBranches")
    )


@pytest.mark.parametrize("name", [name for name in kinds_of_config() if not re.search("global_[ns]|own_photos$", name)])
def test_a_step_moves_every_piece(name, birds):
    cfg = prepare(TrainOptions(name, birds, pretrained="none", size=42, batch_size=4, dtype="float32"))
    init_default_scope("mmpretrain")
    model = MODELS.build(dict(**cfg.model, data_preprocessor=cfg.data_preprocessor)).train()
    batch = next(iter(Runner.build_dataloader(cfg.train_dataloader, seed=0)))
    assert batch["inputs"].shape == (4, 3, 42, 42)
    pieces = [model.backbone, model.neck, model.head.fc, *(model.head.parts.branches if model.head.parts else ())]
    watched = [next(p for p in piece.parameters() if p.requires_grad) for piece in pieces]
    before = [parameter.clone() for parameter in watched]
    cfg.optim_wrapper.optimizer.update(weight_decay=0, lr=0.1)  # so that only a gradient moves a weight
    wrapper = build_optim_wrapper(model, cfg.optim_wrapper)
    assert len(wrapper.optimizer.param_groups) <= 6
    wrapper.update_params(model.parse_losses(losses := model(**model.data_preprocessor(batch, True), mode="loss"))[0])
    assert losses["loss_global"].item() == pytest.approx(math.log(6), abs=0.2)
    assert ("loss_parts" in losses) == (cfg.model.head.parts is not None)
    moved = [not torch.equal(a, b) for a, b in zip(watched, before, strict=True)]
    assert moved[0] and moved[2] and (all(moved) or cfg.model.neck.get("zero_init"))


def rates_by_epoch(birds, config="part_r50_cub", **flags):
    """The rate at the start of each epoch of the paper's schedule, driven as the runner drives it."""
    small = {"model": {**settings.load_config("demo").model, "_delete_": True}, "model.head.num_classes": 6}
    runner = build_runner(prepare(TrainOptions(config, str(birds), cfg_options=small, **flags)))
    runner.optim_wrapper = runner.build_optim_wrapper(runner.optim_wrapper)
    schedulers, rates = runner.build_param_scheduler(runner.param_schedulers), []
    runner.optim_wrapper.step()
    for _ in range(runner.max_epochs):
        rates.append(runner.optim_wrapper.param_groups[0]["lr"])
        for scheduler in schedulers:
            for _ in range(1 if scheduler.by_epoch else len(runner.train_dataloader)):
                scheduler.step()
    return rates


def test_the_papers_schedule(birds):
    rates = rates_by_epoch(birds)
    assert len(rates) == 250
    expected = {0: 8e-6, 10: 8e-4, 59: 8e-4, 60: 8e-5, 120: 8e-6, 160: 8e-7, 249: 8e-7}
    assert {epoch: rates[epoch] for epoch in expected} == pytest.approx(expected)


def test_the_released_schedule_is_that_of_the_authors_code(birds):
    expected = []
    for epoch in range(1, 251):
        warm_up = min(1, 0.01 + 0.099 * epoch)
        drops = sum(epoch >= milestone for milestone in (60, 120, 160))
        expected.append(8e-4 * warm_up * 0.1**drops)
    assert rates_by_epoch(birds, "released/part_r50_cub") == pytest.approx(expected)


@pytest.mark.parametrize(("size", "padding"), [(448, None), (224, 5), (112, 2), (896, 20)])
def test_size_scales_the_padding(size, padding):
    cfg = settings.load_config("part_r50_cub")
    settings.set_size(cfg, size)
    assert cfg.train_dataloader.dataset.pipeline[1].get("padding") == padding


def test_size_scales_a_stock_crops_padding():
    cfg = settings.load_config("part_r50_cub")
    cfg.train_dataloader.dataset.pipeline[1] = ConfigDict(type="RandomCrop", crop_size=448, padding=(8, 16))
    settings.set_size(cfg, 112)
    assert cfg.train_dataloader.dataset.pipeline[1].padding == (2, 4)


def test_the_schedule_stretches_with_epochs(birds):
    rates = rates_by_epoch(birds, epochs=25)
    assert [rates[epoch] for epoch in (1, 5, 6, 12, 16)] == pytest.approx([8e-4, 8e-4, 8e-5, 8e-6, 8e-7])


@pytest.mark.parametrize(("processes", "each"), [(1, 16), (2, 8), (4, 4), (3, 4), (8, 4)])
def test_the_global_batch_is_shared_in_whole_groups(processes, each):
    cfg = settings.load_config("part_r50_cub")
    settings.share_batch(cfg, processes)
    assert cfg.train_dataloader.batch_size == each


@pytest.mark.parametrize("name", [name for name in shipped_configs() if name.startswith("modern/")])
def test_modern_recipes_take_a_fifth_of_the_epochs_at_most(name):
    assert settings.load_config(name).train_cfg.max_epochs <= 250 / 5


def test_the_model_index_lists_configs_that_exist_and_claims_no_results():
    for entry in yaml.safe_load((CONFIG_DIR / "model-index.yml").read_text())["Models"]:
        assert (CONFIG_DIR / entry["Config"]).is_file()
        assert "Weights" not in entry
        assert all(result["Metrics"] is None for result in entry["Results"])


def test_a_config_written_out_stands_alone(cli, tmp_path):
    assert "released/part_r50_cub" in cli("config").split()
    cli("config", "part_r50_cub", "-o", "mine.py")
    assert "_base_" not in (tmp_path / "mine.py").read_text()
    assert Config.fromfile("mine.py").to_dict() == settings.load_config("part_r50_cub").to_dict()
    assert "exists" in cli("config", "part_r50_cub", "-o", "mine.py", code=1)
