"""How a photograph becomes a model's input, as a record that a model file and an export can carry."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import cv2
import numpy as np
from PIL import Image

from ..datasets.wrapping import dataset_under_test
from ..photos.images import frame_for, resize

_PLUMBING = ("LoadPhoto", "LoadImageFromFile", "PackInputs", "PackPhoto")
_OUR_INTERPOLATION = "area if both sides shrink, else linear"  # as an export words it
_IN_OPENCV = dict(
    nearest=cv2.INTER_NEAREST,
    bilinear=cv2.INTER_LINEAR,
    bicubic=cv2.INTER_CUBIC,
    area=cv2.INTER_AREA,
    lanczos=cv2.INTER_LANCZOS4,
)


@dataclass
class Preprocessing:
    """Resize, crop the central `crop`, then subtract `mean` and divide by `std` (RGB, 0-255)."""

    resize: int  # both sides or, with `keep_ratio`, the shorter
    crop: int
    mean: list[float]
    std: list[float]
    keep_ratio: bool = False
    interpolation: str | None = None  # of a stock pipeline. None: area if both sides shrink, else linear
    backend: str = "cv2"

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> "Preprocessing | None":
        """From a config's test pipeline. None when that does more than resize and crop the centre."""
        from ..models.configs import colours_of  # here, because an export is read without torch

        pipeline = dataset_under_test(config).get("pipeline", [])
        steps = [step for step in pipeline if step["type"] not in _PLUMBING]
        colours = colours_of(config)
        if not (steps and colours.get("to_rgb") and colours.get("mean")):
            return None
        kinds, first, colour = [step["type"] for step in steps], steps[0], (list(colours["mean"]), list(colours["std"]))
        if kinds == ["ResizeCrop"]:
            size = first.get("size", 448)
            return cls(frame_for(size, first.get("crop_ratio", 0.875)), size, *colour)
        short_edge = kinds == ["ResizeEdge", "CenterCrop"] and first.get("edge", "short") == "short"
        if short_edge or (kinds in (["Resize"], ["Resize", "CenterCrop"]) and not first.get("keep_ratio")):
            side = _side(first.get("scale"))
            crop = _side(steps[-1].get("crop_size", side))
            if side and crop and crop <= side:
                method = first.get("interpolation", "bilinear"), first.get("backend", "cv2")
                return cls(side, crop, *colour, short_edge, *method)
        return None

    def pipeline(self) -> list[dict[str, Any]]:
        """The same as transforms."""
        steps: list[dict[str, Any]] = [dict(type="ResizeCrop", size=self.crop, crop_ratio=self.crop / self.resize)]
        if self.interpolation:
            method = dict(scale=self.resize, interpolation=self.interpolation, backend=self.backend)
            steps = [dict(type="ResizeEdge" if self.keep_ratio else "Resize", **method)]
            steps.append(dict(type="CenterCrop", crop_size=self.crop))
        return [dict(type="LoadPhoto"), *steps, dict(type="PackInputs")]

    def view(self, image: np.ndarray) -> np.ndarray:
        """The square (crop,crop,3) of `image` that the model sees."""
        (width, height), (left, top) = self._frame(*image.shape[:2])
        if self.interpolation is None:
            image = resize(image, width, height)
        elif self.backend == "pillow":  # These two are `mmcv.imresize`, which would import torch.
            method = Image.Resampling[self.interpolation.upper()]
            image = np.asarray(Image.fromarray(image).resize((width, height), method))
        else:
            image = cv2.resize(image, (width, height), interpolation=_IN_OPENCV[self.interpolation])
        return np.ascontiguousarray(image[top : top + self.crop, left : left + self.crop])

    def normalised(self, views: Sequence[np.ndarray]) -> np.ndarray:
        """An export's input (B,3,crop,crop), from BGR views."""
        pixels = (np.stack(views)[..., ::-1] - np.array(self.mean, np.float32)) / np.array(self.std, np.float32)
        return np.ascontiguousarray(pixels.transpose(0, 3, 1, 2))

    def for_export(self) -> dict[str, Any]:
        return asdict(self) | dict(channels="RGB", interpolation=self.interpolation or _OUR_INTERPOLATION)

    @classmethod
    def from_export(cls, stored: Mapping[str, Any]) -> "Preprocessing":
        steps = {name: value for name, value in stored.items() if name != "channels"}
        if steps["interpolation"] == _OUR_INTERPOLATION:
            steps["interpolation"] = None
        return cls(**steps)

    def box(self, height: int, width: int) -> np.ndarray:
        """Where the view lies in an image of that size, as x0, y0, x1, y1."""
        frame, corner = map(np.array, self._frame(height, width))
        return (np.array([corner, corner + self.crop]) * (width, height) / frame).ravel()

    def _frame(self, height: int, width: int) -> tuple[tuple[int, int], tuple[int, int]]:
        short = min(height, width)
        x, y = (int(self.resize * side / short) if self.keep_ratio else self.resize for side in (width, height))
        half = (lambda spare: round(spare / 2)) if self.interpolation else (lambda spare: spare // 2)
        return (x, y), (half(x - self.crop), half(y - self.crop))


def _side(size: Any) -> int | None:
    """Of a square, given as one number or two."""
    sides = set(size) if isinstance(size, list | tuple) else {size}
    return sides.pop() if len(sides) == 1 else None
