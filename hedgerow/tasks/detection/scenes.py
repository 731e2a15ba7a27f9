"""Puts a record's objects where its image lies on the input."""

import numpy as np

from hedgerow.data.readers.boxes import objects_of
from hedgerow.data.records import Dataset, Record
from hedgerow.inference import images
from hedgerow.inference.geometry import Placement
from hedgerow.tasks.detection import boxes
from hedgerow.tasks.detection.head import Scene

# A crop that leaves less of a box than this leaves too little to learn it from.
_LEAST_VISIBLE = 0.3


def placed(record: Record, placement: Placement) -> Scene:
    objects = objects_of(record)
    whole = placement.place_boxes(objects.boxes)
    clipped = whole.clip(0, placement.canvas * 2)
    areas = boxes.shapes(clipped).prod(axis=1), boxes.shapes(whole).prod(axis=1)
    kept = (areas[0] >= _LEAST_VISIBLE * areas[1]) & ~objects.crowd
    return Scene(clipped[kept], objects.classes[kept], clipped[~kept])


def shifted(scene: Scene, x: int, y: int) -> Scene:
    shift = np.array([x, y, x, y])
    return scene._replace(boxes=scene.boxes + shift, ignored=scene.ignored + shift)


def learnable(record: Record) -> np.ndarray:
    """The boxes of single objects, in the image's own pixels."""
    objects = objects_of(record)
    return objects.boxes[~objects.crowd]


def box_shapes(dataset: Dataset, canvas: images.Size) -> np.ndarray:
    """Each box's width and height once its image is fitted to `canvas`."""
    fitted = [Placement.fit(r.size, canvas).place_boxes(learnable(r)) for r in dataset.records]
    return boxes.shapes(np.concatenate(fitted))


def most_objects(dataset: Dataset) -> int:
    """How many the fullest image has."""
    return max((len(objects_of(record).boxes) for record in dataset.records), default=0)
