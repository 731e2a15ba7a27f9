import re

import numpy as np
import pytest
from PIL import Image

from hedgerow import UserError, loader
from hedgerow.data import tfexample_utils
from hedgerow.tasks import resolving
from tests import toy

PHOTO = toy.scene(0)[0]
MASK = np.zeros((64, 96), np.uint8)
MASK[10:30, 5:50], MASK[40:, 60:] = 1, 2
PALETTE = np.array([(0, 0, 0), (128, 0, 0), (0, 128, 64)], np.uint8)


def read(path, *overrides):
    """The classes, and the first mask as the model is taught it."""
    keys = f"task.train_data.input_path={path},task.validation_fraction=0,"
    keys += "task.model.input_size=[64,96,3]"
    config, task = resolving.resolve_with_task(loader.load("segmentation", [], [keys, *overrides]))
    # As a later command would, from the stored config.
    task = resolving.task_of(config)
    return config.task.class_names, task.evaluation_feed(config.task.train_data).example(0)["mask"]


def pair(root, mask, name="a.png"):
    toy.save(root / "images" / "a.jpg", PHOTO)
    toy.save(root / "masks" / name, mask)
    return root


def paletted():
    image = Image.fromarray(MASK).convert("P")
    image.putpalette(PALETTE.tobytes())
    return image


@pytest.mark.parametrize("name", ["a.png", "a_mask.PNG", "A-seg.bmp"])
@pytest.mark.parametrize(
    "mask", [MASK, paletted(), np.dstack([MASK] * 3)], ids=["grey", "palette", "rgb"]
)
def test_masks_of_class_ids(tmp_path, mask, name):
    names, found = read(pair(tmp_path, mask, name))
    assert names == ["0", "1", "2"]
    np.testing.assert_array_equal(found, MASK)


def test_16_bit_ids_stay_whole(tmp_path):
    wide = MASK.astype(np.uint16) * 150
    np.testing.assert_array_equal(
        read(pair(tmp_path, wide), "task.confirm=[mask_values_are_ids]")[1], wide
    )


@pytest.mark.parametrize("stated", ["", "task.model.num_classes=2", "task.class_names=[sky,bird]"])
def test_0_and_255_are_two_classes(tmp_path, stated):
    names, found = read(pair(tmp_path, (MASK == 1) * np.uint8(255)), stated)
    assert len(names) == 2
    np.testing.assert_array_equal(found, MASK == 1)


def test_the_ignore_label_is_no_class(tmp_path):
    names, found = read(pair(tmp_path, MASK), "task.losses.ignore_label=2")
    assert names == ["0", "1"]
    np.testing.assert_array_equal(found, np.where(MASK == 2, -1, MASK.astype(int)))


@pytest.mark.parametrize(
    "table",
    [
        "road,0,0,0\nparked car,128,0,0\ntree,0,128,64\n",
        "\ufeffColours\r\nname;r;g;b\r\nroad;0;0;0\r\n;;;\r\nparked car;128;0;0\r\ntree;0;128;64",
        "0 0 0\troad\n128 0 0\tparked car\n0 128 64\ttree\n9 9 9 Void\n",
        "# label:color_rgb:parts:actions\nroad:0,0,0::\nparked car:128,0,0::\ntree:0,128,64::\n",
        'road,#000000\n"parked car",#800000\ntree,#008040\n',
        "Blue,Green,Red,Name\n0,0,0,road\n0,0,128,parked car\n64,128,0,tree\n",
        "road,0.0,0.0,0.0\nparked car,128.0,0.0,0.0\ntree,0.0,128.0,64.0\n",
        "B;G;R;Name;Note\n0;0;0;road;a, b\n;;;;\n0;0;128;parked car;\n64;128;0;tree;1 2 3\n",
        "id,name,r,g,b\n0,road,0,0,0\n1,parked car,128,0,0\n2,tree,0,128,64\n",
    ],
)
@pytest.mark.parametrize("mask", [PALETTE[MASK], paletted()], ids=["rgb", "palette"])
def test_colour_masks_with_a_table(tmp_path, mask, table):
    (tmp_path / "colors").write_bytes(table.encode())
    names, found = read(pair(tmp_path, mask), f"task.color_table={tmp_path / 'colors'}")
    assert names == ["road", "parked car", "tree"]
    np.testing.assert_array_equal(found, MASK)


