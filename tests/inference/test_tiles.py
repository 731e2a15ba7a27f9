import itertools

import numpy as np
import pytest

import hedgerow
from tests import toy


@pytest.mark.parametrize("seed", range(10))
def test_each_object_is_found_once_and_whole(seed, exact, paint):
    """Objects from far too small for the whole image to larger than a tile, wherever they fall."""
    random, objects = np.random.default_rng(seed), []
    for x in range(0, 400, 100):
        for y in range(0, 300, 100):
            sides = random.integers(6, random.choice([9, 30, 90]), 2)
            start = np.add([x, y], random.integers(2, 98 - sides))
            objects.append((int(random.integers(3)), [*start.tolist(), *(start + sides).tolist()]))
    model, pixels = hedgerow.load(exact()), paint((400, 300), *objects)
    assert len(model.predict(pixels, min_score=0.1)) < len(objects)
    found = model.predict(pixels, min_score=0.1, tile_size=64)
    assert len(found) == len(objects)
    assert found.scores.tolist() == sorted(found.scores, reverse=True)
    for number, box in objects:
        errors = np.abs(found.boxes - box).max(axis=1)
        assert found.labels[errors.argmin()] == toy.NAMES[number]
        # The whole image is seen at a sixth of its size.
        assert errors.min() <= (0 if box[2] - box[0] < 16 else 6.5)


@pytest.mark.parametrize("seed", range(5))
def test_masks_and_keypoints_are_whole_across_tiles(seed, exact, paint):
    random, boxes = np.random.default_rng(seed), []
    for x, y in itertools.product(range(0, 300, 50), range(0, 200, 50)):
        start = np.add([x, y], random.integers(2, 14, 2))
        boxes.append([*start.tolist(), *(start + random.integers(20, 34, 2)).tolist()])
    pixels = paint((300, 200), *((1, box) for box in boxes))
    for x0, y0, _, _ in boxes:
        pixels[y0 + 5 : y0 + 9, x0 + 5 : x0 + 9] = 120
    found = hedgerow.load(exact("instance_segmentation")).predict(pixels, tile_size=64)
    covered = sum(mask.whole((300, 200)) for mask in found.masks)
    assert len(found) == len(boxes)
    np.testing.assert_array_equal(covered, (pixels == toy.COLORS[1]).all(axis=-1))
    found = hedgerow.load(exact("keypoints")).predict(pixels, tile_size=64)
    assert sorted(found.keypoints[..., :2].reshape(-1, 4).tolist()) == sorted(boxes)
    assert (found.keypoints[..., 2] == 1).all()


@pytest.mark.parametrize("task", toy.DETAILED)
def test_tiles_with_nothing_in_them_give_nothing(task, exact, paint):
    found = hedgerow.load(exact(task)).predict(paint((200, 100)), tile_size=64)
    assert found.as_dict() == {"detections": []}
    assert np.array_equal(found.draw(), paint((200, 100)))


@pytest.mark.parametrize("size", [(333, 201), (500, 20), (30, 30)])
def test_tiled_masks_join_without_a_seam(size, exact):
    truth = np.random.default_rng(0).integers(3, size=size[::-1])
    pixels = np.array(toy.COLORS, np.uint8)[truth]
    model = hedgerow.load(exact("segmentation"))
    expected = truth + 1 if max(size) > 64 else model.predict(pixels).mask
    assert np.array_equal(model.predict(pixels, tile_size=64).mask, expected)
