import csv
import itertools
import re
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import part_mm
from paper_tables import rows as table_rows
from paper_tables import writing as tables
from paper_tables.cost import gigaflops
from paper_tables.estimate import estimate
from part_mm.engine.options import TrainOptions
from part_mm.engine.settings import load_config
from part_mm.formats.results import Result
from tests.helpers import quick_train, small_model, write_cub
from tools import run_table


@pytest.fixture
def table(monkeypatch, capsys):
    """Runs the tool, with its training in this process, and gives the rows that it printed."""
    from part_mm.cli import main

    trained = []

    def train(config, work_dir, flags, processes):
        trained.append(config)
        assert main(["train", config, "--work-dir", str(work_dir), "--resume", "auto", *flags]) == 0

    def call(*words, in_process=True):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", ["run_table.py", *map(str, words)])
            if in_process:
                patch.setattr(run_table, "train", train)
                patch.setattr(run_table, "say_cost", lambda rows, processes: None)
            trained.clear()
            run_table.main()
        printed = capsys.readouterr()
        call.said, call.printed = printed.err, printed.out
        rows = [line[2:-2].split(" | ") for line in printed.out.splitlines() if line.startswith("| ")]
        return rows[1:], list(trained)

    return call


@pytest.mark.slow
def test_any_configs_in_three_formats(table, tinted, tmp_path):
    (tmp_path / "no_parts.py").write_text("_base_ = 'part_mm::demo'\nmodel = dict(head=dict(parts=None))")
    words = "no_parts.py", "demo", "--seeds", 0, 1, "--data-root", tinted, "--size", 32, "--epochs", 1
    (plain, part), trained = table(*words)
    assert len(trained) == 4
    folders = [sorted(tmp_path.glob(f"work_dirs/tables/*/{name}/seed*")) for name in ("no_parts*", "demo")]
    top1 = [[part_mm.test(folder / "model.pth").top1 for folder in seeds] for seeds in folders]
    assert part[2] == f"{np.mean(top1[1]):.1f} ± {np.std(top1[1], ddof=1):.1f}"
    assert (plain[4], part[4].split()[0]) == ("", f"{np.mean(top1[1]) - np.mean(top1[0]):+.1f}")
    assert float(part[5]) > float(plain[5]) == float(plain[6]) == float(part[6])
    assert all(float(cell) > 0 for cell in part[8:])
    row = list(csv.DictReader(next(tmp_path.glob("work_dirs/tables/*/*.csv")).open()))[1]
    assert float(row["low"]) <= float(row["difference"]) <= float(row["high"])
    assert r"no\_parts.py &  & " in next(tmp_path.glob("work_dirs/tables/*/*.tex")).read_text()
    assert table(*words)[1] == []
    (tmp_path / "no_parts.py").write_text("_base_ = 'part_mm::demo'\nmodel = dict(neck=dict(num_heads=2))")
    assert table(*words, "--print-only")[0][0][2] == "not run"


def test_a_table_of_the_paper_keeps_its_figures_apart_and_reads_format_1(table, birds, monkeypatch, tmp_path):
    monkeypatch.setitem(run_table.PAPER, "V", {"demo": (88.8,)})
    words = "V", "--data-root", birds, "--size", 32, "--epochs", 1, "--seeds", 0
    assert table(*words, "--print-only")[0][0][:4] == ["demo", "88.8", "not run", "0"]
    assert table(*words, in_process=False)[0][0][3] == "1"
    # 54 birds less a hold-out of 6 make 3 batches of 16.
    cost = re.search(r"demo, 1 of 1 seed: 3 steps, [\d.]+ hours, ([\d.]+) GB of memory", table.said)
    assert 0.2 < float(cost[1]) < 4
    assert cost.start() < table.said.index("Epoch(train)")
    next(tmp_path.rglob("inputs.json")).unlink()
    next(tmp_path.rglob("result.json")).write_text('{"format_version": 1, "top1": 12.5, "flags": []}')
    assert table(*words, "--keep-older-runs")[0][0][:4] == ["demo", "88.8", "12.5", "1"]


@pytest.mark.parametrize("name", run_table.PAPER)
def test_the_released_recipe_has_each_row_as_the_authors_code_trains_it(name):
    paper = run_table.papers_figures([name], "cub", "paper")
    paper.pop("ablations/parts3_heads2_candidates32", None)
    released = run_table.papers_figures([name], "cub", "released")
    assert list(released.values()) == list(paper.values())
    for as_in_paper, as_released in zip(map(load_config, paper), map(load_config, released), strict=True):
        ours, theirs = as_in_paper.model, as_released.model
        assert (theirs.neck.num_layers, theirs.neck.num_heads) == (ours.neck.num_layers, ours.neck.num_heads)
        assert theirs.neck.position == ours.neck.position.replace("relative", "learned")
        assert (theirs.backbone.depth, theirs.head.type) == (ours.backbone.depth, ours.head.type)
        assert as_released.train_dataloader.batch_sampler == as_in_paper.train_dataloader.batch_sampler
        assert as_released.param_scheduler[1].milestones == [59, 119, 159]
        if ours.head.parts:
            assert theirs.head.parts.discovery == {**ours.head.parts.discovery, "type": "ReleasedDiscovery"}
        else:
            assert theirs.head.parts is None


