"""Compares an image's labelled boxes and masks with what a model finds there."""

import functools
from collections.abc import Iterator

import numpy as np

from hedgerow.auditing import pictures
from hedgerow.auditing.findings import Finding, Item
from hedgerow.data.readers.boxes import objects_of
from hedgerow.inference import raw_boxes
from hedgerow.inference.patches import Patch
from hedgerow.inference.results import Detections

_SAME_OBJECT = 0.5
_OTHER_OBJECT = 0.3
"""An IoU between these two is a box that is drawn loosely, which is no finding."""


def box_findings(item: Item, found: Detections) -> Iterator[Finding]:
    """Yields the misnamed, stray and missing boxes. Even an unsure detection supports a label."""
    given, names = objects_of(item.record), found.names
    ious = raw_boxes.ious(given.boxes[:, None], found.boxes)
    is_alike = given.classes[:, None] == found.classes

    def finding(kind: str, box: np.ndarray, score: float, **details: str) -> Finding:
        draw = functools.partial(pictures.around_box, item, box)
        return Finding(
            kind, item.file, float(score), {**details, "box": box.round(2).tolist()}, draw
        )

    # A detection that a box of its own class accounts for says nothing against another box.
    is_taken = ((ious >= _SAME_OBJECT) & is_alike).any(axis=0)
    for row in np.flatnonzero(~given.crowd):
        box, label = given.boxes[row], names[given.classes[row]]
        support = found.scores[(ious[row] >= _OTHER_OBJECT) & is_alike[row]].max(initial=0)
        # Where nothing speaks for the label, even an unsure class is a better cure than no box.
        counts = (found.is_confident | (support == 0)) & ~is_taken
        rivals = found.scores * ((ious[row] >= _SAME_OBJECT) & counts)
        if (lead := rivals.max(initial=0) - support) > 0:
            suggested = names[found.classes[rivals.argmax()]]
            yield finding("misnamed_box", box, lead, label=label, suggested=suggested)
        elif not support and not given.difficult[row]:
            yield finding("stray_box", box, 1 - ious[row].max(initial=0), label=label)

    shared = raw_boxes.intersections(given.boxes[:, None], found.boxes)
    in_crowd = (shared >= raw_boxes.areas(found.boxes) / 2) & is_alike & given.crowd[:, None]
    is_labelled = (ious >= np.where(is_alike, _OTHER_OBJECT, _SAME_OBJECT)) | in_crowd
    missing = found.take(found.is_confident & ~is_labelled.any(axis=0))
    # One object may have been detected as each of two classes.
    as_one = np.zeros(len(missing), int)
    for row in raw_boxes.suppress(missing.boxes, as_one, _SAME_OBJECT, len(missing)):
        box, score = missing.boxes[row].astype(float), missing.scores[row]
        yield finding("missing_box", box, score, suggested=missing.labels[row])


def mask_findings(item: Item, found: Detections) -> Iterator[Finding]:
    """Yields the objects whose box is confidently detected, but whose mask no detection matches."""
    given, sure = objects_of(item.record), found.confident()
    if given.masks is None or sure.masks is None:
        return
    is_near = raw_boxes.ious(given.boxes[:, None], sure.boxes) >= _OTHER_OBJECT
    is_near &= (given.classes[:, None] == sure.classes) & ~given.crowd[:, None]
    for row in np.flatnonzero(is_near.any(axis=1)):
        ours, near = given.masks[row].patch(), sure.take(is_near[row])
        assert near.masks is not None
        ious = [_mask_iou(ours, theirs) for theirs in near.masks]
        best, box = int(np.argmax(ious)), given.boxes[row]
        if ious[best] < _SAME_OBJECT:
            details = {"label": near.labels[best], "box": box.round(2).tolist()}
            draw = functools.partial(pictures.with_patches, item, box, [ours, near.masks[best]])
            score = float(near.scores[best]) * (1 - ious[best])
            yield Finding("mask", item.file, score, details, draw)


def _mask_iou(first: Patch, second: Patch) -> float:
    moved = second.moved(-first.left, -first.top)
    height, width = first.inside.shape
    shared = int((first.inside & moved.whole((width, height))).sum())
    return shared / max(1, int(first.inside.sum() + second.inside.sum()) - shared)
