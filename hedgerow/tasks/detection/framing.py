"""Chooses a detector's input size, and the size and place of its training crops."""

import collections
from collections.abc import Sequence

import numpy as np

from hedgerow.configs.detection import BoxJitter
from hedgerow.configs.task import Sizing
from hedgerow.data.readers.boxes import objects_of
from hedgerow.data.records import Record, Subset, typical_size
from hedgerow.feed.batches import Random
from hedgerow.inference.images import Size
from hedgerow.tasks import sizing
from hedgerow.tasks.detection import boxes, scenes

_SMALL_BOX_PIXELS = 24
_STRIDE = 32
# In a smaller crop the coarse levels see too little around an object, and learn worse.
_LEAST_CROP = 384
# The other crops lie anywhere, so that the model learns plain background too.
_SHARE_AROUND_AN_OBJECT = 0.8


def input_size(dataset: Subset, keys: Sizing) -> list[int]:
    """Chooses an input size, within `keys`, at which the smaller objects can be seen."""
    width, height = typical_size(dataset)
    shapes = scenes.box_shapes(dataset, (round(width), round(height)))
    wanted = width * height * (_SMALL_BOX_PIXELS / np.percentile(boxes.sides(shapes), 10)) ** 2
    area = min(np.clip(wanted, keys.min_area, keys.max_area), 4 * width * height)
    return sizing.input_size(width, height, area)


def crop_size(box_shapes: np.ndarray, canvas: Size) -> list[int]:
    """Chooses a crop's height and width that hold nine objects in ten whole."""
    needed = np.ceil(np.percentile(box_shapes, 90, axis=0) / _STRIDE) * _STRIDE
    return needed.clip(_LEAST_CROP, canvas).astype(int)[::-1].tolist()


def window(keys: BoxJitter, canvas: Size) -> Size:
    """The width and height of a training example."""
    if not isinstance(keys.crop_size, list):
        return canvas
    return min(keys.crop_size[1], canvas[0]), min(keys.crop_size[0], canvas[1])


def any_object(record: Record, random: Random) -> np.ndarray | None:
    """Draws a box for a crop to show, or None for a crop that may lie anywhere."""
    found = scenes.learnable(record)
    is_around = len(found) and random.random() < _SHARE_AROUND_AN_OBJECT
    return random.choice(found) if is_around else None


class ByClass:
    """Draws objects so that each class is as likely as any other."""

    def __init__(self, records: Sequence[Record]) -> None:
        self._records = collections.defaultdict[int, list[Record]](list)
        for record in records:
            objects = objects_of(record)
            for number in np.unique(objects.classes[~objects.crowd]).tolist():
                self._records[number].append(record)
        self._classes = sorted(self._records)

    def draw(self, random: Random) -> tuple[Record, np.ndarray] | None:
        """Draws a class, and returns an image and a box of it; or None if there is no box."""
        if not self._classes:
            return None
        number = self._classes[random.integers(len(self._classes))]
        record = self._records[number][random.integers(len(self._records[number]))]
        objects = objects_of(record)
        return record, random.choice(objects.boxes[(objects.classes == number) & ~objects.crowd])