def test_the_released_recipe_stands_beside_the_papers_figures(table):
    rows, _ = table("main", "--recipe", "released", "--data", "cars", "--print-only")
    assert [row[:2] for row in rows] == [["released/part_r50_cars", "95.1"], ["released/part_r101_cars", "95.3"]]


@pytest.mark.slow
def test_a_run_is_not_reused_after_a_module_of_the_users_has_changed(table, tinted, tmp_path):
    (tmp_path / "lab").mkdir()  # with no __init__.py, as people often have it
    (tmp_path / "lab/table_model.py").write_text("from lab import table_helper")
    (tmp_path / "lab/table_helper.py").write_text("WIDTH = 1")
    (tmp_path / "mine.py").write_text("_base_ = 'part_mm::demo'\ncustom_imports = dict(imports=['lab.table_model'])")
    words = "mine.py", "--seeds", 0, "--data-root", tinted, "--size", 32, "--epochs", 1
    assert table(*words)[1] == ["mine.py"]
    (tmp_path / "lab/table_helper.py").write_text("WIDTH = 2")
    assert table(*words, "--print-only")[0][0][2] == "not run"
    assert "the module lab.table_helper changed" in table.said
    (tmp_path / "lab/table_helper.py").write_text("WIDTH = 1")
    assert table(*words)[1] == []


def test_runs_are_not_reused_after_our_model_code_has_changed(tmp_path, monkeypatch, capsys):
    run_table.open_row("demo", [], tmp_path, [0]).before_run()
    monkeypatch.setattr("paper_tables.user_code._OUR_CODE", ["layers/head.py"])
    assert run_table.open_row("demo", [], tmp_path, [0]).folder == tmp_path / "demo_2"
    assert "--keep-older-runs" in capsys.readouterr().err
    assert run_table.open_row("demo", [], tmp_path, [0], keep_older=True).folder == tmp_path / "demo"


def test_one_benchmarks_figures_never_stand_beside_runs_on_another(table, birds, tmp_path):
    write_cub(tmp_path / "data/CUB_200_2011", birds)
    with pytest.raises(part_mm.PartError, match="Stanford Cars goes in data/stanford_cars"):
        table("ablations/baseline", "--data", "cars")
    with pytest.raises(part_mm.PartError, match="holds cub, and the table is for cars"):
        table("IV", "--data", "cars", "--data-root", "data/CUB_200_2011")


def test_a_classifier_in_one_piece_gets_a_row(table, tinted, tmp_path):
    model = dict(_delete_=True, type="TimmClassifier", model_name="test_vit3", img_size=32)
    (tmp_path / "whole.py").write_text(f"_base_ = 'part_mm::demo'\nmodel = {model}")
    (row,), _ = table("whole.py", "--seeds", 0, "--data-root", tinted, "--size", 32, "--epochs", 1)
    assert 0 <= float(row[2]) <= 100
    assert float(row[5]) == float(row[6]) > 0


def test_an_edited_shipped_config_is_another_experiment_even_while_the_table_runs(tmp_path, monkeypatch):
    config = tmp_path / "shipped.py"
    config.write_text("rate = 1")
    monkeypatch.setattr(table_rows, "shipped_configs", lambda: {"shipped": config})
    first = run_table.open_row(str(config), [], tmp_path, [0])
    first.before_run()
    assert run_table.open_row(str(config), [], tmp_path, [0]).folder == tmp_path / "shipped"
    config.write_text("rate = 20")
    assert run_table.open_row(str(config), [], tmp_path, [0]).folder == tmp_path / "shipped_2"
    with pytest.raises(part_mm.PartError, match="While the table ran, the config changed"):
        first.before_run()


def test_the_cost_counts_what_is_left_of_each_seed(tmp_path, monkeypatch, capsys):
    cost = table_rows.Estimate(
        steps=1000, epochs=10, seconds=7200, peak_bytes=3_200_000_000, device="the CPU", disk_bytes=10**9
    )
    monkeypatch.setattr(table_rows, "_in_a_new_process", lambda *arguments: cost)
    row = run_table.open_row("demo", [], tmp_path, [0, 1, 2])
    row.runs[tmp_path / "demo/seed0"] = None
    (tmp_path / "demo/seed1").mkdir(parents=True)
    with (tmp_path / "demo/seed1/epoch_4.pth").open("wb") as file:
        file.truncate(50_000_000)
    monkeypatch.setattr("shutil.disk_usage", lambda folder: SimpleNamespace(free=3e9))
    table_rows.say_cost([row, row], 1)
    said = capsys.readouterr().err
    assert "demo, 2 of 3 seeds: 1,600 steps, 3.20 hours, 3.2 GB of memory, 1.95 GB of disk" in said
    assert "In all: 3,200 steps and about 6.40 hours on the CPU" in said
    assert "leave 3.90 GB on a disk that has 3.00 GB free.\nNote: that will not fit" in said


