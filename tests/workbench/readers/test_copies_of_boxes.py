"""Boxes are copies only where their photographs are, and cost no decoding of their own. The scenes are synthetic."""

from pathlib import Path

import numpy as np

from part_mm.datasets.catalog import Catalog, Photo
from part_mm.datasets.groups.audit import audit
from part_mm.photos import images
from part_mm.photos.boxes import Box, with_box
from tests.helpers import textured

PLACES = [Box(20 + 75 * (i % 4), 30 + 110 * (i // 4), 50, 50) for i in range(8)]
PIECE = textured(1)[:50, :50]


def write_board(name, places, mirrored=False):
    """Like pieces on a plain board, before a fixed camera. Returns their boxes."""
    image = np.full((240, 320, 3), 128, np.uint8)
    for x, y, width, height in places:
        image[y : y + height, x : x + width] = PIECE
    images.write_image(Path(name), image[:, ::-1] if mirrored else image)
    return [with_box(name, box._replace(x=270 - box.x) if mirrored else box) for box in places]


def audit_of(train, test):
    splits = {"train": [Photo(path, 0) for path in train], "test": [Photo(path, 0) for path in test]}
    return audit(Catalog("table", Path(), ["pawn"], splits))


def test_a_piece_that_has_not_moved_is_no_copy_and_is_not_decoded_again(monkeypatch):
    train, test = write_board("a.png", PLACES[:5]), write_board("b.png", PLACES[2:])
    decoded, read_boxes = [], images.decode_boxes
    monkeypatch.setattr(images, "decode_boxes", lambda *given: decoded.append(1) or read_boxes(*given))
    assert audit_of(train, test).copies == []
    assert len(decoded) == 2


def test_each_box_of_a_copied_photograph_has_one_partner():
    train, test = write_board("a.png", PLACES[:5]), write_board("b.png", PLACES[:5], mirrored=True)
    copies = audit_of(train, test).copies
    assert [[path[0] for path in paths] for paths in copies] == [["a", "b"]] * 5
