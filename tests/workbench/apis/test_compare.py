import itertools

import cv2
import numpy as np
import pytest

from part_mm.utils.errors import PartError
from part_mm.workbench.explanation.activation import activation_maps
from part_mm.workbench.pages.activation import draw_panels
from part_mm.workbench.pages.comparison import _titles, comparison
from part_mm.workbench.recognizers.loading import recognizer_for
from tests.helpers import photo, write_photos


def test_figure_4_has_a_row_for_each_photograph(trained, fitted, cli, tmp_path):
    write_photos(tmp_path, ["in/a.png", "in/b.png"])
    for name, inputs in ("one", "in/a.png"), ("two", "in"):
        cli("compare", trained.checkpoint, trained.checkpoint, inputs, "--out", f"{name}.png")
    one, two = cv2.imread("one.png"), cv2.imread("two.png")
    assert (one.shape[1], len(two) > 1.5 * len(one), two.std() > 20) == (two.shape[1], True, True)
    assert "from `train`" in cli("compare", trained.checkpoint, fitted.checkpoint, "in", "--out", "x.png", code=1)


def test_it_takes_more_than_two_models(trained, cli, tmp_path):
    write_photos(tmp_path, ["a.png"])
    for count in 2, 4:
        cli("compare", *[trained.checkpoint] * count, "a.png", "--out", f"{count}.png")
    assert cv2.imread("4.png").shape[1] / cv2.imread("2.png").shape[1] == pytest.approx(13 / 7, abs=0.05)
    two = "compare", trained.checkpoint, trained.checkpoint, "a.png", "--out", "more.png"
    cli(*two, "--masks", "--top-channels", 3)
    assert cv2.imread("more.png").shape[1] == cv2.imread("4.png").shape[1]  # 13 columns
    assert "from 1 to 6" in cli(*two, "--top-channels", 0, code=1)
    words = "compare", *[trained.checkpoint] * 3, "a.png", "--out", "x.png", "--names", "one", "two"
    assert "2 titles for 3 models" in cli(*words, code=1)


def test_it_draws_several_channels_and_the_masks_of_each_model_that_has_them(trained):
    plain, part = (recognizer_for(trained.checkpoint, with_parts=with_parts) for with_parts in (False, True))
    figure = comparison([photo()], [plain, part], ["plain", "part"], top_channels=2, masks=True)
    panels = [axes for axes in figure.axes if axes.images][1:]
    maps = activation_maps(part, photo())
    channels = [f"one channel\nno. {number}" for number in maps.channels][:2]
    assert [axes.get_title() for axes in panels[1:3]] == [axes.get_title() for axes in panels[5:7]] == channels
    assert [axes.get_title().strip() for axes in (panels[3], *panels[7:])] == [
        *["guided Grad-CAM"] * 2,
        "the parts' masks",
    ]
    drawn = dict(draw_panels(part.preprocessing, photo(), maps))
    assert np.array_equal(panels[6].images[0].get_array()[..., ::-1], drawn[f"Channel {list(maps.channels)[1]} alone"])
    with pytest.raises(PartError, match="trained with parts"):
        comparison([photo()], [plain, plain], ["a", "b"], masks=True)


def test_long_titles_do_not_overlap(trained):
    names = [f"released/ablations/parts3_heads2_candidates32_{'W' * 30}/seed{seed}" for seed in range(3)]
    figure = comparison([photo()], [recognizer_for(trained.checkpoint, with_parts=True)] * 3, names)
    figure.draw_without_rendering()
    texts = [text for axes in figure.axes for text in (axes.title, *axes.texts) if text.get_text().strip()]
    boxes = [text.get_window_extent() for text in texts]
    assert len(boxes) == 3 + 10
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))


@pytest.mark.parametrize(
    ("models", "titles"),
    [
        (["baseline/model.pth", "part/model.pth"], ["baseline", "part"]),
        (["t/ablations/baseline/seed0/model.pth", "t/part/seed0/model.pth"], ["baseline", "part"]),
        (["run/old.pth", "run/new.pth"], ["old", "new"]),
        (["a/seed0/model.pth", "a/seed1/model.pth", "b/seed0/model.pth"], ["a/seed0", "a/seed1", "b/seed0"]),
        (["run/model.pth", object()], ["model 1", "model 2"]),
    ],
)
def test_the_models_have_different_titles(models, titles):
    assert _titles(models) == titles
