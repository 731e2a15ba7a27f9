"""Adds instance masks or keypoints to records that already have their boxes."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hedgerow.data.readers import boxes, outlines
from hedgerow.data.readers.boxes import Annotation
from hedgerow.data.records import ObjectMask, Outline, Record, Skeleton, Subset, UnlabelledError
from hedgerow.errors import UserError, some
from hedgerow.inference import images

logger = logging.getLogger(__name__)

# Points lie inside their object, so a box that is made from them is this much of their span wider.
_MARGIN = 0.1


def with_masks(dataset: Subset, annotations: Sequence[Annotation]) -> Subset:
    """Gives each object its mask. One that has no outline becomes a crowd region."""
    objects = [(box.place or each.place, box) for each in annotations for box in each.boxes]
    bare = [place for place, box in objects if box.outline is None and not box.crowd]
    if bare and all(box.outline is None or box.crowd for _, box in objects):
        raise UnlabelledError(
            f"{bare[0]} has only a box and no outline, as have all the other objects",
            "Export polygons or masks, or train a detector.",
        )
    if bare:
        logger.warning(
            "%s: %d object(s) have a box and no outline, and are neither learnt nor scored: %s.",
            dataset.source,
            len(bare),
            some(dict.fromkeys(bare), 3),
        )
    records = list(map(_attach_masks, dataset.records, annotations))
    return dataclasses.replace(dataset, records=records)


def with_keypoints(
    dataset: Subset, annotations: Sequence[Annotation], skeleton: Skeleton | None
) -> Subset:
    """Gives each object its keypoints, in the upright image's pixels."""
    objects = [(box.place or each.place, box) for each in annotations for box in each.boxes]
    has_any = any(box.keypoints is not None and box.keypoints[:, 2].any() for _, box in objects)
    if skeleton is None or not skeleton.names or (objects and not has_any):
        raise UnlabelledError(
            f"{objects[0][0]} has only a box and no keypoints, as have all the other objects"
            if objects
            else f"{dataset.source} has no keypoints",
            "Label points or skeletons, or train a detector.",
        )
    pairs = zip(dataset.records, annotations, strict=True)
    records = [_attach_keypoints(record, each, len(skeleton.names)) for record, each in pairs]
    _refuse_outliers(dataset.source, records)
    _mark_visible_if_all_hidden(dataset.source, records)
    return dataclasses.replace(dataset, records=records, skeleton=skeleton)


def parse_keypoints(values: Any, count: int, place: str) -> np.ndarray:
    """Returns `[count, 3]` of x, y and visibility, from a flat list or a list for each point."""
    try:
        found: np.ndarray = np.array(values, float).ravel()
    except (TypeError, ValueError, OverflowError):
        raise UserError(f"{place}: give each keypoint as x, y and its visibility.") from None
    if len(found) != 3 * count:
        raise UserError(
            f"{place} has {len(found)} numbers for its keypoints, where {count} points need "
            f"{3 * count}: x, y and the visibility of each. Write 0, 0, 0 for one with no label."
        )
    found = found.reshape(-1, 3)
    if not set(found[:, 2].tolist()) <= {0, 1, 2}:
        raise UserError(
            f"{place}: a keypoint's visibility is not 0 (unlabelled), 1 (hidden) or 2 (visible). "
            "Mend it."
        )
    found[found[:, 2] == 0] = 0
    if not np.isfinite(found).all():
        raise UserError(f"{place}: a labelled keypoint is not at two finite numbers. Mend it.")
    return found


def named_keypoints(given: Mapping[str, Any], names: list[str], place: str) -> np.ndarray:
    """Puts points in the order of `names`. One with no visibility is visible."""
    rows = [given.get(name, (0, 0, 0)) for name in names]
    return parse_keypoints([(*r, 2) if np.shape(r) == (2,) else r for r in rows], len(names), place)


def box_of(outline: Outline | None, keypoints: np.ndarray | None) -> outlines.Corners | None:
    """Returns a box around an outline or else around keypoints, or None if there is neither."""
    if outline:
        return outline.corners()
    if keypoints is None or not keypoints[:, 2].any():
        return None
    labelled = keypoints[keypoints[:, 2] > 0, :2]
    low, high = labelled.min(axis=0), labelled.max(axis=0)
    margin = max(_MARGIN * (high - low).max(), 1)
    return (*(low - margin), *(high + margin))


def _attach_masks(record: Record, annotation: Annotation) -> Record:
    size, objects = boxes.frame(record, annotation), boxes.objects_of(record)
    masks = np.empty(len(annotation.boxes), object)
    for number, box in enumerate(annotation.boxes):
        outline = box.outline or outlines.of_box(box.corners, annotation.relative)
        boxes.check_outline(outline, size, box.place or annotation.place)
        masks[number] = ObjectMask(outline, size, 1 if size == record.size else record.turn)
    crowd = objects.crowd | np.array([box.outline is None for box in annotation.boxes], bool)
    objects = dataclasses.replace(objects, masks=masks, crowd=crowd)
    return dataclasses.replace(record, objects=objects)


def _attach_keypoints(record: Record, annotation: Annotation, count: int) -> Record:
    size, found = boxes.frame(record, annotation), np.zeros((len(annotation.boxes), count, 3))
    for row, box in zip(found, annotation.boxes, strict=True):
        row[:] = 0 if box.keypoints is None else box.keypoints
    found[..., :2] *= size if annotation.relative else 1
    if size != record.size:
        found[..., :2] = images.upright_points(found[..., :2], size, record.turn)
    found[found[..., 2] == 0] = 0
    objects = dataclasses.replace(boxes.objects_of(record), keypoints=found)
    return dataclasses.replace(record, objects=objects)


def _mark_visible_if_all_hidden(source: str, records: Sequence[Record]) -> None:
    """Turns visibility 1 into 2 if no point has 2, since many tools write 1 for visible."""
    found = [objects.keypoints for r in records if (objects := r.objects)]
    flags = [each[..., 2] for each in found if each is not None]
    if max((each.max(initial=0) for each in flags), default=0) == 1:
        logger.info("%s: no keypoint has the visibility 2, so 1 is taken for visible.", source)
        for each in flags:
            each *= 2


def _refuse_outliers(source: str, records: Sequence[Record]) -> None:
    """Raises if most points lie far from their boxes, as with other units or x and y swapped."""
    outliers, total = [], 0
    for record in records:
        objects = boxes.objects_of(record)
        assert objects.keypoints is not None
        low, high = objects.boxes[:, None, :2], objects.boxes[:, None, 2:]
        away = np.maximum(low - objects.keypoints[..., :2], objects.keypoints[..., :2] - high)
        is_labelled = objects.keypoints[..., 2] > 0
        is_far = away.max(axis=2) > (high - low).max(axis=2) / 4
        outliers += [record.name] * int((is_far & is_labelled).sum())
        total += int(is_labelled.sum())
    if len(outliers) > max(total / 2, 5):
        raise UserError(
            f"{source}: {len(outliers)} of {total} keypoints lie far outside their boxes, as in "
            f"{outliers[0]}. Give them as x and y, in the units of the boxes."
        )
