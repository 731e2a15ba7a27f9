"""Compares labelled boxes and masks with what a detector finds."""

import collections
import dataclasses
import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hedgerow.auditing import judge, pictures
from hedgerow.auditing.findings import Finding, Item
from hedgerow.auditing.judge import Agreement, Judge
from hedgerow.data.readers.boxes import objects_of
from hedgerow.data.records import Objects
from hedgerow.inference import raw_boxes
from hedgerow.inference.patches import Patch
from hedgerow.inference.results import Detections
from hedgerow.tasks.detection import thresholds

_SAME_OBJECT = 0.5
_OTHER_OBJECT = 0.3
"""An IoU between these two is a box that is drawn loosely, which is no finding."""
_SURE = 2 / 3
"""A detection is confident if this share of those that score about as much match a label."""
_LEAST_RECALL = 0.4
"""Lower than a classifier's, since a box that gets only an unsure detection is no finding."""
_PLAUSIBLE = 0.5
"""A detection is plausible from this share of the score that would make it confident."""
_PEERS, _LEAST_SEEN = 40, 0.9
"""A box can be stray if this share of its class's boxes nearest in size has such a detection."""
_STRAY_WEIGHT = 0.5
"""That a model sees nothing says less than that it sees something else."""


@dataclasses.dataclass(frozen=True)
class Comparison:
    """One image's detections, the best first, and how they match its labels."""

    item: Item
    boxes: np.ndarray
    scores: np.ndarray
    classes: np.ndarray
    is_right: np.ndarray
    """Whether each detection matches a labelled object, in its mask too."""
    labelled: np.ndarray
    """The class of each labelled object that counts."""
    mask_disputes: list[tuple[int, Finding]]
    """Each with the detection that it rests on."""

    def reaches(self, min_scores: np.ndarray) -> np.ndarray:
        """Returns whether each detection reaches its class's entry of `min_scores`."""
        return self.scores >= min_scores[self.classes]


class _LabelledBox(NamedTuple):
    item: Item
    row: int
    area: float
    overlap: float
    """Its largest IoU with any detection."""
    is_seen: bool
    """Whether a plausible detection of any class lies on it."""


def findings(
    results: Iterable[tuple[Item, Detections]], names: Sequence[str], held_out: np.ndarray
) -> tuple[Judge, list[Finding]]:
    """Measures the model, and returns it as a judge with its findings in the classes it judges.

    Args:
        results: Each image with all its detections, however unsure.
        names: The model's classes.
        held_out: Whether the model is known not to have been trained on each image.
    """
    compared = [compare(item, result) for item, result in results]
    measured = [_measure(compared, number, held_out) for number in range(len(names))]
    agreements = {name: agreement for name, (agreement, _) in zip(names, measured, strict=True)}
    model = judge.assess("model", agreements, least_recall=_LEAST_RECALL)
    min_scores = np.array([min_score for _, min_score in measured])
    found = disputes(compared, min_scores, names)
    return model, [each for each in found if model.may_doubt(*each.classes)]


def compare(item: Item, result: Detections) -> Comparison:
    """Matches an image's detections to its labels, and keeps no pixels."""
    objects = objects_of(item.record)
    matching = thresholds.match(objects, result.boxes, result.scores, result.classes)
    is_right, disputes = matching.matches >= 0, []
    if objects.masks is not None and result.masks is not None:
        for row in np.flatnonzero(is_right).tolist():
            given = matching.objects.take(matching.matches[[row]])
            if finding := _mask_dispute(item, given, result):
                is_right[row] = False
                disputes.append((row, finding))
    detections = matching.boxes, matching.scores, matching.classes
    return Comparison(item, *detections, is_right, matching.objects.classes, disputes)


def confident_score(scores: np.ndarray, is_right: np.ndarray) -> float:
    """Returns the score from which one class's detections are confident, or infinity."""
    levels, level_of = np.unique(-scores, return_inverse=True)
    # The sum rises for as long as the detections that join it are right often enough.
    gains = np.bincount(level_of, is_right - _SURE, len(levels)).cumsum()
    if gains.max(initial=0) <= 0:
        return math.inf
    last = int(gains.argmax())
    return float(np.append(-levels, 0)[last : last + 2].mean())


def disputes(
    compared: Sequence[Comparison], min_scores: np.ndarray, names: Sequence[str]
) -> Iterator[Finding]:
    """Yields all that the model disputes. `min_scores` has each class's least confident score."""
    for each in compared:
        yield from _misnamed_boxes(each, min_scores, names)
        yield from _missing_boxes(each, min_scores, names)
        is_confident = each.reaches(min_scores)
        yield from (finding for row, finding in each.mask_disputes if is_confident[row])
    yield from _stray_boxes(compared, min_scores, names)


def _misnamed_boxes(
    compared: Comparison, min_scores: np.ndarray, names: Sequence[str]
) -> Iterator[Finding]:
    """Yields the boxes in which the model sees another class more than the labelled one."""
    given = objects_of(compared.item.record)
    ious, is_alike = _overlaps(compared)
    # A detection that a box of its own class accounts for says nothing against another box.
    is_free = ~((ious >= _SAME_OBJECT) & is_alike).any(axis=0)
    for row in np.flatnonzero(~given.crowd & ~given.difficult).tolist():
        support = compared.scores[(ious[row] >= _OTHER_OBJECT) & is_alike[row]].max(initial=0)
        # Where nothing speaks for the label, a plausible class is enough.
        counts = compared.reaches(min_scores if support else _PLAUSIBLE * min_scores) & is_free
        rivals = compared.scores * ((ious[row] >= _SAME_OBJECT) & counts)
        if (lead := rivals.max(initial=0) - support) > 0:
            label, suggested = names[given.classes[row]], names[compared.classes[rivals.argmax()]]
            details = {"label": label, "suggested": suggested}
            # From a half, as for an image's label: any lead makes the other class the likelier.
            score = (1 + lead) / 2
            yield _finding(
                "misnamed_box", compared.item, given.take(np.array([row])), score, details
            )


