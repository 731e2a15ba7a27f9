"""Compares each labelled object's mask with the one that a model gives that object."""

import functools
from collections.abc import Iterator

import numpy as np

from hedgerow.auditing import boxes, pictures
from hedgerow.auditing.findings import Finding, Item
from hedgerow.data.readers.boxes import objects_of
from hedgerow.inference import raw_boxes
from hedgerow.inference.patches import Patch
from hedgerow.inference.results import Detections


def findings(item: Item, found: Detections) -> Iterator[Finding]:
    """Of the objects whose box is confidently detected, and whose mask no detection matches."""
    given, sure = objects_of(item.record), found.confident()
    if given.masks is None or sure.masks is None:
        return
    is_near = raw_boxes.ious(given.boxes[:, None], sure.boxes) >= boxes.OTHER_OBJECT
    is_near &= (given.classes[:, None] == sure.classes) & ~given.crowd[:, None]
    for row in np.flatnonzero(is_near.any(axis=1)):
        ours, near = given.masks[row].patch(), sure.take(is_near[row])
        assert near.masks is not None
        ious = [_iou(ours, theirs) for theirs in near.masks]
        best, box = int(np.argmax(ious)), given.boxes[row]
        if ious[best] < boxes.SAME_OBJECT:
            details = {"label": near.labels[best], "box": box.round(2).tolist()}
            draw = functools.partial(pictures.with_patches, item, box, [ours, near.masks[best]])
            score = float(near.scores[best]) * (1 - ious[best])
            yield Finding("mask", item.file, score, details, draw)


def _iou(first: Patch, second: Patch) -> float:
    moved = Patch(second.inside, second.left - first.left, second.top - first.top)
    height, width = first.inside.shape
    shared = int((first.inside & moved.whole((width, height))).sum())
    return shared / max(1, int(first.inside.sum() + second.inside.sum()) - shared)
