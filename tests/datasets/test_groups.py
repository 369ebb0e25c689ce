"""Which photographs belong together: copies, bursts, and what the data declare."""

import io
import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import part_mm
from part_mm import PartError
from part_mm.datasets.catalog import Catalog, Photo
from part_mm.datasets.groups.audit import audit
from part_mm.datasets.groups.copies import find_copies, thumbnail
from part_mm.datasets.groups.evidence import group_photographs
from part_mm.datasets.groups.looks import Looks
from part_mm.datasets.groups.splits import choose_holdout
from part_mm.datasets.layouts import read_catalog
from part_mm.photos.images import read_image
from tests.helpers import textured, write_photos

CHANGES = {
    "turned": lambda image: np.rot90(image),
    "upside down": lambda image: np.rot90(image, 2),
    "mirrored": lambda image: image[:, ::-1],
    "mirrored, turned and halved": lambda image: cv2.resize(
        np.rot90(image[:, ::-1]), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA
    ),
    "cropped": lambda image: image[20:220, 50:310],
    "cropped, mirrored and stretched": lambda image: cv2.resize(image[20:220, 310:50:-1], (256, 256)),
    "JPEG 20": lambda image: saved_as(image, "jpeg", quality=20),
    "WebP 30": lambda image: saved_as(image, "webp", quality=30),
    "GIF": lambda image: saved_as(image, "gif"),
    "grey and mirrored": lambda image: cv2.cvtColor(image[:, ::-1], cv2.COLOR_BGR2GRAY),
    "brighter": lambda image: cv2.convertScaleAbs(image, alpha=1.15),
    "watermarked": lambda image: cv2.putText(image.copy(), "(c) 2024", (200, 225), 0, 0.7, (255, 255, 255), 2),
}


def saved_as(image, kind, **options):
    file = io.BytesIO()
    Image.fromarray(image).save(file, kind, **options)
    return np.asarray(Image.open(file).convert("RGB"))


