"""Draws records with their labels, as they were read."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageOps

from hedgerow.data import intensity
from hedgerow.data.dataset import DataSet
from hedgerow.data.labels import MaskLabels
from hedgerow.data.records import Record, Subset, in_parallel
from hedgerow.inference import drawing, images
from hedgerow.inference.patches import Patch
from hedgerow.inference.results import Detections
from hedgerow.inference.thresholds import Thresholds

_SIDE = 320
_VISIBLE = 2


def labelled(data: DataSet, subset: Subset, records: Sequence[Record]) -> list[Image.Image]:
    """Square pictures of one size, of some `records` of a split of `data`."""
    pixel_range, names = intensity.range_of(subset.records), data.class_names

    def draw(record: Record) -> Image.Image:
        image = ImageOps.contain(images.load(record.image, 3, _SIDE, pixel_range), (_SIDE, _SIDE))
        if isinstance(data.labels, MaskLabels):
            ids = _resized(data.labels.class_ids(record, names), image.size)
            picture = drawing.with_mask(image, ids, names)
        elif record.objects is not None:
            objects = _objects(image, record, subset, names)
            picture = objects.draw_all(objects.labels)
        else:
            picture = drawing.with_caption(image, ", ".join(names[n] for n in record.class_ids()))
        return ImageOps.pad(picture, (_SIDE, _SIDE), color="white")

    return in_parallel(draw, records)


def _objects(image: Image.Image, record: Record, subset: Subset, names: list[str]) -> Detections:
    """The record's objects, on its `image` at another size."""
    objects, scale = record.objects, np.divide(image.size, record.size)
    assert objects is not None
    masks = None
    if objects.masks is not None:
        masks = np.empty(len(objects.masks), object)
        for row, mask in enumerate(objects.masks):
            inside, x, y = mask.patch()
            size = np.maximum(1, np.rint(scale * inside.shape[::-1])).astype(int).tolist()
            small = _resized(inside, size) > 0 if inside.size else inside
            masks[row] = Patch(small, *(scale * (x, y)).astype(int).tolist()).clipped(image.size)
    return Detections(
        image,
        names,
        boxes=objects.boxes * np.tile(scale, 2),
        scores=np.ones(len(objects.boxes)),
        classes=objects.classes,
        thresholds=Thresholds(0.0),
        masks=masks,
        keypoints=None if objects.keypoints is None else objects.keypoints * (*scale, 1 / _VISIBLE),
        keypoint_names=subset.skeleton.names if subset.skeleton else (),
        skeleton=subset.skeleton.links if subset.skeleton else (),
    )


def _resized(values: np.ndarray, size: Sequence[int]) -> np.ndarray:
    picture = Image.fromarray(values.astype(np.int32))
    return np.asarray(picture.resize((size[0], size[1]), Image.Resampling.NEAREST))
