"""Every command that takes a GPU runs to its end on a fake one, and answers as on the CPU."""

import pytest
import torch

import part_mm
from part_mm.cli.commands import all_commands
from part_mm.workbench.demo_birds import write_demo_set
from part_mm.workbench.prediction.options import AnswerOptions
from part_mm.workbench.recognizers.feature_cache import FeatureCache
from part_mm.workbench.recognizers.loading import recognizer_for
from part_mm.workbench.server.session import ReviewSession
from tests.pretend_gpu import pretend_gpu

WITH_EITHER_KIND = [
    "test {model}",
    "predict {model} {photo} --unknown-below 0.01",
    "embed {model} {photo} --nearest 2",
    "explain {model} {photo} --out why",
    "report {model} --data-root {data} --out report",
]
OTHERS = [
    "train demo --data-root {data} --size 32 --epochs 1 "
    "--cfg-options model.head.bias=True default_hooks.refit.type=RefitHook",
    "test {trained} --amp --tta",
    "explain {trained} {photo} --panels --out why",
    "compare {trained} {trained} {photo} --out figure.png",
    "fit {data} --backbone {tiny} --parts 2",
    "fit {data} --from {fitted}",
    "guide {fitted} --pairs 1 --out guide",
    "demo",
]
LINES = [*(line.replace("model}", kind + "}") for line in WITH_EITHER_KIND for kind in ("trained", "fitted")), *OTHERS]


@pytest.fixture(scope="module")
def with_parts(tiny, overlapping, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("part_mm.workbench.fitting.finding_parts.STEADY", 0)  # Random weights find no steady parts.
        return part_mm.fit(overlapping, tmp_path_factory.mktemp("fit"), backbone=tiny, parts=2).checkpoint


def test_the_fake_device_refuses_what_cuda_does():
    with pretend_gpu():
        there = torch.nn.Linear(2, 2).to("cuda")(torch.ones(1, 2, device="cuda")).detach()
        assert (there.device.type, there.cpu().numpy().shape) == ("cuda", (1, 2))
        with pytest.raises(TypeError, match="numpy"):
            there[0].numpy()
        with pytest.raises(RuntimeError, match="same device"):
            there + torch.ones(2)


def test_no_command_is_left_out():
    never_on_a_gpu = {"check", "export", "config", "download", "convert"}
    assert {line.split()[0] for line in LINES} | {"serve"} == all_commands().keys() - never_on_a_gpu


@pytest.mark.parametrize("line", LINES)
def test_a_command_runs(line, trained_on_overlapping, with_parts, overlapping, tiny, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("PART_MM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("part_mm.workbench.fitting.finding_parts.STEADY", 0)
    monkeypatch.setattr(
        "part_mm.workbench.demo_birds.write_demo_set", lambda root: write_demo_set(root, train=3, test=3)
    )
    monkeypatch.setattr(
        "part_mm.workbench.apis.demo.train", lambda *args, **kwargs: part_mm.train(*args, size=32, epochs=1, **kwargs)
    )
    paths = dict(trained=trained_on_overlapping.checkpoint, fitted=with_parts, data=overlapping, tiny=tiny)
    words = [word.format(photo=overlapping / "test/rust/0.png", **paths) for word in line.split()]
    with pretend_gpu() as gpu:
        printed = cli(*words)
    assert gpu.operations > 50
    assert (gpu.rounded, gpu.planned, torch.backends.cudnn.allow_tf32) == (0, 0, True)
    if words[0] in ("test", "embed", "report") and "--amp" not in words:
        assert printed.splitlines()[-1] == cli(*words).splitlines()[-1]


@pytest.mark.parametrize("kind", ["trained_on_overlapping", "fitted_on_overlapping"])
def test_what_a_gpu_cached_does_not_serve_the_cpu(kind, request, overlapping, tmp_path, monkeypatch):
    checkpoint, photo = request.getfixturevalue(kind).checkpoint, overlapping / "test/rust/0.png"
    monkeypatch.setenv("PART_MM_CACHE", str(tmp_path / "cache"))

    def entries_after_one_answer():
        list(recognizer_for(checkpoint).cached_outputs([photo]))
        with FeatureCache() as cache:
            return len(cache.database.execute("SELECT key FROM features").fetchall())

    with pretend_gpu():
        of_the_gpu = entries_after_one_answer()
    assert entries_after_one_answer() == entries_after_one_answer() == 2 * of_the_gpu > 0


def test_the_served_model_answers_and_explains(with_parts, overlapping, tmp_path, monkeypatch):
    """The server's threads would not see the fake device, so this calls what they call."""
    monkeypatch.setenv("PART_MM_CACHE", str(tmp_path / "cache"))
    with pretend_gpu() as gpu, (overlapping / "test/rust/0.png").open("rb") as file:
        served = ReviewSession(with_parts, overlapping, None, None, None, None).served
        answer = served.predict(file, "0.png", AnswerOptions(), None, True)
        file.seek(0)
        assert served.explain(file, "0.png", None, None, None)
    assert gpu.operations > 50
    assert answer["label"] == part_mm.predict(with_parts, overlapping / "test/rust/0.png")[0].label
