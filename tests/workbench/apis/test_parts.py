"""On synthetic birds whose deciding part is known, with DINOv2-S's real weights."""

import json

import numpy as np
import pytest

import part_mm
from part_mm.photos.images import write_image
from part_mm.workbench.demo_birds import BEAKS, WINGS, draw_bird
from part_mm.workbench.explanation.evidence import weigh_evidence
from part_mm.workbench.recognizers.loading import recognizer_for
from tests.helpers import require_dinov2

RED, YELLOW, BARRED = "red-billed plain", "yellow-billed plain", "yellow-billed blue-barred"


def part_with(colour, images, maps):
    """The part that holds most pixels of this colour in each image."""
    return [
        int(np.bincount(m[np.abs(image - np.array(colour)).max(2) < 40]).argmax())
        for image, m in zip(images, maps, strict=True)
    ]


@pytest.mark.slow
def test_the_beak_and_the_wing_are_found_and_named_as_deciding(tmp_path, monkeypatch, cli):
    require_dinov2()
    random = np.random.default_rng(0)
    for species in RED, YELLOW, BARRED:
        for i in range(40):
            write_image(tmp_path / "birds" / species / f"{i}.png", draw_bird(species, random, 224))
    first = part_mm.fit("birds", "first", backbone="dinov2-small", parts=7)
    new = [draw_bird(BARRED, random, 224) for _ in range(4)]
    maps = part_mm.find_parts(first.checkpoint, new, channels="BGR")
    (beak,), (wing,) = (set(part_with(colour, new, maps)) for colour in (BEAKS["yellow-billed"], WINGS["blue-barred"]))
    assert len({0, beak, wing}) == 3
    assert all(m.shape == (224, 224) and 0.6 < np.mean(m == 0) < 0.97 for m in maps)

    names = ",".join({beak: "beak", wing: "<i>wing"}.get(k, "") for k in range(1, 8))
    cli("fit", "birds", "--from", first.checkpoint, "--part-names", names, "--work-dir", "named")
    model = part_mm.load_model("named/model.pth", with_parts=True)
    for species, deciding in (RED, "beak"), (BARRED, "<i>wing"):
        found = [
            weigh_evidence(recognizer_for(model), draw_bird(species, random, 224), species, YELLOW, examples=False)
            for _ in range(4)
        ]
        assert [e.regions[np.argmax(e.shares[1:])] for e in found].count(deciding) >= 3

    monkeypatch.setattr("part_mm.workbench.explanation.guide.MOST_OF_A_CLASS", 8)
    cli("guide", "named/model.pth", "--out", "guide")
    pairs = {
        frozenset(pair["classes"]): pair for pair in json.loads((tmp_path / "guide/guide.json").read_text())["pairs"]
    }
    for species, deciding in (RED, "beak"), (BARRED, "<i>wing"):
        parts = pairs[frozenset([species, YELLOW])]["parts"]
        assert (parts[0]["name"], parts[0]["tells"], parts[-1]["tells"]) == (deciding, True, False)
    page = (tmp_path / "guide" / pairs[frozenset([BARRED, YELLOW])]["page"]).read_text()
    assert ("&lt;i&gt;wing" in page, "<i>wing" in page) == (True, False)

    (explained,) = part_mm.explain(model, new[0], "why", versus=YELLOW, channels="BGR")
    row = explained.evidence.rows[0]
    assert [{example.path.split("/")[0] for example in side} for side in row.examples] == [{BARRED}, {YELLOW}]
    assert sum(explained.evidence.shares) == pytest.approx(explained.evidence.margin)