@pytest.mark.parametrize("saving", [{}, dict(max_keep_ckpts=-1, save_best="auto")])
def test_the_estimate_of_the_disk_is_what_a_run_leaves(tinted, tmp_path, saving):
    flags = dict(size=32, epochs=3, cfg_options={f"default_hooks.checkpoint.{k}": v for k, v in saving.items()})
    expected = estimate(TrainOptions("demo", tinted, **flags)).disk_bytes
    quick_train(tinted, tmp_path / "run", **flags)
    assert expected == pytest.approx(sum(path.stat().st_size for path in tmp_path.glob("run/*.pth")), rel=0.05)


def finish(folder, seed, correct):
    """A run's result, without its training."""
    top1 = 100 * correct.count("1") / len(correct)
    Result(top1, "test", correct=correct, scored="same").save(folder / f"seed{seed}/result.json")


@pytest.fixture
def two_rows(table, tmp_path):
    """The folders of a table's two rows, and the words that print it."""
    words = "demo", "short/pooled", "--size", 48, "--epochs", 7, "--print-only", "--keep-older-runs"
    table(*words)
    (folder,) = tmp_path.glob("work_dirs/tables/*")
    return folder / "demo", folder / "short/pooled", words


def test_seeds_are_paired_by_their_number_and_one_seed_is_named_as_such(table, two_rows):
    first, second, words = two_rows
    answers = {0: "11110000", 1: "11111110", 2: "10000000"}
    for seed in answers:
        finish(first, seed, answers[seed])
    finish(second, 2, answers[2])
    assert table(*words)[0][1][4] == "+0.0 (+0.0 to +0.0), on 1 of the seeds"
    assert "(95% interval, over photographs only)" in table.printed
    finish(second, 0, answers[0])
    finish(second, 1, answers[1])
    assert table(*words)[0][1][4] == "+0.0 (+0.0 to +0.0)"
    assert "photographs only" not in table.printed


def test_a_table_is_never_lost_and_states_its_flags(table, two_rows):
    first, second, words = two_rows
    for seed, folder in itertools.product(range(3), (first, second)):
        finish(folder, seed, "1" * (seed + 1) + "0" * (7 - seed))
    table(*words)
    saved = {path: path.read_text() for path in first.parent.glob("table_????????.*")}
    assert len(saved) == 3
    assert all("--seeds 0 1 2 --size 48 --epochs 7" in text for text in saved.values())

    table(*words, "--seeds", 0)
    table(*words[:-1])  # which takes the runs for those of older code, so that none is finished
    table(*words)
    assert saved == {path: path.read_text() for path in saved}

    finish(first, 0, "11111111")
    table(*words)
    (earlier,) = first.parent.glob("earlier/table_????????_1")
    assert earlier.name in table.said
    assert all((earlier / path.name).read_text() == text != path.read_text() for path, text in saved.items())


def test_part_metrics_are_the_test_commands_over_the_seeds(table, birds, tmp_path, monkeypatch):
    (tmp_path / "no_parts.py").write_text("_base_ = 'part_mm::demo'\nmodel = dict(head=dict(parts=None))")
    words = "demo", "--seeds", 0, 1, "--size", 32, "--epochs", 1, "--part-metrics", "--data-root"
    with pytest.raises(part_mm.PartError, match="part_locs"):
        table(*words, birds)
    assert not list(tmp_path.rglob("*.pth"))

    cub = write_cub(tmp_path / "cub", birds)
    (row,), _ = table(*words, cub)
    models = sorted(tmp_path.glob("work_dirs/tables/*/demo/seed?/model.pth"))
    tested = [part_mm.test(model, part_metrics=True).metrics for model in models]
    for cell, key in zip(row[5:7], ("parts/nmi", "parts/ari"), strict=True):
        values = [metrics[key] for metrics in tested]
        assert cell == f"{np.mean(values):.1f} ± {np.std(values, ddof=1):.1f}"
    assert row[5] != row[6]

    monkeypatch.setattr("paper_tables.part_metrics.evaluate", None)  # They are stored, and need no second pass.
    rows, _ = table("no_parts.py", *words, cub, "--print-only")
    assert [each[5:7] for each in rows] == [["", ""], row[5:7]]


def test_flops_count_attention():
    options = {"model.neck.position": "none", "model.head.parts": None}
    counts = [gigaflops(small_model({**options, "model.neck.num_layers": n}).eval(), 64) for n in (0, 1)]
    cells, width, hidden = 64, 128, 256
    assert 1e9 * (counts[1] - counts[0]) == pytest.approx(2 * cells * width * (4 * width + 2 * hidden + 2 * cells))
    assert torch.is_grad_enabled()


def test_names_stay_text():
    rows = [["name"], ["=a|b_\\c"], ["-1.5"]]
    assert tables.as_csv(rows) == "name\n'=a|b_\\c\n-1.5\n"
    assert r"| =a\|b_\\c |" in tables.as_markdown(rows)
    assert r"=a\textbar{}b\_\textbackslash{}c \\" in tables.as_latex(rows)
