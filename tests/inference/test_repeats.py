"""`predict` gives each object one class, and keeps objects that really overlap."""

import numpy as np
import pytest
from pycocotools import mask as coco

import hedgerow
from hedgerow.inference import repeats
from hedgerow.inference.codecs import DetectionCodec
from hedgerow.inference.model import Model
from hedgerow.inference.resizing import Resizing
from hedgerow.inference.thresholds import Thresholds

FOUND = {
    "horse": ([10, 20, 60, 60], 0.9),
    "cow": ([11, 21, 60, 59], 0.8),
    "rider": ([15, 8, 55, 55], 0.7),  # Its IoU with the horse is 0.56.
    "fly": ([30, 30, 34, 34], 0.6),
    "dog": ([0, 0, 9, 9], 0.2),
}


class _Farm(hedgerow.Runtime):
    def __init__(self):
        self.shape = 1, 64, 64, 3

    def invoke(self, pixels):
        boxes, scores = (np.float32([column]) for column in zip(*FOUND.values(), strict=True))
        count, classes = np.array([len(FOUND)]), np.arange(len(FOUND))[None]
        return {"boxes": boxes, "scores": scores, "classes": classes, "num_detections": count}


@pytest.mark.parametrize(
    ("overlapping", "min_score", "expected"),
    [
        ((), None, "horse rider fly"),
        ((), 0.1, "horse rider fly dog"),
        ((), {"horse": 0.95}, "rider fly"),
        ((), 0.001, "horse cow rider fly dog"),
        ([("cow", "horse")], None, "horse cow rider fly"),
        ([("cow", "horse")], 0.75, "horse cow"),
    ],
)
def test_an_object_gets_one_class(overlapping, min_score, expected):
    thresholds = Thresholds(0.5, {}, overlapping)
    codec = DetectionCodec(Resizing("letterbox", (64, 64)), list(FOUND), thresholds=thresholds)
    model = Model(DetectionCodec.read(codec.describe(), "the test"), _Farm())
    found = model.predict(np.zeros((64, 64, 3), np.uint8), min_score=min_score)
    assert found.labels == expected.split()


def test_many_boxes_are_compared_as_all_with_all():
    random = np.random.default_rng(0)
    corners, sides = random.uniform(0, 300, (900, 2)), random.uniform(30, 50, (900, 2))
    labels, rows = random.choice(["a", "b"], 900), np.hstack([corners, sides])
    is_same = (coco.iou(rows, rows, [0] * 900) > 0.7) & (labels[:, None] != labels)
    found = repeats.find(np.hstack([corners, corners + sides]), labels.tolist(), ())
    assert found.tolist() == np.tril(is_same).any(axis=1).tolist()
    assert 0 < found.sum() < 900
