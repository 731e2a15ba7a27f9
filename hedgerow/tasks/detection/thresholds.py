"""Matches detections to objects, for a detector's thresholds and its confusion matrix."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hedgerow.data.readers.boxes import objects_of
from hedgerow.data.records import Objects, Record
from hedgerow.inference import raw_boxes, repeats
from hedgerow.inference.thresholds import Thresholds
from hedgerow.tasks.classification.scorer import MAX_CONFUSION_CLASSES
from hedgerow.tasks.thresholds import ScoredPredictions

_IOU = 0.5


class Matching(NamedTuple):
    """One image's objects and detections that count, the latter best first."""

    objects: Objects
    boxes: np.ndarray
    scores: np.ndarray
    classes: np.ndarray
    matches: np.ndarray
    """The object of its own class that each detection found, or -1."""


def figures(
    records: Sequence[Record],
    names: Sequence[str],
    rows: np.ndarray,
    fixed: Thresholds | None = None,
) -> dict[str, Any]:
    """Chooses each class's score threshold, and counts what `predict` gives at those thresholds.

    `rows` are the scorer's, in the order of their images: the image's number from 1, x, y, width,
    height, score, and the class from 1. With `fixed` thresholds, none are chosen.
    """
    ids, starts = np.unique(rows[:, 0].astype(int), return_index=True)
    if not len(ids):
        return {}
    labelled = [objects_of(records[number - 1]) for number in ids.tolist()]
    overlapping = fixed.overlapping if fixed else _overlapping_classes(labelled, names)
    scenes = [
        _scene(objects, own[own[:, 6] > 0], names, overlapping)
        for objects, own in zip(labelled, np.split(rows, starts[1:]), strict=True)
    ]
    objects, _, scores, classes, matches = zip(*scenes, strict=True)
    truth = np.concatenate([each.classes for each in objects]).astype(int)
    guesses = np.concatenate(classes), np.concatenate(scores), np.concatenate(matches) >= 0
    scored = ScoredPredictions(names, *guesses, np.bincount(truth, minlength=len(names)))
    if (chosen := fixed or scored.best_thresholds()) is None:
        return scored.curves()
    found = scored.figures(dataclasses.replace(chosen, overlapping=overlapping))
    if len(names) <= MAX_CONFUSION_CLASSES:
        found["at_thresholds"]["confusion_matrix"] = _confusion(scenes, chosen.of(names)).tolist()
    return found


def match(objects: Objects, boxes: np.ndarray, scores: np.ndarray, classes: np.ndarray) -> Matching:
    """Matches one image's detections, which come best first, to its objects."""
    is_same, is_ignored = classes[:, None] == objects.classes, objects.crowd | objects.difficult
    overlaps = raw_boxes.ious(boxes[:, None], objects.boxes)
    # As COCO has it, a detection is in a crowd if half of its own area is.
    inside = raw_boxes.intersections(boxes[:, None], objects.boxes[objects.crowd])
    overlaps[:, objects.crowd] = inside / np.maximum(raw_boxes.areas(boxes), 1e-12)[:, None]
    matches = _greedy((overlaps * is_same)[:, ~is_ignored])
    counts = (matches >= 0) | ~((overlaps * is_same)[:, is_ignored] >= _IOU).any(axis=1)
    columns = boxes, scores, classes, matches
    return Matching(objects.take(~is_ignored), *(column[counts] for column in columns))


def _overlapping_classes(
    labelled: Sequence[Objects], names: Sequence[str]
) -> list[tuple[str, str]]:
    """Returns the pairs of classes of which two labelled objects share a box."""
    pairs = set()
    for objects in labelled:
        single = objects.take(~objects.crowd)
        labels = [names[number] for number in single.classes.tolist()]
        for rows in repeats.shared_boxes(single.boxes, labels):
            first, second = sorted(labels[row] for row in rows)
            pairs.add((first, second))
    return sorted(pairs)


def _scene(
    objects: Objects, rows: np.ndarray, names: Sequence[str], overlapping: Sequence[tuple[str, str]]
) -> Matching:
    """Matches one image's rows, without those that give an object a second class."""
    rows = rows[np.argsort(-rows[:, 5], kind="stable")]
    boxes = np.hstack([rows[:, 1:3], rows[:, 1:3] + rows[:, 3:5]])
    scores, classes = rows[:, 5], rows[:, 6].astype(int) - 1
    kept = ~repeats.find(boxes, [names[number] for number in classes.tolist()], overlapping)
    return match(objects, boxes[kept], scores[kept], classes[kept])


def _greedy(overlaps: np.ndarray) -> np.ndarray:
    """Each row in turn takes the free column that it overlaps most, or -1."""
    matches, is_free = np.full(len(overlaps), -1), np.ones(overlaps.shape[1], bool)
    for row in np.flatnonzero((overlaps >= _IOU).any(axis=1)):
        left = overlaps[row] * is_free
        if left[best := left.argmax()] >= _IOU:
            matches[row], is_free[best] = best, False
    return matches


def _confusion(scenes: Sequence[Matching], least: np.ndarray) -> np.ndarray:
    """Counts true classes (rows) against predicted ones. The last of each is background."""
    nothing = len(least)
    counts = np.zeros((nothing + 1, nothing + 1), int)
    for objects, boxes, scores, classes, matches in scenes:
        kept = scores >= least[classes]
        boxes, classes, matches = boxes[kept], classes[kept], matches[kept]
        # What is left on both sides may be an object that was taken for another class.
        overlaps = raw_boxes.ious(boxes[:, None], objects.boxes)
        overlaps[matches >= 0] = overlaps[:, matches[matches >= 0]] = 0
        matches = np.maximum(matches, _greedy(overlaps))
        truth = np.append(objects.classes, nothing).astype(int)
        np.add.at(counts, (truth[matches], classes), 1)
        np.add.at(counts[:, nothing], np.delete(truth[:-1], matches[matches >= 0]), 1)
    return counts
