"""Turns a record's objects or its mask into shapes, which is what label formats hold."""

import dataclasses
import logging
from collections.abc import Iterator

import numpy as np

from hedgerow.data import masks
from hedgerow.data.readers import outlines
from hedgerow.data.records import ObjectMask, Record
from hedgerow.data.writers import tracing
from hedgerow.data.writers.schema import Prelabel, Schema
from hedgerow.inference import images
from hedgerow.inference.patches import Patch

logger = logging.getLogger(__name__)

_DECIMALS = 4


@dataclasses.dataclass(frozen=True)
class Shape:
    """An object, or all of one class's pixels in a mask, in the upright image."""

    class_id: int
    """`masks.IGNORED` for a mask's ignored pixels."""
    box: np.ndarray
    area: float
    is_ignored: bool = False
    mask: ObjectMask | None = None
    keypoints: np.ndarray | None = None
    score: float | None = None

    def drawn_polygons(self) -> list[np.ndarray]:
        """Returns the polygons that its mask was read from, or none if that was read as pixels."""
        mask = self.mask
        if mask is None or mask.turn != 1 or not isinstance(mask.outline, outlines.Polygons):
            return []
        return [ring * mask.size if mask.outline.relative else ring for ring in mask.outline.rings]

    def traced_polygons(self) -> list[np.ndarray]:
        """Returns a polygon around each connected piece of its mask."""
        return tracing.polygons(self.mask.patch()) if self.mask else []


def of_record(record: Record, schema: Schema) -> Iterator[Shape]:
    """Yields a shape for each object, or for each class in the mask but its background."""
    if (objects := record.objects) is None:
        yield from _regions(record, schema)
        return
    scores = record.scores if isinstance(record, Prelabel) else None
    for row, number in enumerate(objects.classes.tolist()):
        yield Shape(
            number,
            objects.boxes[row],
            float(objects.areas[row]),
            is_ignored=bool(objects.crowd[row]),
            mask=None if objects.masks is None else objects.masks[row],
            keypoints=None if objects.keypoints is None else objects.keypoints[row],
            score=None if scores is None else scores[row],
        )


def mask_of(patch: Patch, size: images.Size) -> ObjectMask:
    """Packs an object's pixels in an upright image of `size`."""
    return ObjectMask(outlines.RunLengths(patch.encoded(size)), size)


def in_pixels(values: np.ndarray) -> list:
    """Returns coordinates as lists of numbers, without the noise in their last digits."""
    return np.round(np.asarray(values, float), _DECIMALS).tolist()


def warn_of_left_out(count: int, format_name: str) -> None:
    """Warns of the shapes that a format has no way to mark as ignored."""
    if count:
        logger.warning(
            "%s cannot mark a region as ignored, so %d crowd or ignored region(s) are left out, "
            "and will count as background. COCO and LabelMe keep them.",
            *(format_name, count),
        )


def _regions(record: Record, schema: Schema) -> Iterator[Shape]:
    ids, wanted = masks.read(record), {masks.IGNORED, *schema.object_classes}
    for number, area in masks.count_values(ids).items():
        if number in wanted:
            mask = mask_of(Patch(ids == number, 0, 0), record.size)
            box, score = (
                np.array(mask.outline.corners()),
                1 if isinstance(record, Prelabel) else None,
            )
            yield Shape(number, box, area, number == masks.IGNORED, mask, score=score)
