import numpy as np
import pytest
from PIL import Image, ImageOps

from hedgerow.data import cache
from hedgerow.data.records import Record
from hedgerow.feed import jpeg_crops
from hedgerow.inference import geometry, images
from hedgerow.tasks import resolving
from tests import toy


def photo(path, size, turn=1, mode="RGB"):
    coarse = np.random.default_rng(0).integers(256, size=(4, 5, 3), dtype=np.uint8)
    exif = Image.Exif()
    exif[0x0112] = turn
    picture = Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC).convert(mode)
    source = images.File(str(toy.save(path, picture, exif=exif, quality=95)))
    return Record(path.name, source, *images.probe(source))


@pytest.mark.parametrize("turn", range(1, 9))
@pytest.mark.parametrize(
    ("size", "mode", "channels"),
    [((151, 97), "RGB", 3), ((1203, 901), "RGB", 1), ((403, 301), "L", 3), ((203, 301), "CMYK", 3)],
)
def test_a_crop_shows_what_pillows_does(turn, size, mode, channels, tmp_path):
    record, random = photo(tmp_path / "a.jpg", size, turn, mode), np.random.default_rng(turn)
    whole = ImageOps.exif_transpose(Image.open(tmp_path / "a.jpg"))
    whole = whole.convert("RGB" if channels == 3 else "L")
    boxes = [geometry.random_crop(record.size, (48, 32), [0.08, 1], random) for _ in range(4)]
    for box in (*boxes, (0, 0, *record.size)):
        found = jpeg_crops.resized(record, box, (48, 32), channels)
        wanted = whole.resize((48, 32), Image.Resampling.BILINEAR, box)
        assert np.abs(np.subtract(found.squeeze(), wanted, dtype=int)).mean() < 4


def test_other_formats_and_damage_are_left_to_the_usual_reader(tmp_path):
    png, jpeg = photo(tmp_path / "a.png", (99, 99)), photo(tmp_path / "a.jpg", (400, 400))
    (tmp_path / "a.jpg").write_bytes((tmp_path / "a.jpg").read_bytes()[:2000])
    for record in (png, jpeg):
        assert jpeg_crops.resized(record, (0, 0, *record.size), (32, 32), 3) is None


@pytest.mark.parametrize(("asked", "room"), [(True, 0), (True, 2**30), (False, 0)])
def test_only_data_that_outgrows_the_cache_gets_other_pixels(asked, room, tmp_path, monkeypatch):
    for number in range(10):
        photo(tmp_path / toy.NAMES[number % 2] / f"{number}.jpg", (200 + number, 150))

    def batch(*keys):
        _, task = resolving.resolve_with_task(toy.config("classification", tmp_path, *keys))
        return task.training_feed(task.config.train_data).batch(1)

    usual = batch()
    monkeypatch.setattr(cache, "MAX_BYTES", room)
    found = batch(f"task.train_data.quick_decoding={asked}")
    assert (found["index"] == usual["index"]).all()
    difference = np.abs(np.subtract(found["image"], usual["image"], dtype=int)).mean()
    assert 0 < difference < 4 if asked and not room else difference == 0
