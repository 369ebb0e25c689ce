import itertools
import math
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import part_mm
from part_mm.datasets.layouts import read_catalog
from part_mm.engine.part_scoring import score_parts
from part_mm.evaluation.part_protocol import FoundParts
from part_mm.evaluation.part_quality import agreement, blind_parts, summarise, tally
from part_mm.formats.model_file import ModelCard
from part_mm.formats.preprocessing import Preprocessing
from part_mm.workbench.recognizers.prototypes import Prototypes
from tests.helpers import write_photos

BOX = np.array([2, 2, 8, 7])  # 30 of the 100 cells


def scenes(count=300):
    """Four keypoints in the box, with a part on each."""
    random = np.random.default_rng(0)
    for _ in range(count):
        y, x = np.divmod(random.choice(30, 4, replace=False), 6)
        masks = np.zeros((4, 10, 10), bool)
        masks[range(4), y + 2, x + 2] = True
        yield masks, np.column_stack([x + 2.5, y + 2.5, range(4)])


def test_perfect_parts_score_100():
    scores = summarise([tally(masks, masks * 1.0, BOX, keypoints) for masks, keypoints in scenes()])
    assert scores == pytest.approx(dict(inside=100, overlap=0, nmi=100, ari=100))


def test_random_parts_score_near_chance():
    random = np.random.default_rng(1)
    scores = summarise([tally(*blind_parts(masks, random)["random"], BOX, keypoints) for masks, keypoints in scenes()])
    assert scores == pytest.approx(dict(inside=30, overlap=1, nmi=0, ari=0), abs=3)


def test_renaming_parts_changes_nothing():
    random = np.random.default_rng(1)
    noisy = [
        ((masks + random.random(masks.shape) * 2).round(), keypoints) for masks, keypoints in scenes(50)
    ]  # ties too
    scores = [
        summarise([tally(maps[order] > 1, maps[order], BOX, keypoints) for maps, keypoints in noisy])
        for order in ([0, 1, 2, 3], [2, 0, 3, 1])
    ]
    assert 5 < scores[0]["nmi"] < 95
    assert scores[0] == pytest.approx(scores[1])


def test_nmi_and_ari_equal_their_definitions():
    random = np.random.default_rng(0)
    pairs = [(int(kind), int((kind + random.integers(2)) % 3)) for kind in random.integers(5, size=60)]
    n, first, second = len(pairs), Counter(a for a, _ in pairs), Counter(b for _, b in pairs)
    information = sum(c / n * math.log(c * n / first[a] / second[b]) for (a, b), c in Counter(pairs).items())
    entropies = [-sum(c / n * math.log(c / n) for c in counts.values()) for counts in (first, second)]
    together = Counter((p[0] == q[0], p[1] == q[1]) for p, q in itertools.combinations(pairs, 2))
    a, b, c, d = (together[key] for key in itertools.product((True, False), repeat=2))
    ari = 2 * (a * d - b * c) / ((a + b) * (b + d) + (a + c) * (c + d))
    assert agreement(pairs) == pytest.approx((2 * information / sum(entropies), ari))


def test_the_fixed_grid_tiles_the_view_and_the_others_keep_our_sizes():
    masks = np.random.default_rng(0).random((4, 6, 8)) < 0.3
    kinds = blind_parts(masks, np.random.default_rng(0))
    assert (kinds["grid"][0].sum(0) == 1).all()
    assert all(np.array_equal(kinds[kind][0].sum((1, 2)), masks.sum((1, 2))) for kind in ("random", "centre"))


@pytest.fixture
def cub(tmp_path):
    """Eight images of 64 x 48, whose bird is the right half."""
    names = [f"00{i % 2 + 1}.Bird/{i}.jpg" for i in range(1, 9)]
    write_photos(tmp_path / "cub/images", names)
    (tmp_path / "cub/parts").mkdir()
    lines = {
        "images": lambda i: names[i - 1],
        "image_class_labels": lambda i: i % 2 + 1,
        "train_test_split": lambda i: int(i > 4),
        "bounding_boxes": lambda i: "32.0 0.0 32.0 48.0",
        "parts/part_locs": lambda i: f"1 40.0 12.0 1\n{i} 2 55.0 36.0 1\n{i} 3 0.0 0.0 0",
    }
    for name, line in lines.items():
        (tmp_path / f"cub/{name}.txt").write_text("".join(f"{i} {line(i)}\n" for i in range(1, 9)))
    (tmp_path / "cub/classes.txt").write_text("1 001.Bird\n2 002.Bird\n")
    return tmp_path / "cub"


def test_annotations_are_mapped_into_the_models_view(cub, monkeypatch):
    masks = np.zeros((2, 4, 4), bool)
    masks[0, 0, 2] = masks[1, 3, 3] = True  # where the two visible keypoints fall
    found = FoundParts(masks, masks * 1.0, np.concatenate([np.full((1, 4, 4), 0.5), masks * 2.0]))
    monkeypatch.setattr("part_mm.engine.part_scoring.find_trained_parts", lambda model, image: found)
    model = SimpleNamespace(card=ModelCard([], {}, Preprocessing(32, 28, [0] * 3, [1] * 3)))
    scores = score_parts(model, read_catalog(cub), "test")
    keys = "ours_inside", "ours_nmi", "grid_inside"
    assert [scores[f"parts/{key}"] for key in keys] == pytest.approx([100, 100, 50])


def test_the_test_command_shows_blind_parts_beside_ours(cub, cli, birds, trained):
    cli("train", "demo", "--data-root", cub, "--size", 32, "--epochs", 1, "--batch-size", 4, "--holdout", 0)
    printed = cli("test", "demo", "work_dirs/demo/model.pth", "--data-root", cub, "--part-metrics")
    assert all(f"parts/{kind}_nmi" in printed for kind in ("ours", "random", "centre", "grid"))
    assert "part_locs.txt" in cli("test", "demo", trained.checkpoint, "--data-root", birds, "--part-metrics", code=1)


def test_the_benchmark_of_parts_gives_the_test_commands_figures(cub, tiny, monkeypatch, capsys):
    from benchmarks import parts

    everywhere = Prototypes(torch.nn.functional.pad(torch.zeros(128), (0, 1), value=1), torch.eye(128)[:3])
    monkeypatch.setattr(
        "part_mm.workbench.fitting.finding_parts.steady_parts", lambda *_: everywhere
    )  # Random weights have none.
    fitted = part_mm.fit(cub, backbone="tiny-dino", parts=3)
    metrics = part_mm.test(fitted.checkpoint, part_metrics=True).metrics
    assert metrics["parts/keypoints_on_background"] == 0 < metrics["parts/nmi"]
    monkeypatch.setattr(part_mm, "fit", lambda *_, **__: fitted)
    monkeypatch.setattr("sys.argv", ["parts.py", str(cub), "--parts", "3"])
    parts.main()
    printed = capsys.readouterr().out.splitlines()[-1].split("|")[2:5]
    assert list(map(float, printed)) == [round(metrics[f"parts/{k}"], 1) for k in ("nmi", "ari", "keypoint_error")]
