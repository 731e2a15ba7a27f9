"""Finds the detections that give an object a second class.

A detector suppresses boxes within each class, so it may report one object as a fish and a shark.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from hedgerow.inference import raw_boxes

# One object's two boxes nearly always overlap more than this, and a rider's and a horse's less.
_SAME_BOX_IOU = 0.7
_BOXES_AT_ONCE = 256


def find(
    boxes: np.ndarray, labels: Sequence[str], overlapping: Sequence[tuple[str, str]]
) -> np.ndarray:
    """Returns whether each detection has the same box as a better one of another class.

    Args:
        boxes: One image's, the best first.
        labels: The class of each.
        overlapping: Pairs of classes that may share a box.
    """
    allowed, is_repeat = set(map(frozenset, overlapping)), np.zeros(len(boxes), bool)
    for better, worse in shared_boxes(boxes, labels):
        if frozenset((labels[better], labels[worse])) not in allowed:
            is_repeat[worse] = True
    return is_repeat


def shared_boxes(boxes: np.ndarray, labels: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yields the pairs of rows that have nearly the same box and different classes, in order."""
    if len(boxes) < 2:
        return
    # Strip by strip from the left, since a tiled image has too many boxes to compare all with all.
    for strip in np.array_split(np.argsort(boxes[:, 0]), math.ceil(len(boxes) / _BOXES_AT_ONCE)):
        left, right = boxes[strip, 0].min(), boxes[strip, 2].max()
        near = np.flatnonzero((boxes[:, 2] > left) & (boxes[:, 0] < right))
        rows, columns = np.nonzero(raw_boxes.ious(boxes[strip, None], boxes[near]) > _SAME_BOX_IOU)
        for first, second in zip(strip[rows].tolist(), near[columns].tolist(), strict=True):
            if first < second and labels[first] != labels[second]:
                yield first, second
