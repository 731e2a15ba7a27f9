"""Compares an image's labelled boxes with what a detector finds there."""

import functools
from collections.abc import Iterator

import numpy as np

from hedgerow.auditing import pictures
from hedgerow.auditing.findings import Finding, Item
from hedgerow.data.readers.boxes import objects_of
from hedgerow.inference import raw_boxes
from hedgerow.inference.results import Detections

SAME_OBJECT = 0.5
OTHER_OBJECT = 0.3
"""An IoU between these two is a box that is drawn loosely, which is no finding."""


def findings(item: Item, found: Detections) -> Iterator[Finding]:
    """`found` has the unsure detections too: even those speak for a box that is labelled."""
    given, names = objects_of(item.record), found.names
    ious = raw_boxes.ious(given.boxes[:, None], found.boxes)
    is_sure = found.scores >= found.thresholds.of(names)[found.classes]
    is_alike = given.classes[:, None] == found.classes

    def finding(kind: str, box: np.ndarray, score: float, **details: str) -> Finding:
        draw = functools.partial(pictures.around_box, item, box)
        return Finding(
            kind, item.file, float(score), {**details, "box": box.round(2).tolist()}, draw
        )

    # A detection that a box of its own class accounts for says nothing against another box.
    is_taken = ((ious >= SAME_OBJECT) & is_alike).any(axis=0)
    for row in np.flatnonzero(~given.crowd):
        box, label = given.boxes[row], names[given.classes[row]]
        support = found.scores[(ious[row] >= OTHER_OBJECT) & is_alike[row]].max(initial=0)
        # Where nothing speaks for the label, even an unsure class is a better cure than no box.
        counts = (is_sure | (support == 0)) & ~is_taken
        rivals = found.scores * ((ious[row] >= SAME_OBJECT) & counts)
        if (lead := rivals.max(initial=0) - support) > 0:
            suggested = names[found.classes[rivals.argmax()]]
            yield finding("misnamed_box", box, lead, label=label, suggested=suggested)
        elif not support and not given.difficult[row]:
            yield finding("stray_box", box, 1 - ious[row].max(initial=0), label=label)

    shared = raw_boxes.intersections(given.boxes[:, None], found.boxes)
    in_crowd = (shared >= raw_boxes.areas(found.boxes) / 2) & is_alike & given.crowd[:, None]
    is_labelled = (ious >= np.where(is_alike, OTHER_OBJECT, SAME_OBJECT)) | in_crowd
    missing = found.take(is_sure & ~is_labelled.any(axis=0))
    # One object may have been detected as each of two classes.
    as_one = np.zeros(len(missing), int)
    for row in raw_boxes.suppress(missing.boxes, as_one, SAME_OBJECT, len(missing)):
        box, score = missing.boxes[row].astype(float), missing.scores[row]
        yield finding("missing_box", box, score, suggested=missing.labels[row])
