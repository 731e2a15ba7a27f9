import struct
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from hedgerow.errors import RunError
from hedgerow.inference import images
from tests import toy

PIXELS = toy.scene(0)[0]
GREY = np.asarray(Image.fromarray(PIXELS).convert("L"))


def _load(path, **keys):
    return np.asarray(images.load(images.File(str(path)), **keys)).astype(float)


@pytest.mark.parametrize(
    ("name", "mode", "keys"),
    [
        ("a.jpg", "RGB", {"quality": 98, "subsampling": 0}),
        ("a.jpg", "CMYK", {"quality": 98}),
        ("a.jpg", "RGB", {"format": "PNG"}),
        ("a.png", "RGBA", {}),
        ("a.webp", "RGB", {"lossless": True}),
        ("a.bmp", "RGB", {}),
        ("a.tif", "RGB", {}),
        ("a.jp2", "RGB", {}),
        ("a.j2k", "RGB", {}),
    ],
)
def test_every_encoding_gives_the_same_pixels(tmp_path, name, mode, keys):
    path = toy.save(tmp_path / name, Image.fromarray(PIXELS).convert(mode), **keys)
    assert np.abs(_load(path) - PIXELS).mean() < 2


@pytest.mark.parametrize("stored", [GREY, GREY.astype(np.uint16) * 257])
def test_grey_in_8_or_16_bits(tmp_path, stored):
    np.testing.assert_array_equal(
        _load(toy.save(tmp_path / "a.png", stored)), np.dstack([GREY] * 3)
    )


def test_what_is_transparent_is_white(tmp_path):
    assert (_load(toy.save(tmp_path / "a.png", Image.new("RGBA", (4, 4)))) == 255).all()


@pytest.mark.parametrize("suffix", ["png", "webp", "jpg", "tif"])
@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_exif_rotation_is_applied_once(tmp_path, orientation, suffix):
    path = tmp_path / f"a.{suffix}"
    toy.save_sideways(path, PIXELS, orientation)
    assert images.probe(images.File(str(path)))[0] == (96, 64)
    assert np.abs(_load(path) - PIXELS).mean() < 12


def test_a_large_photo_is_decoded_small_but_no_smaller_than_asked(tmp_path):
    path = toy.save(tmp_path / "a.jpg", Image.fromarray(PIXELS).resize((1920, 1280)))
    assert 100 <= _load(path, least_side=100).shape[0] < 200


def test_too_many_pixels_are_refused_from_the_header(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5 13000 13000 255 ")
    with pytest.raises(ValueError, match="limit"), pytest.warns(Image.DecompressionBombWarning):
        _load(tmp_path / "a.pgm")


def test_a_turned_photo_may_have_a_mistyped_tag(tmp_path):
    # An orientation of 6, and ResolutionUnit, which is a number, as text.
    tags = struct.pack("<HHII", 0x112, 3, 1, 6) + struct.pack("<HHI4s", 0x128, 2, 3, b"in")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    Image.new("RGB", (8, 4)).save(tmp_path / "a.jpg", exif=exif)
    assert images.load(images.File(str(tmp_path / "a.jpg"))).size == (4, 8)


def test_a_phones_heic_photo_is_upright():
    """The file is 96x64, red on the left and blue on the right, and is stored on its side."""
    photo = Path(__file__).with_name("sideways.heic")
    assert images.probe(images.File(str(photo))) == ((96, 64), 1)
    halves = _load(photo)[32, [20, 70]]
    np.testing.assert_allclose(halves, [(200, 30, 30), (30, 30, 200)], atol=8)


def test_without_its_library_a_heic_photo_stops_the_work_and_is_not_skipped(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    photo = Path(__file__).with_name("sideways.heic")
    with pytest.raises(RunError, match=r"sideways.heic is a HEIC photo.*pip install pillow-heif"):
        _load(photo)
    assert not issubclass(RunError, images.UNREADABLE)
    (tmp_path / "a.heic").write_text("no photo")
    with pytest.raises(images.UNREADABLE):
        _load(tmp_path / "a.heic")


@pytest.mark.parametrize(("name", "brightest"), [("a.tif", 10), ("a.tif", 255), ("a.png", 200)])
def test_a_fourth_band_is_no_transparency(tmp_path, name, brightest):
    infrared = np.linspace(1, brightest, GREY.size).astype(np.uint8).reshape(GREY.shape)
    path = toy.save(tmp_path / name, np.dstack([PIXELS, infrared]))
    np.testing.assert_array_equal(_load(path), PIXELS)


def test_a_tiffs_cut_out_is_transparency(tmp_path):
    kept = GREY > 120
    path = toy.save(tmp_path / "a.tif", np.dstack([PIXELS, kept * np.uint8(255)]))
    np.testing.assert_array_equal(_load(path), np.where(kept[..., None], PIXELS, 255))


@pytest.mark.parametrize("place", ["nowhere", "before", "after"])
def test_a_png_is_decoded_for_its_tag_only_if_that_follows_the_pixels(place, tmp_path):
    def chunk(kind, data):
        return len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    exif = Image.Exif()
    exif[0x0112] = 6
    pixels = np.random.default_rng(0).integers(0, 256, (200, 300, 3), np.uint8)
    Image.fromarray(pixels).save(
        path := tmp_path / "a.png", exif=exif if place == "before" else b""
    )
    late = chunk(b"tEXt", b"date:create\0today")
    late += chunk(b"eXIf", exif.tobytes()[6:]) if place == "after" else b""
    path.write_bytes(path.read_bytes()[:-12] + late + chunk(b"IEND", b""))
    with images.File(str(path)).open() as image:
        assert images.orientation(image) == (1 if place == "nowhere" else 6)
        assert bool(image.tile) == (place != "after")
        expected = pixels if place == "nowhere" else np.rot90(pixels, -1)
        np.testing.assert_array_equal(images.upright(image), expected)