def copies_among(images, folder):
    paths = [folder / f"{i}.jpg" for i in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        cv2.imwrite(str(path), np.ascontiguousarray(image), [cv2.IMWRITE_JPEG_QUALITY, 90])
    return find_copies([thumbnail(read_image(path)) for path in paths], paths)


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_copy_is_found_among_other_photographs(change, tmp_path):
    images = [textured(seed) for seed in range(14)]
    assert copies_among([*images, CHANGES[change](images[3])], tmp_path) == [[3, 14]]


def test_a_cropped_frame_with_another_thing_in_it_is_no_copy(tmp_path):
    scene = textured(0)
    frames = [cv2.circle(scene.copy(), (x, 120), 9, (255, 255, 255), -1) for x in (100, 150, 200)]
    assert copies_among([frames[0], frames[1], frames[2][20:220, 50:310]], tmp_path) == []


@pytest.mark.parametrize("count", [3, 12])
def test_frames_of_a_fixed_camera_are_no_copies_though_a_grey_copy_of_one_is(count, tmp_path):
    """The first is empty, so that each other one differs from it in one place, as by a watermark."""
    frames = [cv2.circle(textured(0), (25 * k, 20 + 17 * k), 12, (255, 255, 255), -1) for k in range(1, count)]
    grey = cv2.cvtColor(frames[1], cv2.COLOR_BGR2GRAY)
    assert copies_among([textured(0), *frames, grey], tmp_path) == [[2, count]]


def test_frames_of_a_fixed_camera_are_not_searched_for_crops(tmp_path, monkeypatch):
    monkeypatch.setattr("part_mm.datasets.groups.copies.are_cut_from_one", lambda *_: pytest.fail("That is slow."))
    frames = [cv2.circle(textured(0), (x, 120), 9, (255, 255, 255), -1) for x in (100, 150, 200)]
    assert copies_among(frames, tmp_path) == []


def sets_by(labels, times=None, declared=(), alike=(), no_groups=False):
    """Of files that do not exist, so that none is a copy."""
    count = len(labels)
    photos = [Photo(str(row), label) for row, label in enumerate(labels)]
    groups = {str(row): name for row, name in enumerate(declared) if name}
    catalog = Catalog("table", Path("absent"), [], {"train": photos}, groups=groups, no_groups=no_groups)
    thumbnails = np.random.default_rng(0).integers(256, size=(count, 32, 32, 3), dtype=np.uint8)
    looks = Looks(list(thumbnails), np.full(count, np.nan) if times is None else np.array(times, float))
    numbers = group_photographs(catalog, photos, looks, alike).numbers
    return sorted(np.flatnonzero(numbers == number).tolist() for number in set(numbers))


def test_a_declared_group_adds_to_times_and_likeness_and_only_no_groups_turns_those_off():
    labels, times = [0, 0, 0, 0, 0, 1, 1, 1], [0, 4, 500, 501, 900, 8, 2000, 3000]
    alike = [[4, 7]]
    declared = [None, None, "a", "b", "c", None, "b", "d"]
    assert sets_by(labels, times, declared, alike) == [[0, 1, 5], [2, 3, 6], [4, 7]]
    assert len(sets_by(labels, times, alike=alike, no_groups=True)) == 8


@pytest.mark.parametrize(("labels", "seconds", "copies"), [((0, 0), 0, 1), ((0, 1), 0, 0), ((0, 0), 600, 0)])
def test_a_frame_with_a_mark_is_a_copy_only_under_one_label_and_one_time(labels, seconds, copies, tmp_path):
    """Under another label, the mark is the thing that a fixed camera has caught."""
    photos = [Photo("empty.png", labels[0]), Photo("marked.png", labels[1])]
    images = [textured(0), CHANGES["watermarked"](textured(0))]
    for photo, image in zip(photos, images, strict=True):
        cv2.imwrite(str(tmp_path / photo.path), image)
    looks = Looks([thumbnail(image) for image in images], np.array([0.0, seconds]))
    assert len(group_photographs(Catalog("table", tmp_path, [], {}), photos, looks).copies) == copies


def test_a_file_that_is_listed_twice_is_one_group_with_its_copy(tmp_path):
    write_photos(tmp_path, ["a.png", "other.png"])
    write_photos(tmp_path, ["copy.png"])
    splits = {"train": [Photo("a.png", 0)] * 2, "test": [Photo("copy.png", 0), Photo("other.png", 0)]}
    catalog = Catalog("table", tmp_path, ["a"], splits)
    assert audit(catalog).with_training(catalog) == ["copy.png"]


def test_only_a_complete_benchmark_is_official():
    def cub(train, test):
        return Catalog("cub", Path(), [], {"train": [Photo("", 0)] * train, "test": [Photo("", 0)] * test})

    assert [cub(5994, 5794).is_official, cub(5994, 5795).is_official, cub(360, 347).is_official] == [True, False, False]


def test_a_class_that_is_one_burst_is_one_group_but_a_belt_or_a_stopped_clock_is_not():
    assert len(sets_by([0] * 10 + [1] * 10, [*range(10), *range(600, 610)])) == 2
    assert len(sets_by([0] * 100 + [1] * 100, range(0, 400, 2))) == 200
    assert len(sets_by([0] * 25 + [1] * 25, [7] * 50)) == 50
    assert len(sets_by(np.arange(100) // 10 % 5, range(0, 400, 4))) == 10  # one class after another, without a pause


def test_an_observation_column_is_used_and_a_site_column_is_pointed_out(tmp_path):
    rows = [f"{i}.png,{'ab'[i // 4]},{i // 2},{'north' if i % 4 < 2 else 'south'},{i // 4},{i}\n" for i in range(8)]
    root = write_photos(tmp_path / "data", [f"{i}.png" for i in range(8)])
    (root / "labels.csv").write_text("".join(["path,label,Observation ID,site,taxon_id,photo_id\n", *rows]))
    catalog = read_catalog(root)
    assert catalog.groups == {f"{i}.png": str(i // 2) for i in range(8)}
    assert [note.split("`")[1] for note in catalog.notes if "is not used" in note] == ["--group-column site"]
    assert set(read_catalog(root, reading=dict(group_column="site")).groups.values()) == {"north", "south"}


def test_a_site_is_not_taken_for_the_label_of_an_observation(tmp_path):
    root = write_photos(tmp_path / "data", [f"{i}.png" for i in range(4)])
    rows = [f"{i}.png,{i // 2},{'ns'[i // 2]}\n" for i in range(4)]
    (root / "labels.csv").write_text("".join(["path,observation_id,site\n", *rows]))
    with pytest.raises(PartError, match="--label-column site"):
        read_catalog(root)


def test_the_fields_of_cocos_images_can_be_groups(tmp_path):
    root = write_photos(tmp_path / "data", [f"{i}.png" for i in range(8)])
    content = dict(
        images=[dict(id=i, file_name=f"{i}.png", seq_id=f"s{i // 2}", location=i % 4 // 2, width=64) for i in range(8)],
        annotations=[dict(id=i, image_id=i, category_id=i // 4) for i in range(8)],
        categories=[dict(id=0, name="fox"), dict(id=1, name="deer")],
    )
    (root / "labels.json").write_text(json.dumps(content))
    catalog = read_catalog(root)
    assert (catalog.groups["3.png"], "--group-column location" in " ".join(catalog.notes)) == ("s1", True)
    assert read_catalog(root, reading=dict(group_column="location")).groups["3.png"] == "1"


def test_a_level_of_folders_is_pointed_out_and_can_be_named(tmp_path, cli):
    names = [f"{site}/{name}/{i}.png" for site in ("north", "south") for name in "ab" for i in range(2)]
    root = write_photos(tmp_path / "data", names)
    assert "pass `--group-level 2`" in cli("check", root, "--class-level", 2)
    assert "2 groups, from the folders north, south" in cli("check", root, "--class-level", 2, "--group-level", 2)
    with pytest.raises(PartError, match="no folder at `--group-level 3`"):
        part_mm.check(root, reading=dict(class_level=2, group_level=3))
    assert "Choose one of" in cli("check", root, "--class-level", 2, "--group-level", 2, "--no-groups", code=1)


@pytest.mark.parametrize("seed", range(5))
def test_a_hold_out_takes_whole_groups_of_several_classes_and_leaves_each_class_something(seed):
    random = np.random.default_rng(seed)
    photos = [Photo(str(i), int(label)) for i, label in enumerate(random.integers(4, size=200))] + [Photo("rare", 4)]
    sites = {photo.path: random.integers(10) for photo in photos}
    held = set(choose_holdout(photos, 0.3, seed, groups=sites))
    assert 0.24 < len(held) / 201 < 0.36
    assert not {sites[path] for path in held} & {site for path, site in sites.items() if path not in held}
    assert "rare" not in held


@pytest.mark.parametrize("seed", range(5))
def test_a_hold_out_does_not_take_the_burst_that_is_most_of_its_class(seed):
    photos = [Photo(str(i), 0) for i in range(40)]
    groups = {photo.path: max(0, int(photo.path) - 28) // 3 for photo in photos}  # of 31, 3, 3 and 3
    assert len(choose_holdout(photos, 0.15, seed, groups=groups)) == 6


def test_a_hold_out_that_has_its_share_takes_no_large_group_of_two_classes():
    photos = [Photo(str(i), i % 2) for i in range(100)]
    groups = {photo.path: "shelf" if int(photo.path) < 40 else photo.path for photo in photos}
    assert 8 <= len(choose_holdout(photos, 0.15, groups=groups)) <= 18