def _missing_boxes(
    compared: Comparison, min_scores: np.ndarray, names: Sequence[str]
) -> Iterator[Finding]:
    """Yields the confident detections that no labelled box accounts for."""
    ious, is_alike = _overlaps(compared)
    is_labelled = (ious >= np.where(is_alike, _OTHER_OBJECT, _SAME_OBJECT)).any(axis=0)
    rows = np.flatnonzero(compared.reaches(min_scores) & ~is_labelled)
    # One object may have been detected as each of two classes.
    as_one = np.zeros(len(rows), int)
    for row in rows[raw_boxes.suppress(compared.boxes[rows], as_one, _SAME_OBJECT, len(rows))]:
        box = compared.boxes[row].astype(float)
        details = {"suggested": names[compared.classes[row]], "box": box.round(2).tolist()}
        draw = functools.partial(pictures.around_box, compared.item, box)
        yield compared.item.finding("missing_box", compared.scores[row], details, draw)


def _stray_boxes(
    compared: Sequence[Comparison], min_scores: np.ndarray, names: Sequence[str]
) -> Iterator[Finding]:
    """Yields the boxes in which the model sees nothing, though it sees nearly all like them."""
    by_class = collections.defaultdict(list)
    for each in compared:
        given, (ious, _) = objects_of(each.item.record), _overlaps(each)
        areas, overlaps = raw_boxes.areas(given.boxes), ious.max(axis=1, initial=0)
        seen = ious[:, each.reaches(_PLAUSIBLE * min_scores)].max(axis=1, initial=0)
        for row in np.flatnonzero(~given.crowd & ~given.difficult).tolist():
            box = _LabelledBox(
                each.item, row, areas[row], overlaps[row], seen[row] >= _OTHER_OBJECT
            )
            by_class[names[given.classes[row]]].append(box)
    for name, boxes in by_class.items():
        boxes.sort(key=lambda box: box.area)
        for rank, box in enumerate(boxes):
            if box.overlap >= _OTHER_OBJECT:
                continue
            first = max(0, min(rank - _PEERS // 2, len(boxes) - _PEERS - 1))
            peers = [peer for peer in boxes[first : first + _PEERS + 1] if peer is not box]
            if sum(peer.is_seen for peer in peers) >= _LEAST_SEEN * len(peers):
                given = objects_of(box.item.record).take(np.array([box.row]))
                score = _STRAY_WEIGHT * (1 - box.overlap)
                yield _finding("stray_box", box.item, given, score, {"label": name})


def _measure(
    compared: Sequence[Comparison], number: int, held_out: np.ndarray
) -> tuple[Agreement, float]:
    """Returns a class's agreement over its confident detections, and their least score."""
    examples = np.array([np.count_nonzero(each.labelled == number) for each in compared])
    chosen, is_held_out = judge.images_to_measure(examples, held_out)
    own = [compared[row] for row in np.flatnonzero(chosen).tolist()]
    scores = np.concatenate([each.scores[each.classes == number] for each in own])
    is_right = np.concatenate([each.is_right[each.classes == number] for each in own])
    min_score, count = confident_score(scores, is_right), int(examples[chosen].sum())
    confident = is_right[scores >= min_score]
    return Agreement(count, count, len(confident), confident.sum(), is_held_out), min_score


def _overlaps(compared: Comparison) -> tuple[np.ndarray, np.ndarray]:
    """Returns `[labelled boxes, detections]` of their IoU, and of whether they share a class."""
    given = objects_of(compared.item.record)
    ious = raw_boxes.ious(given.boxes[:, None], compared.boxes)
    return ious, given.classes[:, None] == compared.classes


def _mask_dispute(item: Item, given: Objects, result: Detections) -> Finding | None:
    """Returns a finding if no detection near the one object in `given` has a mask like its own."""
    is_near = raw_boxes.ious(given.boxes, result.boxes) >= _OTHER_OBJECT
    near = result.take(is_near & (result.classes == given.classes))
    assert given.masks is not None
    assert near.masks is not None
    ours = given.masks[0].patch()
    ious = [_mask_iou(ours, theirs) for theirs in near.masks]
    if max(ious) >= _SAME_OBJECT:
        return None
    score = near.scores[0] * (1 - ious[0])
    finding = _finding("mask", item, given, score, {"label": near.labels[0]})
    draw = functools.partial(pictures.with_patches, item, given.boxes[0], [ours, near.masks[0]])
    return dataclasses.replace(finding, draw=draw)


def _finding(
    kind: str, item: Item, given: Objects, score: float, classes: dict[str, str]
) -> Finding:
    """Makes a finding about the one object in `given`."""
    details = {**classes, "box": given.boxes[0].round(2).tolist()}
    draw = functools.partial(pictures.around_box, item, given.boxes[0])
    place = "" if given.places is None else given.places[0]
    return item.finding(kind, score, details, draw, place)


def _mask_iou(first: Patch, second: Patch) -> float:
    moved = second.moved(-first.left, -first.top)
    height, width = first.inside.shape
    shared = int((first.inside & moved.whole((width, height))).sum())
    return shared / max(1, int(first.inside.sum() + second.inside.sum()) - shared)
