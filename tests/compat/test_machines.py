"""Other machines, as far as stand-ins can show them, and the libraries that we build on."""

import ntpath
import os
import shutil
from pathlib import Path

import pytest
import sentencepiece
import torch
import torch.nn.functional as F

import part_mm
from benchmarks import timm_families
from part_mm.compat.hub import load_from_hub
from part_mm.engine.settings import load_config
from part_mm.layers.resampling import area_resize
from part_mm.photos.files import relative
from part_mm.workbench.exporting import export
from part_mm.workbench.recognizers import published
from part_mm.workbench.recognizers.batching import iter_features
from tests.helpers import ROOT


@pytest.mark.parametrize("sizes", [((16, 16), (7, 7)), ((5, 9), (8, 4)), ((12, 8), (4, 8))])
def test_area_resampling_is_torchs_without_its_adaptive_pooling(sizes):
    maps = torch.randn(2, 3, *sizes[0])
    torch.testing.assert_close(area_resize(maps, sizes[1]), F.interpolate(maps, sizes[1], mode="area"))
    users = [path.name for path in ROOT.glob("part_mm/**/*.py") if 'mode="area"' in path.read_text()]
    assert users == ["resampling.py"]


def test_fit_picks_apples_gpu(tinted, monkeypatch):
    def stop(options, device):
        raise part_mm.PartError(f"on {device}")

    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr("part_mm.workbench.fitting.job.plan_fit", stop)
    with pytest.raises(part_mm.PartError, match="on mps"):
        part_mm.fit(tinted)


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError("CUDA out of memory."), RuntimeError("MPS backend out of memory")]
)
def test_a_batch_that_is_too_large_for_the_gpu_is_halved(error):
    def doubled(views, room=5):
        if len(views) > room:
            raise error
        return {"twice": 2 * torch.tensor(views)}

    assert [int(row["twice"]) for _, row in iter_features(range(150), int, doubled, 128)] == list(range(0, 300, 2))
    with pytest.raises(part_mm.PartError, match="--device cpu"):
        list(iter_features(range(3), int, lambda views: doubled(views, room=0)))


def test_a_path_on_another_drive_stays_absolute(monkeypatch):
    windows = type("os", (), dict(path=ntpath, sep="\\"))
    monkeypatch.setattr("part_mm.photos.files.os", windows)
    assert relative(r"C:\new\1.jpg", r"C:\photos") == "../new/1.jpg"
    assert relative(r"E:\new\1.jpg", r"C:\photos") == "E:/new/1.jpg"


def test_sentencepiece_is_never_given_a_path(tiny, monkeypatch):
    family = published.frozen_family("tiny-siglip")
    expected = published._tokenised(family, ["fox"], 8)
    copy = shutil.copy(published._fetch(family, "tokenizer.model"), "José.model")
    monkeypatch.setattr(published, "_fetch", lambda frozen, file: copy)
    monkeypatch.setattr(sentencepiece.SentencePieceProcessor, "LoadFromFile", None)
    assert published._tokenised(family, ["fox"], 8) == expected


@pytest.mark.parametrize("order", [1, -1])
def test_our_model_base_combines_with_a_stock_data_set_base(order):
    bases = ["part_mm::_base_/models/part_r50.py", "mmpretrain::_base_/datasets/cub_bs8_448.py"][::order]
    Path("both.py").write_text(f"_base_ = {bases}\n")
    cfg = load_config("both.py")
    assert (cfg.model.head.type, cfg.train_dataloader.dataset.type) == ("PARTHead", "CUB")
    assert (cfg.data_preprocessor.num_classes, cfg.data_preprocessor.mean[0]) == (200, 123.675)

    bases = ["part_mm::_base_/models/part_r50.py", "mmpretrain::_base_/schedules/cub_bs64.py"][::order]
    Path("alone.py").write_text(f"_base_ = {bases}\ndata_preprocessor = dict(std=[1, 2, 3])\n")
    assert load_config("alone.py").data_preprocessor == dict(mean=[123.675, 116.28, 103.53], std=[1, 2, 3], to_rgb=True)


def test_fbnet_is_built_as_timm_builds_it(monkeypatch):
    assert timm_families.gap("fbnetc_100") < timm_families.TOLERANCE
    monkeypatch.setattr(published, "_ONLY_WHEN_PRETRAINED", {})
    assert timm_families.gap("fbnetc_100") > 10 * timm_families.TOLERANCE


def test_every_timm_model_with_published_weights_is_accepted():
    import timm

    assert "github.com" in published.to_download("legacy_seresnet18")
    for name in timm.list_pretrained():
        published.to_download(name)


def test_an_unusable_hf_home_is_not_blamed_on_the_network(monkeypatch):
    def fail(*arguments, **options):
        raise OSError("anything")

    Path("a file").touch()
    monkeypatch.setattr("huggingface_hub.hf_hub_download", fail)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", os.path.abspath("a file/hub"))
    for download in (lambda: load_from_hub("hf://a/b")), (lambda: published.load_network("dinov2-small")):
        with pytest.raises(part_mm.PartError, match=r"Not a directory\. Set HF_HOME"):
            download()
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", os.path.abspath("hub"))
    with pytest.raises(part_mm.PartError, match="out of reach"):
        published.load_network("dinov2-small")


def test_an_export_that_is_too_large_is_refused_before_it_is_traced(fitted, cli, monkeypatch):
    monkeypatch.setattr(export, "MAX_BYTES", 100_000)
    monkeypatch.setattr(export, "_traced", None)
    assert "one ONNX file holds at most 2 GB" in cli("export", fitted.checkpoint, "model.onnx", code=1)


def test_a_config_has_no_pretrained_model_to_give():
    from mmpretrain import get_model

    config = str(ROOT / "configs/demo.py")
    with pytest.raises(part_mm.PartError, match=r"No trained weights are published for .*demo\.py"):
        get_model(config, pretrained=True)
    assert type(get_model(config).head).__name__ == "PARTHead"
