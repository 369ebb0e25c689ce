import pytest
import torch
import yaml
from mmengine.config import Config
from mmengine.optim import build_optim_wrapper
from mmengine.registry import init_default_scope
from mmengine.runner import Runner
from mmpretrain.registry import MODELS

from part_mm.engine import settings
from part_mm.engine.launch import build_runner
from part_mm.engine.training import TrainOptions, prepare
from part_mm.files import CONFIG_DIR, shipped_configs


@pytest.mark.parametrize("name", shipped_configs())
def test_every_shipped_config_takes_a_step(name, birds):
    cfg = prepare(TrainOptions(name, str(birds), "none", size=56, batch_size=4, precision="float32"))
    init_default_scope("mmpretrain")
    model = MODELS.build(dict(**cfg.model, data_preprocessor=cfg.data_preprocessor)).train()
    before = model.head.fc.weight.clone()
    batch = next(iter(Runner.build_dataloader(cfg.train_dataloader, seed=0)))
    losses = model.train_step(batch, build_optim_wrapper(model, cfg.optim_wrapper))
    assert losses["loss"].isfinite()
    assert ("loss_parts" in losses) == (cfg.model.head.parts is not None)
    assert not torch.equal(model.head.fc.weight, before)


def rates_by_epoch(birds, **flags):
    """The rate at the start of each epoch of the paper's schedule, driven as the runner drives it."""
    small = {"model": {**settings.load_config("demo").model, "_delete_": True}, "model.head.num_classes": 6}
    runner = build_runner(prepare(TrainOptions("part_r50_cub", str(birds), cfg_options=small, **flags)))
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
