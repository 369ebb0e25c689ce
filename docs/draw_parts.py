"""Draws the README's picture: the parts that `fit` finds on synthetic birds, shown on birds that it has not seen."""

import tempfile
from pathlib import Path

import numpy as np

import part_mm
from part_mm.photos.images import write_image
from part_mm.workbench.demo_birds import SPECIES, draw_bird
from part_mm.workbench.pages.sheets import parts_sheet

NAMES = ["head", "beak", "twig", "wing", "tail", "body", "legs"]  # given after a look at parts.png

random = np.random.default_rng(0)
with tempfile.TemporaryDirectory() as scratch:
    for species in SPECIES:
        for i in range(20):
            write_image(Path(scratch, "birds", species, f"{i}.png"), draw_bird(species, random, 256))
    result = part_mm.fit(Path(scratch, "birds"), Path(scratch, "fit"), backbone="dinov2-small", parts=7)
    unseen = [draw_bird(species, random, 256) for species in SPECIES]
    sheet = parts_sheet(unseen, part_mm.find_parts(result.checkpoint, unseen, channels="BGR"), NAMES, columns=6)
sheet.savefig(Path(__file__).with_name("parts.jpg"), dpi=120, pil_kwargs=dict(quality=88, subsampling=0))
