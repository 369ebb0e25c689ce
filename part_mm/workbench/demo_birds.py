"""Synthetic look-alike birds. A species is a beak colour and a wing mark; all else varies from bird to bird."""

from itertools import product
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike

from ..photos.images import resize, write_image

BEAKS = {"yellow-billed": (30, 215, 250), "red-billed": (40, 40, 225)}
WINGS = {"white-barred": (245, 245, 245), "blue-barred": (235, 120, 30), "plain": None}
SPECIES = {f"{beak} {wing}": (BEAKS[beak], WINGS[wing]) for beak, wing in product(BEAKS, WINGS)}
_CANVAS = 256


def draw_bird(species: str, random: np.random.Generator, size: int = 128) -> np.ndarray:
    beak, bar = SPECIES[species]
    image = _background(random)
    # The bird is drawn in its own units, facing right, and then posed.
    angle, scale, facing = np.radians(random.uniform(-30, 30)), random.uniform(52, 68), random.choice([-1, 1])
    pose = scale * np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]) * [facing, 1]
    centre = _CANVAS / 2 + random.uniform(-22, 22, 2)

    def fill(points: ArrayLike, colour: ArrayLike) -> None:
        corners = np.rint((np.asarray(points) @ pose + centre) * 8).astype(np.int32)
        cv2.fillPoly(image, [corners], np.clip(colour, 0, 255).tolist(), cv2.LINE_AA, shift=3)

    def oval(x: float, y: float, a: float, b: float) -> np.ndarray:
        turn = np.linspace(0, 2 * np.pi, 32)
        return np.stack([x + a * np.cos(turn), y + b * np.sin(turn)], 1)

    body = random.uniform(70, 130) + np.array([-20, 0, 22]) + random.uniform(-10, 10, 3)
    x, y, tail = random.uniform(0.6, 0.72), random.uniform(-0.55, -0.32), random.uniform(-0.35, 0.2)
    for leg in -0.12, 0.14:
        fill([(leg, 0.4), (leg + 0.05, 0.4), (leg + 0.08, 0.85), (leg + 0.03, 0.85)], (40, 45, 55))
    fill([(-0.5, -0.15), (-1.35, tail - 0.13), (-1.3, tail + 0.16), (-0.5, 0.25)], body * 0.7)
    fill(oval(0, 0, 0.8, random.uniform(0.46, 0.56)), body)
    bill = [(x + 0.24, y - 0.15), (x + 0.72, y + 0.03), (x + 0.24, y + 0.17)]
    fill(bill, np.add(beak, random.uniform(-15, 15, 3)))
    fill(oval(x, y, 0.33, 0.31), body * 1.1)
    fill(oval(x + 0.1, y - 0.07, 0.055, 0.055), (15, 15, 15))
    fill(oval(-0.14, -0.02, 0.52, 0.29), body * 0.6)
    if bar is not None:
        fill([(-0.12, -0.27), (0.1, -0.24), (-0.04, 0.25), (-0.26, 0.24)], np.add(bar, random.uniform(-15, 10, 3)))
    noise = random.normal(0, 4, (size, size, 1))
    return np.clip(resize(image, size, size) + noise, 0, 255).astype(np.uint8)


def _background(random: np.random.Generator) -> np.ndarray:
    patches = random.uniform((120, 150, 110), (215, 225, 200), (3, 3, 3)).astype(np.uint8)
    image = resize(patches, _CANVAS, _CANVAS)
    for _ in range(random.integers(2, 5)):  # twigs
        start, end = random.integers(0, _CANVAS, (2, 2)).tolist()
        brown = random.uniform((50, 70, 90), (90, 110, 140)).tolist()
        cv2.line(image, start, end, brown, int(random.integers(2, 7)), cv2.LINE_AA)
    for _ in range(random.integers(6, 14)):  # leaves
        centre = random.uniform(0, _CANVAS, 2).tolist()
        axes = random.uniform((20, 8), (46, 20)).tolist()
        leaf = centre, axes, random.uniform(0, 180)
        cv2.ellipse(image, leaf, random.uniform((40, 110, 50), (110, 190, 130)).tolist(), cv2.FILLED, cv2.LINE_AA)
    return image


def write_demo_set(root: Path, train: int = 64, test: int = 30, seed: int = 0) -> None:
    """Draw so many birds of each species into class folders."""
    random = np.random.default_rng(seed)
    for (split, count), species in product((("train", train), ("test", test)), SPECIES):
        for i in range(count):
            write_image(root / split / species / f"{i:03}.png", draw_bird(species, random))
