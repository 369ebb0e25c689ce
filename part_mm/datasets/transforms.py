"""Loading, the test crop and the paper's augmentation. Images stay uint8 until they reach the device."""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmpretrain.datasets import PackInputs
from mmpretrain.registry import TRANSFORMS

from ..photos.images import frame_for, read_photo, resize
from ..utils.errors import PartError

PADDING = 10  # the paper's, in pixels at 448 px
_GREY = np.array([0.114, 0.587, 0.299])  # BGR
_MEAN_COLOUR = (104, 116, 124)  # BGR; zero once normalised
_INTERPOLATIONS = {"bilinear": cv2.INTER_LINEAR, "bicubic": cv2.INTER_CUBIC}


@TRANSFORMS.register_module()
class LoadPhoto(BaseTransform):
    """Reads `img_path`, less any copyright strip, unless the caller has already loaded `img`.

    Args:
        at_least: Decode a large JPEG at a reduced scale that keeps this many pixels a side.
    """

    def __init__(self, at_least: int | None = None) -> None:
        self.at_least = at_least

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        if "img" not in results:
            image = read_photo(results["img_path"], results.get("banner", 0), self.at_least)
            results.update(img=image, img_shape=image.shape[:2], ori_shape=image.shape[:2])
        return results


@TRANSFORMS.register_module()
class ResizeCrop(BaseTransform):
    """The test view: resize to a square, whatever the aspect, and keep the centre."""

    def __init__(self, size: int = 448, crop_ratio: float = 0.875) -> None:
        self.size, self.frame = size, frame_for(size, crop_ratio)

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        start = (self.frame - self.size) // 2
        middle = slice(start, start + self.size)
        image = np.ascontiguousarray(resize(results["img"], self.frame, self.frame)[middle, middle])
        results.update(img=image, img_shape=image.shape[:2])
        return results


@dataclass
class Augmentation:
    """One draw of the augmentation, in the order in which it applies."""

    left: int  # of the crop, in the resized image; negative in the padding
    top: int
    flip: bool
    angle: float  # degrees, anticlockwise
    scale: float = 1.0
    shear: float = 0.0  # degrees, along x
    jitter: tuple[tuple[str, float], ...] = ()
    erased: tuple[int, int, int, int] | None = None  # left, top, width, height