@pytest.mark.parametrize(
    "text",
    [
        "images/a.jpg masks/a.png\n",
        "/images/a.jpg\t/masks/a.png\r\n\r\n",
        "Pairs\nmask,image\nmasks\\a.png,images\\a.jpg",
    ],
)
def test_list_files(tmp_path, text):
    (pair(tmp_path, MASK) / "train.txt").write_text(text)
    for path in (tmp_path, tmp_path / "train.txt"):
        np.testing.assert_array_equal(read(path)[1], MASK)


def test_the_voc_layout(tmp_path):
    toy.save(tmp_path / "JPEGImages" / "a.jpg", PHOTO)
    toy.save(tmp_path / "JPEGImages" / "for detection only.jpg", PHOTO)
    toy.save(tmp_path / "SegmentationClass" / "a.png", paletted())
    (tmp_path / "ImageSets" / "Segmentation").mkdir(parents=True)
    (tmp_path / "ImageSets" / "Segmentation" / "train.txt").write_text("a\r\n\r\n")
    for path in (tmp_path, tmp_path / "ImageSets" / "Segmentation" / "train.txt"):
        np.testing.assert_array_equal(read(path)[1], MASK)


def test_tfrecords(tmp_path):
    pair(tmp_path, MASK)
    features = {
        "image/encoded": [(tmp_path / "images" / "a.jpg").read_bytes()],
        "image/segmentation/class/encoded": [(tmp_path / "masks" / "a.png").read_bytes()],
    }
    tfexample_utils.dump_to_tfrecord(
        tmp_path / "a.tfrecord", [tfexample_utils.make_example(features)]
    )
    np.testing.assert_array_equal(read(tmp_path / "a.tfrecord")[1], MASK)


@pytest.mark.parametrize("mask", [MASK, np.rot90(MASK)], ids=["upright", "as stored"])
def test_a_mask_follows_its_photos_exif_rotation(tmp_path, mask):
    pair(tmp_path, np.ascontiguousarray(mask))
    toy.save_sideways(tmp_path / "images" / "a.jpg", PHOTO)
    np.testing.assert_array_equal(read(tmp_path)[1], MASK)


@pytest.mark.parametrize(
    ("mask", "name", "override", "message"),
    [
        (MASK, "b.png", "", "has no mask for"),
        (MASK[:32], "a.png", "", "a.png is 96x32, but its image"),
        (MASK, "a.png", "task.model.num_classes=2", "a.png has the value 2, beyond the 2 classes"),
        (PALETTE[MASK], "a.png", "", "(0, 0, 0), (0, 128, 64), (128, 0, 0)"),
        (MASK, "a.jpg", "", "is a JPEG"),
        (np.uint8([0, 128, 255])[MASK], "a.png", "", "task.mask_values=[0, 128, 255]"),
        (np.tile(np.arange(-30, 66) * 8, (64, 1)).clip(0, 255).astype("B"), "a.png", "", "blurred"),
        (MASK * 0 + 255, "a.png", "", "is ignored"),
        (MASK, "a.png", "task.losses.class_weights=[1,2]", "each of 3 classes"),
    ],
)
def test_a_fault_is_named(tmp_path, mask, name, override, message):
    with pytest.raises(UserError, match=re.escape(message)):
        read(pair(tmp_path, mask, name), override)


@pytest.mark.parametrize("mode", ["L", "1"])
def test_grey_is_a_colour_where_there_is_a_table(tmp_path, mode):
    (tmp_path / "colors").write_text("snow,255,255,255\ncoal,0,0,0\n")
    mask = Image.fromarray((MASK == 1) * np.uint8(255)).convert(mode)
    names, found = read(pair(tmp_path, mask), f"task.color_table={tmp_path / 'colors'}")
    assert names == ["snow", "coal"]
    np.testing.assert_array_equal(found, MASK != 1)
