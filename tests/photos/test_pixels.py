"""The model sees what a viewer shows, by every route."""

import io
import struct
from datetime import datetime, timezone
from pathlib import Path

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms

from part_mm.datasets.groups.audit import audit
from part_mm.datasets.layouts import read_catalog
from part_mm.photos.images import UnreadableImage, capture_time, read_image, write_image
from part_mm.workbench.demo_birds import draw_bird
from part_mm.workbench.prediction.inputs import decode
from tests.helpers import photo

BGR = photo()
PICTURE = Image.fromarray(BGR[..., ::-1])


def close(found, expected, within=3):
    return found.shape == expected.shape and np.abs(found.astype(int) - expected).mean() < within


def swapped_profile():
    """sRGB with red and blue exchanged: reading it as sRGB is far off."""
    icc = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    red, blue = (struct.unpack_from(">I", icc, icc.index(tag) + 4)[0] for tag in (b"rXYZ", b"bXYZ"))
    icc[red : red + 20], icc[blue : blue + 20] = icc[blue : blue + 20], icc[red : red + 20]
    return bytes(icc)


@pytest.mark.parametrize("name", ["a.png", "a.webp", "a.tiff"])
def test_a_cut_out_is_shown_on_white(name):
    alpha = np.linspace(0, 255, BGR.size // 3).astype(np.uint8).reshape(*BGR.shape[:2], 1)
    Image.fromarray(np.dstack([BGR[..., ::-1], alpha])).save(name, lossless=True)
    expected = BGR * (alpha / 255) + 255 * (1 - alpha / 255)
    assert all(
        close(decode(source, "BGR"), expected, 1) for source in (name, Image.open(name), np.dstack([BGR, alpha]))
    )


def test_a_palettes_transparent_colour_is_white():
    PICTURE.quantize(4).save("a.gif", transparency=2)
    assert (
        read_image("a.gif")[np.asarray(Image.open("a.gif")) == Image.open("a.gif").info["transparency"]] == 255
    ).all()


@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("colour", [False, True])
def test_deep_files_are_neither_black_nor_white(bits, name, colour):
    expected = BGR if colour else BGR[..., :1].repeat(3, 2)
    deep = np.round((BGR if colour else BGR[..., 0]) / 255 * (2**bits - 1)).astype(np.uint16)
    cv2.imwrite(name, deep)
    assert all(close(decode(source, "BGR"), expected, 1) for source in (name, deep, *[Image.open(name)] * (not colour)))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tiff", "a.webp", "a.avif", "a.heic"])
def test_every_orientation_comes_upright(orientation, name):
    turns = Image.Transpose
    stored = {
        2: turns.FLIP_LEFT_RIGHT,
        3: turns.ROTATE_180,
        4: turns.FLIP_TOP_BOTTOM,
        5: turns.TRANSPOSE,
        6: turns.ROTATE_90,
        7: turns.TRANSVERSE,
        8: turns.ROTATE_270,
    }
    image, exif = PICTURE.transpose(stored[orientation]) if orientation > 1 else PICTURE, Image.Exif()
    exif[0x0112] = orientation
    if name == "a.heic":
        pillow_heif.from_pillow(image).save(name, exif=exif.tobytes(), quality=100, chroma=444)
    else:
        image.save(
            name,
            exif=exif,
            **{
                "a.jpg": dict(quality=98, subsampling=0),
                "a.webp": dict(lossless=True),
                "a.avif": dict(quality=100, subsampling="4:4:4"),
            }.get(name, {}),
        )
    assert close(read_image(name), BGR)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.avif"])
def test_a_colour_profile_is_followed(name):
    options = dict(quality=100, subsampling=0 if name == "a.jpg" else "4:4:4")
    Image.fromarray(BGR).save(name, icc_profile=swapped_profile(), **options)
    assert close(read_image(name), BGR)
    assert close(decode(Image.open(name)), BGR)


def test_an_ordinary_jpeg_has_opencvs_pixels():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for options in {}, dict(icc_profile=srgb), dict(icc_profile=b"broken"), dict(progressive=True):
        PICTURE.resize((203, 131)).save("a.jpg", **options)
        assert np.array_equal(read_image("a.jpg"), cv2.imread("a.jpg"))
        assert np.array_equal(read_image("a.jpg", at_least=32), cv2.imread("a.jpg", cv2.IMREAD_REDUCED_COLOR_4))


@pytest.mark.parametrize("options", [{}, dict(progressive=True), dict(restart_marker_rows=1)], ids=str)
def test_a_jpeg_with_a_missing_middle_is_damaged_and_a_padded_one_is_not(options, tmp_path):
    Image.fromarray(draw_bird("red-billed plain", np.random.default_rng(0), 256)).save(
        out := io.BytesIO(), "JPEG", **options
    )
    whole, size = out.getvalue(), out.tell()
    (tmp_path / "a.jpg").write_bytes(whole[: size // 2] + whole[size * 6 // 10 :])
    with pytest.raises(UnreadableImage, match="damaged"):
        read_image("a.jpg")
    (tmp_path / "a.jpg").write_bytes(whole[:-2] + bytes(500) + whole[-2:])
    assert close(read_image("a.jpg"), cv2.imdecode(np.frombuffer(whole, np.uint8), 1), 0.1)


def test_arrays_are_in_the_order_that_is_stated():
    assert np.array_equal(decode(BGR[..., ::-1], "RGB"), decode(BGR, "BGR"))
    assert np.array_equal(decode(PICTURE), BGR)


@pytest.mark.parametrize(
    "tags",
    [
        {36867: "2024:05:01 06:30:00"},
        {36867: "2024-05-01 06:30:00", 36868: "2025:01:01 00:00:00"},
        {36867: "2024-05-01T06:30:00+02:00"},
        {36867: "2024/05/01 06:30"},
        {36867: "2024/5/1 6:30:00 AM\0\0"},
        {36867: "0000:00:00 00:00:00", 36868: "2024:05:01 06:30:00"},
        {37500: b"\x01\xf1\x03\x00".ljust(0x0B * 2) + struct.pack("<6H", 0, 30, 6, 5, 1, 2024)},
        {37500: b"RECONYXUF\0".ljust(0x3B) + bytes([0, 30, 6, 1, 5, 2024 % 256, 2024 // 256])},
        {37500: b"RECONYXH2\0".ljust(0x3E) + struct.pack("<6H", 0, 30, 6, 1, 5, 2024)},
    ],
)
def test_capture_time(tags):
    assert time_with(tags) == datetime(2024, 5, 1, 6, 30, tzinfo=timezone.utc).timestamp()


@pytest.mark.parametrize("text", ["05/01/2024 06:30:00", "2024:13:01 06:30:00", "2024:05:01", "    :  :     :  :  "])
def test_a_time_that_is_ambiguous_or_impossible_is_none(text):
    assert np.isnan(time_with({36867: text, 37500: b"RECONYXH2\0"}))


def time_with(tags):
    exif = Image.Exif()
    exif.get_ifd(0x8769).update(tags)
    PICTURE.save("a.jpg", exif=exif)
    return capture_time("a.jpg")


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("is_alpha", [False, True])
def test_a_tiffs_fourth_band_is_alpha_only_if_it_says_so(bits, is_alpha):
    height, width, _ = BGR.shape
    bands = np.dstack([BGR[..., ::-1], np.zeros((height, width))]) * (2**bits - 1) / 255
    data = bands.astype(f"<u{bits // 8}").tobytes()
    start = 8 + 2 + 9 * 12 + 4  # after the header and nine tags
    tags = {256: width, 257: height, 258: bits, 259: 1, 262: 2, 273: start, 277: 4, 279: len(data), 338: 2 * is_alpha}
    directory = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    Path("a.tif").write_bytes(b"II*\0" + struct.pack("<IH", 8, 9) + directory + bytes(4) + data)
    assert close(read_image("a.tif"), np.full_like(BGR, 255) if is_alpha else BGR, 1)


@pytest.mark.parametrize("frames", [3, 30])
def test_frames_from_a_fixed_camera_are_not_copies_but_a_resized_one_is(frames, tmp_path):
    scene, random = photo(5, 360, 640) // 2 + 60, np.random.default_rng(0)
    for i in range(frames):
        for name, colour in ("nut", (40, 40, 40)), ("bolt", (200, 200, 200)), *[("empty", None)] * (frames > 3):
            frame = np.clip(scene + random.normal(0, 2, scene.shape), 0, 255).astype(np.uint8)
            if colour:
                cv2.circle(frame, random.integers(50, 300, 2).tolist(), 5, colour, cv2.FILLED)
            write_image(tmp_path / name / f"{i}.jpg", frame)
    bird = draw_bird("red-billed plain", random, 256)
    write_image(tmp_path / "nut/bird.png", bird)
    cv2.imwrite(
        str(tmp_path / "nut/small.jpg"),
        cv2.resize(bird, (150, 150), interpolation=cv2.INTER_AREA),
        [cv2.IMWRITE_JPEG_QUALITY, 60],
    )
    assert audit(read_catalog(tmp_path)).copies == [["nut/bird.png", "nut/small.jpg"]]