@TRANSFORMS.register_module()
class WarpAugment(BaseTransform):
    """The paper's training augmentation, with resize, pad, crop, flip, rotation, scale and shear as one warp.

    Args:
        distort_prob: The chance of both the affine map (`scale`, `shear`) and the colour jitter.
        erase_colour: What an erased box is painted with, as blue, green and red.
        erase_aspect: How its height over its width is drawn from 0.3 to 3.3: "log-uniform" or "uniform".
        interpolation: Of the warp: "bilinear" or "bicubic".
    """

    def __init__(
        self,
        size: int = 448,
        crop_ratio: float = 0.875,
        padding: int = PADDING,
        flip_prob: float = 0.5,
        rotation: float = 12,
        distort_prob: float = 0.5,
        scale: tuple[float, float] = (0.8, 1.2),
        shear: float = 15,
        brightness: float = 0.4,
        contrast: float = 0.4,
        saturation: float = 0.3,
        erase_prob: float = 0.5,
        erase_area: tuple[float, float] = (0.02, 0.4),
        erase_colour: tuple[int, int, int] = _MEAN_COLOUR,
        erase_aspect: str = "log-uniform",
        interpolation: str = "bilinear",
    ) -> None:
        if erase_aspect not in ("log-uniform", "uniform"):
            raise PartError(f"erase_aspect={erase_aspect!r} is neither 'log-uniform' nor 'uniform'.")
        if interpolation not in _INTERPOLATIONS:
            raise PartError(f"interpolation={interpolation!r} is neither 'bilinear' nor 'bicubic'.")
        self.size, self.frame, self.padding = size, frame_for(size, crop_ratio), padding
        self.flip_prob, self.rotation = flip_prob, rotation
        self.distort_prob, self.scale, self.shear = distort_prob, scale, shear
        self.jitter = {"brightness": brightness, "contrast": contrast, "saturation": saturation}
        self.erase_prob, self.erase_area = erase_prob, erase_area
        self.erase_colour, self.erase_aspect = tuple(erase_colour), erase_aspect
        self.interpolation = _INTERPOLATIONS[interpolation]

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        results.update(img=self.apply(results["img"], self.draw()), img_shape=(self.size, self.size))
        return results

    def draw(self) -> Augmentation:
        random = np.random
        left, top = random.randint(-self.padding, self.frame - self.size + self.padding + 1, 2).tolist()
        drawn = Augmentation(left, top, random.rand() < self.flip_prob, random.uniform(-1, 1) * self.rotation)
        if random.rand() < self.distort_prob:
            drawn.scale, drawn.shear = random.uniform(*self.scale), random.uniform(-1, 1) * self.shear
            factors = [(name, random.uniform(max(0, 1 - by), 1 + by)) for name, by in self.jitter.items()]
            drawn.jitter = tuple(factors[i] for i in random.permutation(3))
        for _ in range(10 if random.rand() < self.erase_prob else 0):
            area = random.uniform(*self.erase_area) * self.size**2
            aspect = self._draw_aspect()
            width, height = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
            if max(width, height) < self.size:
                corner = random.randint(self.size - width + 1), random.randint(self.size - height + 1)
                drawn.erased = (*corner, width, height)
                break
        return drawn

    def _draw_aspect(self) -> float:
        if self.erase_aspect == "uniform":
            return np.random.uniform(0.3, 1 / 0.3)
        return math.exp(np.random.uniform(math.log(0.3), math.log(3.3)))

    def apply(self, image: np.ndarray, drawn: Augmentation) -> np.ndarray:
        image = self._warp(image, drawn)
        for name, factor in drawn.jitter:
            # Each is a blend with black, the mean grey or the pixel's own grey: one saturating colour matrix.
            matrix = np.eye(3, 4) * factor
            if name == "contrast":
                matrix[:, 3] = (1 - factor) * (_GREY @ cv2.mean(image)[:3])
            elif name == "saturation":
                matrix[:, :3] += (1 - factor) * _GREY
            image = cv2.transform(image, matrix)
        if drawn.erased is not None:
            cv2.rectangle(image, drawn.erased, self.erase_colour, cv2.FILLED)
        return image

    def _warp(self, image: np.ndarray, drawn: Augmentation) -> np.ndarray:
        if min(image.shape[:2]) > 1.25 * self.frame:  # A warp alone would alias.
            image = resize(image, self.frame, self.frame)
        # Matrices act on pixel centres, measured from the middle of the crop.
        middle = (self.size - 1) / 2
        sx, sy = self.frame / image.shape[1], self.frame / image.shape[0]
        crop = _affine([[sx, 0], [0, sy]], (sx - 1) / 2 - drawn.left - middle, (sy - 1) / 2 - drawn.top - middle)
        flip = _affine([[-1 if drawn.flip else 1, 0], [0, 1]])
        cos, sin = math.cos(math.radians(drawn.angle)), math.sin(math.radians(drawn.angle))
        rotate = _affine([[cos, sin], [-sin, cos]])
        slant = -math.tan(math.radians(drawn.shear))
        distort = _affine(drawn.scale * np.array([[1, slant], [0, 1]]), middle, middle)
        warp = (distort @ rotate @ flip @ crop)[:2]
        image = cv2.warpAffine(image, warp, (self.size, self.size), flags=self.interpolation)
        # Step by step, the crop and the rotation would each have thrown away what lay outside the frame.
        corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * self.size / 2
        frames = []
        if drawn.angle != 0:
            frames.append(distort @ rotate)
        if drawn.scale != 1 or drawn.shear != 0:
            frames.append(distort)
        for matrix in frames:
            inside = corners @ matrix[:2, :2].T + matrix[:2, 2]
            outside = 3 * inside - 2 * middle
            for i in range(4):
                band = np.array([inside[i - 1], inside[i], outside[i], outside[i - 1]])
                cv2.fillConvexPoly(image, np.rint(band * 16).astype(np.int32), (0, 0, 0), shift=4)
        return image


@TRANSFORMS.register_module()
class PackPhoto(PackInputs):
    """`PackInputs` for uint8 images. Moving the channels first costs torch as much as a warp, and OpenCV little."""

    @staticmethod
    def format_input(image: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(np.stack(cv2.split(image)))


def _affine(linear: Any, x: float = 0, y: float = 0) -> np.ndarray:
    matrix = np.eye(3)
    matrix[:2, :2], matrix[:2, 2] = linear, (x, y)
    return matrix
