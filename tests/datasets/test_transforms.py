import cv2
import numpy as np
import pytest
import torch
from mmpretrain.datasets import PackInputs
from PIL import Image
from torchvision.transforms import InterpolationMode
from torchvision.transforms import functional as TF

from part_mm.datasets.transforms import Augmentation, PackPhoto, ResizeCrop, WarpAugment
from part_mm.engine.settings import load_config
from tests.helpers import photo


def step_by_step(image, drawn, size=224, frame=256):
    """The same draw through torchvision, one operation at a time."""
    linear = InterpolationMode.BILINEAR
    out = TF.pad(TF.resize(Image.fromarray(image[..., ::-1]), [frame, frame]), 10)
    out = TF.crop(out, drawn.top + 10, drawn.left + 10, size, size)
    out = TF.rotate(TF.hflip(out) if drawn.flip else out, drawn.angle, linear)
    out = TF.affine(out, 0, [0, 0], drawn.scale, [drawn.shear, 0], linear)
    out = TF.to_tensor(out)  # PIL's jitter rounds down at every step
    for name, factor in drawn.jitter:
        out = getattr(TF, f"adjust_{name}")(out, factor)
    if drawn.erased:
        left, top, width, height = drawn.erased
        out = TF.erase(out, top, left, height, width, torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1))
    return out.permute(1, 2, 0).flip(2).numpy() * 255


@pytest.mark.parametrize("shape", [(180, 250), (300, 200), (900, 700)])
def test_one_warp_equals_the_steps_one_by_one(shape):
    augment = WarpAugment(224)
    for seed in range(25):
        image, drawn = photo(seed, *shape), augment.draw()
        difference = np.abs(augment.apply(image, drawn) - step_by_step(image, drawn))
        # What remains is rounding, and a thin rim where the picture meets its black corners.
        assert np.median(difference) < 2, drawn
        far = (difference.max(2) > 10).astype(np.uint8)
        assert not cv2.erode(far, np.ones((4, 4), np.uint8), borderValue=0).any(), drawn


def test_a_plain_crop_is_exact():
    image = np.random.randint(0, 256, (256, 256, 3), np.uint8)
    assert np.array_equal(WarpAugment(224).apply(image, Augmentation(5, 9, True, 0)), image[9:233, 5:229][:, ::-1])


def test_our_packing_equals_mmpretrains():
    assert torch.equal(PackPhoto()(dict(img=photo()))["inputs"], PackInputs()(dict(img=photo()))["inputs"])


def test_draws_have_the_recipes_ranges():
    draws = [WarpAugment().draw() for _ in range(3000)]
    assert (min(d.left for d in draws), max(d.left for d in draws)) == (-10, 74)
    for name, low, high in ("angle", -12, 12), ("scale", 0.8, 1.2), ("shear", -15, 15):
        values = [getattr(d, name) for d in draws]
        assert (min(values), max(values)) == pytest.approx((low, high), rel=0.01)
    for name in "flip", "jitter", "erased":
        assert np.mean([bool(getattr(d, name)) for d in draws]) == pytest.approx(0.5, abs=0.03)
    assert all(bool(d.jitter) == (d.shear != 0) for d in draws)


def test_the_released_recipe_erases_and_resamples_as_the_authors_code_does():
    cfg = load_config("released/part_r50_cub")
    step = dict(cfg.train_dataloader.dataset.pipeline[1], erase_prob=1, erase_area=(0.02, 0.02))
    del step["type"]
    augment = WarpAugment(**step)
    boxes = [augment.draw().erased for _ in range(2000)]
    assert np.mean([height / width for _, _, width, height in boxes]) == pytest.approx((0.3 + 3.33) / 2, abs=0.06)

    image = np.random.randint(0, 256, (256, 256, 3), np.uint8)
    view = augment.apply(image, Augmentation(0, 0, False, 0, erased=(0, 0, 9, 9)))
    normalised = (view[4, 4, ::-1] - cfg.data_preprocessor.mean) / cfg.data_preprocessor.std
    assert normalised.tolist() == pytest.approx([0.4914, 0.4822, 0.4465], abs=0.01)
    bicubic = cv2.resize(image, (512, 512), interpolation=cv2.INTER_CUBIC)
    assert np.abs(view[20:400, 20:400].astype(int) - bicubic[20:400, 20:400]).mean() < 1


@pytest.mark.parametrize("shape", [(375, 500), (900, 1200), (20, 30)])
def test_the_test_view_is_a_resize_to_512_and_a_centre_crop(shape):
    image = photo(0, *shape)
    results = ResizeCrop()(dict(img=image))
    expected = TF.center_crop(TF.resize(Image.fromarray(image), [512, 512]), [448, 448])
    assert np.abs(results["img"].astype(int) - np.asarray(expected)).max() <= 3
