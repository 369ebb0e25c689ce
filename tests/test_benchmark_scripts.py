"""The scripts in benchmarks/ take hours, so these are the checks that take a second."""

import importlib
import json

import pytest

from part_mm.engine.settings import load_config
from part_mm.engine.training import make_plan
from part_mm.formats.results import Result
from tests.helpers import ROOT


@pytest.fixture(autouse=True)
def _beside_the_scripts(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("benchmarks/*.py")))
def test_every_script_can_be_imported(name):
    assert importlib.import_module(name).__doc__


def test_cars_chooses_each_arms_rate_on_the_holdout_and_repeats_no_run(tinted, tmp_path, monkeypatch, capsys):
    cars = importlib.import_module("cars")
    best = {"short/pooled": 0.012, "short/part_r50_cub": 0.005}
    trained = []

    def train(options):
        rate = options.cfg_options["optim_wrapper.optimizer.lr"]
        trained.append(options)
        right = 3 if rate == best[options.config] else 1
        split = "val" if options.tune else "test"
        result = Result(25 * right, split, correct=("1" * right).ljust(4, "0"), scored=split)
        result.save(tmp_path / options.work_dir / "result.json")

    monkeypatch.setattr(cars, "train", train)
    words = [str(tinted), "--results", "cars.jsonl", "--arms", "part", "pooled", "--seeds", "0", "1"]
    cars.main(words)
    assert [options.config for options in trained] == ["short/pooled"]
    for _ in range(2):
        cars.main([*words, "--runs", "all"])
    records = list(map(json.loads, (tmp_path / "cars.jsonl").read_text().splitlines()))
    assert len(trained) == len(records) == 2 * 3 + 2 * 2
    on_test = [(record["arm"], record["rate"], record["seed"]) for record in records if record["split"] == "test"]
    assert on_test == [("pooled", 0.012, 0), ("part", 0.005, 0), ("pooled", 0.012, 1), ("part", 0.005, 1)]
    assert "| PART | 0.005 | 75.0 | 0: 75.0, 1: 75.0 |" in capsys.readouterr().out

    trial = make_plan(trained[2])[0].config(tmp_path)
    assert trial.optim_wrapper.optimizer.lr == 0.012
    assert trial.val_dataloader.dataset.split == trial.test_dataloader.dataset.split == "val"


def test_the_short_config_for_cars_has_the_rate_that_won_on_the_holdout():
    cars = importlib.import_module("cars")
    records = cars.read_records(cars.RESULTS, {"data": "cars49", "size": 128, "epochs": 14})
    assert [load_config("short/part_r50_cars").optim_wrapper.optimizer.lr] == cars.best_rates("part", records)


def test_cars_trains_every_rate_that_ties_on_the_holdout():
    cars = importlib.import_module("cars")
    top1 = {"pooled": (66, 66, 65), "part": (60, 67, 61)}
    records = {run: {"top1": score} for arm in top1 for run, score in zip(cars.trials(arm), top1[arm], strict=True)}
    right = {("pooled", 0.002): 50, ("pooled", 0.005): 80, ("part", 0.005): 70}
    while run := cars.next_run(list(top1), [0], records):
        count = right.pop(run[:2])
        records[run] = {"top1": count, "correct": ("1" * count).ljust(100, "0")}
    assert not right
    lower, higher, _ = cars.table_of_seeds(records)[2:]
    assert lower.startswith("| Pooled X^g | 0.002 | 50.0 | 0: 50.0 | +20.0 (")
    assert higher.startswith("| Pooled X^g | 0.005 | 80.0 | 0: 80.0 | -10.0 (")
