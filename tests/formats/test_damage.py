"""Files that change, vanish or rot while we work, and images that are too large for the memory."""

import os
import shutil
import sqlite3
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import part_mm
from part_mm.photos import images
from part_mm.workbench.recognizers.batching import iter_cached_files
from part_mm.workbench.recognizers.feature_cache import cache_file
from tests.helpers import photo, write_photos


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PART_MM_CACHE", str(tmp_path / "cache"))


def cached_pixels(paths, view=images.read_image):
    def forward(views):
        return {"pixels": torch.from_numpy(np.stack(views))}

    return [row["pixels"] for _, row in sorted(iter_cached_files(paths, ["pixels"], "", view, forward))]


def test_a_photograph_that_is_replaced_meanwhile_does_not_poison_the_cache():
    write_photos(Path(), ["a.png", "b.png"])
    shutil.copy("a.png", "untouched.png")
    shutil.copy("b.png", "replacement.png")

    def replaced_just_before(path):
        if os.path.exists("replacement.png"):
            os.replace("replacement.png", path)
        return images.read_image(path)

    np.testing.assert_array_equal(cached_pixels([Path("a.png")], replaced_just_before), [photo(1)])
    np.testing.assert_array_equal(cached_pixels([Path("untouched.png"), Path("b.png")]), [photo(0), photo(1)])


@pytest.mark.parametrize(
    "damage",
    [lambda value: value[:40], lambda value: b"junk", lambda value: value[:500] + bytes(512) + value[1012:]],
    ids=["cut short", "replaced", "zeroed in the middle"],
)
def test_a_damaged_cache_entry_is_computed_again(damage):
    paths = [write_photos(Path(), ["a.png"]) / "a.png"]
    cached_pixels(paths)
    with sqlite3.connect(cache_file()) as database:
        (value,) = database.execute("SELECT value FROM features").fetchone()
        database.execute("UPDATE features SET value = ?", (damage(value),))
    np.testing.assert_array_equal(cached_pixels(paths), [photo(0)])
    np.testing.assert_array_equal(cached_pixels(paths, view=None), [photo(0)])  # It is mended, so nothing is read.


def test_a_model_with_zeroed_bytes_is_refused(fitted, tinted, cli):
    largest = max(zipfile.ZipFile(fitted.checkpoint).infolist(), key=lambda member: member.file_size)
    with open(shutil.copy(fitted.checkpoint, "model.pth"), "r+b") as file:
        file.seek(largest.header_offset + 1000)
        file.write(bytes(512))
    assert "model.pth is damaged" in cli("predict", "model.pth", tinted / "test", code=1)


@pytest.mark.parametrize(("mode", "suffix"), [("1", ".png"), ("RGB", ".png"), ("RGB", ".jpg")])
def test_a_huge_image_is_decoded_at_a_reduced_size(monkeypatch, mode, suffix):
    monkeypatch.setattr(images, "HUGE", 400_000)
    monkeypatch.setattr(images, "_LEAST_SIDE_OF_HUGE", 200)
    left_half = np.tile(np.arange(1200) < 600, (800, 1))
    Image.fromarray(left_half).convert(mode).save(f"a{suffix}")
    reduced = images.read_image(f"a{suffix}")
    assert reduced.shape == (200, 300, 3)
    assert (reduced[:, :145].min() > 250, reduced[:, 155:].max() < 5) == (True, True)
    assert images.read_image(f"a{suffix}#xywh=100,100,100,100").shape == (130, 130, 3)  # A box keeps its pixels.


def test_an_image_that_does_not_fit_the_memory_is_refused_alone(fitted, monkeypatch):
    write_photos(Path("in"), ["a.png", "b.jpg"])

    def exhausted(*arguments):
        raise MemoryError

    monkeypatch.setattr(images, "_decode_jpeg", exhausted)
    errors = [each.error for each in part_mm.predict(fitted.checkpoint, "in")]
    assert errors == [None, "too large for the free memory"]
