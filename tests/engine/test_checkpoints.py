"""A checkpoint is used only as the model that it was trained as, and its config is never run."""

from pathlib import Path

import mmpretrain
import pytest
import torch

import part_mm
from part_mm import PartError
from tests.helpers import edited, quick_train, weights

DEMO = "_base_ = 'part_mm::demo.py'\n"


@pytest.mark.parametrize(
    ("trained_as", "said"),
    [
        ("position='sine'", "position was sine, now none"),
        ("position='none', num_heads=2", "num_heads was 2, now 4"),
        ("position='none', prefix_tokens=0, dropout=0.3", None),  # a default spelt out, and a setting of training
    ],
)
def test_a_config_of_another_model_is_refused_though_the_weights_fit(birds, trained_as, said):
    Path("trained.py").write_text(DEMO + f"model = dict(neck=dict(zero_init=False, {trained_as}))")
    Path("tested.py").write_text(DEMO + "model = dict(neck=dict(position='none'))")
    outcome = quick_train(birds, "run", "trained.py", epochs=1)
    if said is None:
        assert part_mm.test(outcome.checkpoint, birds, config="tested.py").top1 == outcome.top1
        return
    with pytest.raises(PartError, match=said):
        part_mm.test(outcome.checkpoint, birds, config="tested.py")
    with pytest.raises(PartError, match=said):
        mmpretrain.get_model("tested.py", pretrained=str(outcome.checkpoint))


@pytest.mark.parametrize("named_by", ["the config", "--import"])
def test_a_run_is_not_resumed_after_an_edit_to_the_users_module(birds, named_by, cli):
    name = "edited_" + named_by.strip("-").replace(" ", "_")
    Path(f"{name}_helper.py").write_text("SCALE = 1")
    Path(f"{name}.py").write_text(
        f"from mmpretrain.registry import MODELS\nfrom part_mm.models.neck import RelationNeck\nimport {name}_helper\n"
        f"@MODELS.register_module('{name}')\nclass Neck(RelationNeck): pass"
    )
    imports = f"custom_imports = dict(imports=['part_mm', '{name}'])" if named_by == "the config" else ""
    Path("mine.py").write_text(DEMO + f"model = dict(neck=dict(type='{name}'))\n{imports}")
    words = ["train", "mine.py", "--data-root", birds, "--size", 32, "--work-dir", "run", "--resume", "auto"]
    words += ["--import", name] if named_by == "--import" else []
    cli(*words, "--epochs", 1)
    before = Path("run/model.pth").read_bytes()
    Path(f"{name}_helper.py").write_text("SCALE = 2")
    assert f"your module {name}_helper has changed" in cli(*words, "--epochs", 2, code=1)
    assert Path("run/model.pth").read_bytes() == before
    Path(f"{name}_helper.py").write_text("SCALE = 1")
    assert "Resuming from" in cli(*words, "--epochs", 2)


def test_a_best_checkpoint_is_not_resumed_without_its_optimiser(birds):
    options = {"default_hooks.checkpoint.save_best": "auto"}
    quick_train(birds, "run", epochs=1, cfg_options=options)
    with pytest.raises(PartError, match="without the optimiser"):
        quick_train(birds, "run", resume=next(Path("run").glob("best_*.pth")), cfg_options=options)


@pytest.mark.parametrize("hook", [None, dict(type="CheckpointHook")], ids=str)
def test_a_checkpoints_config_text_is_never_run(birds, hook, tmp_path):
    options = {"default_hooks.checkpoint": hook}
    quick_train(birds, "run", epochs=1, cfg_options=options if hook else None)
    checkpoint = torch.load("run/epoch_1.pth")
    checkpoint["meta"]["config"] = f"open({str(tmp_path / 'ran')!r}, 'w').close()"
    torch.save(checkpoint, "run/epoch_1.pth")
    outcome = quick_train(birds, "run", resume=True, cfg_options=options)
    assert len(part_mm.load_model(outcome.checkpoint).card.history) == 2
    assert not (tmp_path / "ran").exists()


def test_a_missing_bias_is_zero_only_where_the_stored_config_had_none(birds, trained):
    Path("biased.py").write_text(DEMO + "model = dict(head=dict(bias=True))")
    assert part_mm.test(trained.checkpoint, birds, config="biased.py").top1 == trained.top1

    checkpoint = quick_train(birds, "run", "biased.py", epochs=1).checkpoint
    damaged = edited(checkpoint, state_dict={k: v for k, v in weights(checkpoint).items() if k != "head.fc.bias"})
    for load in (
        part_mm.load_model,
        lambda file: part_mm.test(file, birds),
        lambda file: mmpretrain.get_model("biased.py", pretrained=file),
    ):
        with pytest.raises(PartError, match=r"missing: head\.fc\.bias"):
            load(damaged)


@pytest.mark.parametrize("has_bfloat16", [False, True])
def test_amp_tests_in_the_format_that_training_chooses(trained, has_bfloat16, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_bfloat16)
    seen = set()

    def watch(module, inputs, output):
        if isinstance(module, torch.nn.Conv2d):
            seen.add(output.dtype)

    with torch.nn.modules.module.register_module_forward_hook(watch):
        part_mm.test(trained.checkpoint, amp=True)
    assert seen == {torch.bfloat16 if has_bfloat16 else torch.float32}


@pytest.mark.parametrize("holdout", [0.0, 0.3])
def test_a_temperature_is_fitted_only_on_a_holdout(birds, holdout):
    outcome = quick_train(birds, "run", epochs=1, holdout=holdout)
    assert ("calibration/temperature" in next(Path("run").glob("*/*.log")).read_text()) == bool(holdout)
    assert (part_mm.load_model(outcome.checkpoint).card.temperature is not None) == bool(holdout)
