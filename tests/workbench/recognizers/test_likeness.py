"""Bursts by their look, on synthetic embeddings."""

import numpy as np

from part_mm.datasets.groups import nearby
from part_mm.datasets.groups.evidence import connect
from part_mm.workbench.recognizers.likeness import Scenes, alike_sets, have_next_frames


def count_groups(labels, scenes):
    return connect(len(labels), {"likeness": alike_sets(scenes, labels)}).numbers.max() + 1


def test_catalogue_pictures_of_ten_products_are_ten_groups():
    """Each two packets of one brand are as alike as the frames of a burst."""
    random = np.random.default_rng(0)
    pictures = random.normal(size=(5, 100)).repeat(2, 0) + 0.1 * random.normal(size=(10, 100))
    assert count_groups(np.arange(10), [Scenes(pictures, 0.92)]) == 10
    assert count_groups(np.arange(10) // 2, [Scenes(pictures, 0.92)]) == 5


def test_a_next_frame_is_told_from_another_shoot_of_the_same_scene():
    random = np.random.default_rng(0)
    scenes = random.normal(size=(40, 400))
    spread = np.where(np.arange(40) < 6, 0.02, 0.4)[:, None]  # The cosine is 0.93 for the others.
    scenes = np.vstack([scenes, scenes + spread * random.normal(size=(40, 400))])
    found = have_next_frames([Scenes(scenes)], np.zeros(80, int), np.arange(80) < 40)
    assert np.flatnonzero(found).tolist() == list(range(6))


def test_a_class_that_is_one_scene_is_one_group_unless_all_classes_look_alike():
    random, labels = np.random.default_rng(0), np.arange(4).repeat(10)
    scenes = random.normal(size=(4, 100))[labels] + 0.15 * random.normal(size=(40, 100))
    assert count_groups(labels, [Scenes(scenes, 0.92)]) == 4
    from_a_fixed_camera = scenes + 6 * random.normal(size=100)
    assert count_groups(labels, [Scenes(from_a_fixed_camera, 0.92)]) == 40


def test_a_large_set_is_compared_in_blocks_that_part_few_bursts(monkeypatch):
    monkeypatch.setattr(nearby, "BLOCK", 100)
    random = np.random.default_rng(0)
    scenes = random.normal(size=(200, 50)).repeat(3, 0) + 0.05 * random.normal(size=(600, 50))
    assert 200 <= count_groups(np.zeros(600, int), [Scenes(scenes, 0.92)]) < 220
