"""An update downloads nothing."""

import shutil
from pathlib import Path

import pytest

import part_mm
from part_mm.utils.errors import CannotDownload
from part_mm.workbench.recognizers import published
from tests.helpers import edited, write_tinted


def test_an_update_needs_no_network(tiny, tinted, tmp_path, monkeypatch):
    shutil.copytree(tinted, "photos")
    online = part_mm.fit("photos", backbone="tiny-siglip", parts=0)
    both = edited(
        online.checkpoint,
        fit=vars(part_mm.load_model(online.checkpoint).card.fit) | {"blend": {"tiny-siglip": 1.0, "tiny-dino": 0.0}},
    )

    def out_of_reach(frozen, file):
        raise CannotDownload(f"Cannot download {frozen.repo}.")

    monkeypatch.setattr(published, "_fetch", out_of_reach)
    monkeypatch.setenv("PART_MM_CACHE", str(tmp_path / "another machine"))
    offline = part_mm.fit("photos", from_model=both)
    scores = [
        [each.score for each in part_mm.predict(result.checkpoint, "photos/test")] for result in (online, offline)
    ]
    assert scores[0] == pytest.approx(scores[1], abs=1e-4)
    assert [note.split(":")[0] for note in offline.notes if "download" in note] == ["tiny-dino is not tried again"]

    write_tinted(Path("photos"), dict(train=8), {"violet": (170, 0, 170)}, first_seed=300)
    wider = part_mm.fit("photos", from_model=online.checkpoint)
    assert wider.changes.classes_added == ["violet"]
    assert any("names are not used" in note for note in wider.notes)
