"""Boxes, masks and points stay on their objects, from the file to the input and back.

The pixels are the witness: each object has a colour of its own, and its tip is white.
"""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as coco_mask
from scipy import ndimage

from hedgerow.tasks import resolving
from tests import toy

# An arrowhead with one long barb, so that no flip or turn maps it to itself.
OUTLINE = np.array([(0.4, 1.0), (0.0, 0.3), (0.0, 0.0), (0.5, 0.25), (1.0, 0.1)])
POINTS = {"tip": (0.42, 0.75), "left_barb": (0.12, 0.25), "right_barb": (0.75, 0.3)}
STORED = {
    1: lambda pixels: pixels,
    2: np.fliplr,
    3: lambda pixels: np.rot90(pixels, 2),
    4: np.flipud,
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: np.rot90,
    7: lambda pixels: np.rot90(pixels, 2).swapaxes(0, 1),
    8: lambda pixels: np.rot90(pixels, -1),
}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """A photo in each EXIF orientation, each of another size, with one object."""
    root, random = tmp_path_factory.mktemp("aligned"), np.random.default_rng(0)
    categories = [
        {"id": n, "name": name, "keypoints": [*POINTS]} for n, name in enumerate(toy.NAMES)
    ]
    coco = {"images": [], "annotations": [], "categories": categories}
    for turn, stored in STORED.items():
        size = random.integers(170, 300, 2)
        sides = random.integers(110, 150, 2)
        start = random.integers(5, size - sides - 5)
        corners, points = (start + sides * shares for shares in (OUTLINE, [*POINTS.values()]))
        outline = [corners.ravel().tolist()]
        inside = coco_mask.decode(coco_mask.frPyObjects(outline, size[1], size[0]))
        pixels = inside * np.uint8(toy.COLORS[turn % 3])
        y, x = np.indices(size[::-1]) + 0.5
        pixels[np.hypot(x - points[0, 0], y - points[0, 1]) < 7] = 255
        exif = Image.Exif()
        exif[0x0112] = turn
        toy.save(root / f"{turn}.png", stored(pixels).copy(), exif=exif)
        coco["images"].append({"id": turn, "file_name": f"{turn}.png"})
        ids = {"id": turn, "image_id": turn, "category_id": turn % 3}
        labels = {"bbox": [*start.tolist(), *sides.tolist()], "segmentation": outline}
        labels["keypoints"] = np.column_stack([points, [2] * 3]).ravel().tolist()
        coco["annotations"].append(ids | labels)
    (root / "instances.json").write_text(json.dumps(coco))
    return root


@pytest.fixture(scope="module")
def tasks(photos):
    keys = (
        "task.model.input_size=[192,256,3],task.validation_fraction=0,task.train_data.parser="
        "{mosaic: 0.5, aug_scale_min: 0.7, aug_scale_max: 1.4, aug_rand_hflip: true, "
        "aug_rand_vflip: true, aug_rand_turn: true, color_jitter: 0, color_cast: 0.05}"
    )
    return [resolving.resolve_with_task(toy.config(t, photos, keys))[1] for t in toy.DETAILED]


def _is_near(pixels, color):
    return np.abs(np.asarray(pixels, int) - color).max(axis=-1) < 75


def _painted(pixels, number):
    return ndimage.binary_closing(
        _is_near(pixels, toy.COLORS[number]) | (pixels.min(axis=-1) > 130)
    )


def _iou(first, second):
    return (first & second).sum() / (first | second).sum()


@settings(max_examples=40)
@given(st.integers(0, 10_000))
def test_labels_follow_every_augmentation(tasks, step):
    examples = [
        task.training_feed(task.config.train_data).rows(step, range(1))[0] for task in tasks
    ]
    masked, pointed = (task.ground_truth(each) for task, each in zip(tasks, examples, strict=True))
    pixels = examples[0]["image"]
    np.testing.assert_array_equal(pixels, examples[1]["image"])
    np.testing.assert_array_equal(masked.boxes, pointed.boxes)
    for patch, number, points in zip(masked.masks, masked.classes, pointed.keypoints, strict=True):
        # A sample stands for up to eight pixels, so only the outline may differ.
        painted = _painted(pixels, number)[patch.window]
        edge = ndimage.binary_dilation(painted) & ~ndimage.binary_erosion(painted)
        assert ((painted != patch.inside) & ~edge).mean() < 0.04
        colors = (255, 255, 255), toy.COLORS[number], toy.COLORS[number]
        for (x, y, score), color in zip(points, colors, strict=True):
            assert score < 1 or _is_near(pixels[int(y), int(x)], color)
        # Seen from the tip, left stays left in a mirror.
        assert np.linalg.det(points[1:, :2] - points[0, :2]) > 0


@pytest.mark.parametrize("index", range(len(STORED)))
def test_what_is_seen_on_the_input_goes_back_to_the_upright_original(tasks, index, photos):
    """A model that reads its answer off its input must give the file's labels."""
    record = tasks[0].dataset(tasks[0].config.train_data).records[index]
    labels = json.loads((photos / "instances.json").read_text())["annotations"]
    (label,) = (each for each in labels if record.name.endswith(f"/{each['id']}.png"))
    image = tasks[0].resizing.load(record.image)
    pixels = tasks[0].codec.encode(image)
    painted = _painted(pixels, label["category_id"])
    rows, columns = ndimage.find_objects(painted.astype(int))[0]
    tip = np.add(ndimage.center_of_mass(pixels.min(axis=-1) > 200)[::-1], 0.5)
    prediction = {
        "boxes": np.float32([[columns.start, rows.start, columns.stop, rows.stop]]),
        "scores": np.ones(1),
        "classes": np.zeros(1, int),
        "num_detections": np.array(1),
        "prototypes": painted.reshape(48, 4, 64, 4, 1).mean(axis=(1, 3)) - 0.5,
        "mask_coefficients": np.ones((1, 1)),
        "mask_shapes": np.zeros((1, 5, 5)),
        "keypoints": np.float32([[[*tip, 1]] * 3]),
    }
    masked, pointed = (t.codec.decode(prediction, image).as_dict()["detections"][0] for t in tasks)
    x, y, width, height = label["bbox"]
    np.testing.assert_allclose(masked["box"], [x, y, x + width, y + height], atol=5)
    truth = coco_mask.frPyObjects(label["segmentation"], image.height, image.width)
    found, truth = coco_mask.decode(masked["mask"]) > 0, coco_mask.decode(truth)[..., 0] > 0
    assert _iou(found, truth) > 0.94
    centres = [ndimage.center_of_mass(each) for each in (found, truth)]
    np.testing.assert_allclose(*centres, atol=0.5)
    np.testing.assert_allclose(pointed["keypoints"]["tip"][:2], label["keypoints"][:2], atol=1)
